# The linters, pinned so that a finding never depends on the day. ./dev lint installs them into
# .deps/lint.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1
  - clang-22=22.1  # for the built-in headers, which clang-tidy needs
  - ruff=0.16.9
  - mypy=2.3.0
  - shellcheck=0.11.0
