# Other compilers than the build's, with which the tests build plugins as a vendor might.
# ./dev installs them into .deps/compilers.
channels:
  - conda-forge
dependencies:
  - clang-22=22.1  # the linters' version, so that it is downloaded once
  - rust=1.96
  # The linker, sysroot and libstdc++ of both, in the build's version.
  - gcc_impl_linux-64=14
