# CUDA's compiler and headers, for a machine that has none. `./dev cuda` installs it into .deps/cuda.
channels:
  - conda-forge
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-nvrtc
  - libcublas-dev
  - libcudnn-dev=9
  - nccl
