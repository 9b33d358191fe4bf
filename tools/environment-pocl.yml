# PoCL, which runs the Level Zero plugin's kernels on the CPU. ./dev installs it into .deps/pocl.
channels:
  - conda-forge
dependencies:
  - pocl-cpu=7
  - opencl-headers
