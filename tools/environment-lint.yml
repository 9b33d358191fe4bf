# The linters. ./dev lint installs them into .deps/lint.
channels:
  - conda-forge
dependencies:
  - clang-tools
  - ruff
  - mypy
  - shellcheck
