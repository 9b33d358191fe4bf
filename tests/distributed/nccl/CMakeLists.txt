# The CUDA plugin's NCCL code, over the emulator and a stand-in for NCCL.
include(${PROJECT_SOURCE_DIR}/plugins/gpu/sources.cmake)
set(cuda ${PROJECT_SOURCE_DIR}/plugins/cuda)
list(FILTER gpu_sources INCLUDE REGEX "/host/")
list(FILTER gpu_sources EXCLUDE REGEX "/(plugin|kernel_table)\\.cpp$")
tenon_add_plugin(linked SOURCES library.cpp plugin.cpp ${cuda}/libraries/nccl.cpp ${gpu_sources}
                 FOLDER ${PROJECT_BINARY_DIR}/emulated LIBRARIES emulator_cuda)
target_include_directories(tenon_linked PRIVATE . ${cuda} ${gpu_include_dir})
target_compile_options(tenon_linked PRIVATE -O0 -Wno-unknown-pragmas)
set_source_files_properties(${cuda}/libraries/nccl.cpp PROPERTIES
  COMPILE_DEFINITIONS "dlopen=stand_in_dlopen;dlsym=stand_in_dlsym")
