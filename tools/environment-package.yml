# What making and testing the packages needs besides. ./dev installs it into .deps/package.
channels:
  - conda-forge
dependencies:
  - patchelf
  - pkgconf
  # The oldest that the wheel is for.
  - python=3.12
