# The source that the CUDA and HIP plugins share. Define TENON_GPU_VERSION as a string for it, and
# TENON_GPU_HIP for HIP.
set(gpu_include_dir ${CMAKE_CURRENT_LIST_DIR})
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS
     ${CMAKE_CURRENT_LIST_DIR}/*.cu ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
list(FILTER gpu_sources EXCLUDE REGEX "_test\\.cpp$")
