# The peer that benchmarks run beside Tenon. ./dev bench adds it to .deps/build, so that both
# sides share one OpenMP runtime.
channels:
  - conda-forge
dependencies:
  - pytorch-cpu=2.14.1
