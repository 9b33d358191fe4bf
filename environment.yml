# What building, running and testing Tenon needs. ./dev installs it into .deps/build.
channels:
  - conda-forge
dependencies:
  - gxx=14
  - gcc=14
  - cmake=4
  - ninja=1
  - ccache=4
  - python=3.13
  - nanobind=2
  - dlpack=1.3
  - fmt=12.1
  - spdlog=1.17
  - gtest=1.17
  - onednn=3.13
  - libhwy=1
  - sleef=3.9
  - libopenblas=0.3.*=pthreads*
  - eigen=3
  - cli11=2
  - nlohmann_json=3
  - zlib=1
