# The CUDA plugin. It is a project of its own, built as a vendor would build it:
#
#   cmake -S plugins/cuda -B build/cuda -G Ninja -DTenon_DIR=build/release
cmake_minimum_required(VERSION 3.25.2)  # the first that gives nvcc C++20

set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING
    "GPUs to build for: 80-real is machine code alone, and 90 also has PTX for later GPUs")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
option(TENON_WERROR "Treat warnings as errors" OFF)

project(TenonCuda LANGUAGES CXX CUDA)

find_package(Tenon REQUIRED)
find_package(CUDAToolkit 12.5 REQUIRED)

include(../gpu/sources.cmake)

add_library(tenon_cuda MODULE ${gpu_sources} tensor_cores/attention.cu
            tensor_cores/warp_attention.cu libraries/descriptions.cpp libraries/staged.cpp)
# Hopper's own instructions exist for sm_90a alone, and these kernels decline any other GPU.
add_library(hopper_kernels OBJECT tensor_cores/group_attention.cu)
set_target_properties(hopper_kernels PROPERTIES CUDA_ARCHITECTURES 90a-real
                      POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tenon_cuda PRIVATE hopper_kernels)
# The libraries themselves are loaded on first use. Building needs only their headers.
foreach(header cublasLt cudnn nccl)
  find_path(${header}_INCLUDE_DIR ${header}.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(${header}_INCLUDE_DIR)
    string(TOLOWER ${header} source)
    target_sources(tenon_cuda PRIVATE libraries/${source}.cpp)
    target_include_directories(tenon_cuda SYSTEM PRIVATE ${${header}_INCLUDE_DIR})
  else()
    message(WARNING "There is no ${header}.h, so the plugin will not use that library.")
  endif()
endforeach()
if(cudnn_INCLUDE_DIR)
  target_sources(tenon_cuda PRIVATE libraries/dnn_library.cpp libraries/dnn_plan.cpp)
endif()
if(nccl_INCLUDE_DIR)
  set_property(SOURCE ${gpu_include_dir}/host/plugin.cpp PROPERTY COMPILE_DEFINITIONS TENON_GPU_NCCL)
endif()
target_compile_definitions(tenon_cuda PRIVATE TENON_GPU_VERSION="${Tenon_VERSION}")
# With a static runtime, the plugin loads where CUDA is not installed, and says so.
target_link_libraries(tenon_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
set_target_properties(tenon_cuda hopper_kernels PROPERTIES
  CXX_STANDARD 20
  CUDA_STANDARD 20
  CUDA_STANDARD_REQUIRED ON
  CXX_SCAN_FOR_MODULES OFF
  CUDA_RUNTIME_LIBRARY Static
  CXX_VISIBILITY_PRESET hidden
  CUDA_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
foreach(target tenon_cuda hopper_kernels)
  target_include_directories(${target} PRIVATE ${gpu_include_dir} ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE Tenon::sdk)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-unknown-pragmas>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xcompiler=-fno-strict-aliasing>)
endforeach()

file(CONFIGURE OUTPUT exports.map CONTENT "{ global: tenon_plugin_init; local: *; };\n")
target_link_options(tenon_cuda PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)

install(TARGETS tenon_cuda LIBRARY DESTINATION lib/tenon)
