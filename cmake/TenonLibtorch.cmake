# The target `libtorch`, and LIBTORCH_VERSION as MAJOR_MINOR. PyTorch's own package warns about parts
# that a CPU build lacks, and brings in all of protobuf.
find_library(TORCH_CPU_LIBRARY torch_cpu REQUIRED)
find_library(C10_LIBRARY c10 REQUIRED)
find_path(ATEN_INCLUDE_DIR ATen/ATen.h REQUIRED)

add_library(libtorch INTERFACE IMPORTED)
target_include_directories(libtorch INTERFACE
  ${ATEN_INCLUDE_DIR} ${ATEN_INCLUDE_DIR}/torch/csrc/api/include)
target_link_libraries(libtorch INTERFACE ${TORCH_CPU_LIBRARY} ${C10_LIBRARY})

file(STRINGS ${ATEN_INCLUDE_DIR}/torch/headeronly/version.h LIBTORCH_VERSION
     REGEX "^#define TORCH_VERSION_(MAJOR|MINOR) ")
list(TRANSFORM LIBTORCH_VERSION REPLACE ".* " "")
list(JOIN LIBTORCH_VERSION _ LIBTORCH_VERSION)
