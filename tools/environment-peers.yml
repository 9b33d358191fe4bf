# What the tests and the benchmarks need besides. PyTorch is their oracle and peer.
# ./dev adds it to .deps/build, so that both sides share one OpenMP runtime.
channels:
  - conda-forge
dependencies:
  - pytorch-cpu=2.14.1
  - scikit-build-core
  - numpy=2
  - scipy=1
  - mpich
  - mpmath
  - pillow
  - pip
  - pytest
  - safetensors
  - transformers
