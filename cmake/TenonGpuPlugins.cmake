# Builds each GPU plugin whose toolkit is installed, as a project of its own with its vendor's
# compiler. The target is tenon_NAME. No other target waits for it.
include(ExternalProject)

option(TENON_BUILD_GPU_PLUGINS "Build the GPU plugins whose toolkits are installed" ON)
option(TENON_REQUIRE_GPU_PLUGINS "Fail if a GPU plugin's toolkit is missing" OFF)
set(TENON_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "NVIDIA GPUs to build for")
set(TENON_HIP_ARCHITECTURES "gfx90a;gfx1030" CACHE STRING "AMD GPUs to build for")

# Those that can be built here.
add_custom_target(gpu_plugins)

# tenon_add_gpu_plugin(NAME FOUND bool NEEDS text [SETTINGS -DNAME:TYPE=VALUE...]) builds
# plugins/NAME if FOUND, and otherwise says that it NEEDS something.
function(tenon_add_gpu_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOUND;NEEDS" "SETTINGS")
  if(NOT TENON_BUILD_GPU_PLUGINS)
    tenon_skip_targets("TENON_BUILD_GPU_PLUGINS is off" tenon_${name})
    return()
  elseif(NOT arg_FOUND AND TENON_REQUIRE_GPU_PLUGINS)
    message(FATAL_ERROR "The ${name} plugin needs ${arg_NEEDS}, which was not found.")
  elseif(NOT arg_FOUND)
    tenon_skip_targets("it needs ${arg_NEEDS}" tenon_${name})
    return()
  endif()
  ExternalProject_Add(tenon_${name}
    SOURCE_DIR ${PROJECT_SOURCE_DIR}/plugins/${name}
    PREFIX ${PROJECT_BINARY_DIR}/plugins/${name}
    BINARY_DIR ${PROJECT_BINARY_DIR}/plugins/${name}/build
    CMAKE_CACHE_ARGS
      -DTenon_DIR:PATH=${PROJECT_BINARY_DIR}
      -DTENON_WERROR:BOOL=${TENON_WERROR}
      -DCMAKE_MAKE_PROGRAM:FILEPATH=${CMAKE_MAKE_PROGRAM}
      -DCMAKE_LIBRARY_OUTPUT_DIRECTORY:PATH=${TENON_PLUGIN_DIR}
      -DCMAKE_CXX_COMPILER_LAUNCHER:STRING=${CMAKE_CXX_COMPILER_LAUNCHER}
      -DCMAKE_EXPORT_COMPILE_COMMANDS:BOOL=ON
      # The built file is the one that is installed, so its RPATH needs no padding.
      -DCMAKE_BUILD_WITH_INSTALL_RPATH:BOOL=ON
      -DCMAKE_INSTALL_RPATH_USE_LINK_PATH:BOOL=ON
      ${arg_SETTINGS}
    STEP_TARGETS configure
    BUILD_ALWAYS ON
    USES_TERMINAL_BUILD ON
    INSTALL_COMMAND "")
  add_dependencies(gpu_plugins tenon_${name})
  add_dependencies(generated_sources tenon_${name}-configure)
  install(PROGRAMS ${TENON_PLUGIN_DIR}/libtenon_${name}.so DESTINATION lib/tenon OPTIONAL)
endfunction()

find_program(TENON_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
tenon_add_gpu_plugin(cuda FOUND ${TENON_NVCC} NEEDS "nvcc, from CUDA 12.5 or later" SETTINGS
  -DCMAKE_CXX_COMPILER:FILEPATH=${CMAKE_CXX_COMPILER}
  -DCMAKE_CUDA_COMPILER:FILEPATH=${TENON_NVCC}
  -DCMAKE_CUDA_HOST_COMPILER:FILEPATH=${CMAKE_CXX_COMPILER}
  -DCMAKE_CUDA_COMPILER_LAUNCHER:STRING=${CMAKE_CXX_COMPILER_LAUNCHER}
  -DCMAKE_CUDA_ARCHITECTURES:STRING=${TENON_CUDA_ARCHITECTURES})

find_program(TENON_HIPCC hipcc HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
tenon_add_gpu_plugin(hip FOUND ${TENON_HIPCC} NEEDS "hipcc, from ROCm 5.2 or later" SETTINGS
  -DCMAKE_CXX_COMPILER:FILEPATH=${TENON_HIPCC}
  -DTENON_HIP_ARCHITECTURES:STRING=${TENON_HIP_ARCHITECTURES})

include(${PROJECT_SOURCE_DIR}/plugins/level_zero/spirv.cmake)
tenon_add_gpu_plugin(level_zero FOUND ${LEVEL_ZERO_FOUND} NEEDS "${LEVEL_ZERO_NEEDS}" SETTINGS
  -DCMAKE_CXX_COMPILER:FILEPATH=${CMAKE_CXX_COMPILER}
  -DTENON_LEVEL_ZERO_HEADERS:PATH=${TENON_LEVEL_ZERO_HEADERS}
  -DTENON_LLVM_SPIRV:FILEPATH=${TENON_LLVM_SPIRV}
  -DTENON_SPIRV_CLANG:FILEPATH=${TENON_SPIRV_CLANG})

# What the CUDA plugin tells cuBLASLt and cuDNN is worked out without them.
set(libraries ${PROJECT_SOURCE_DIR}/plugins/cuda/libraries)
tenon_add_test(cuda_descriptions_test LIBRARIES Tenon::sdk
               SOURCES ${libraries}/descriptions.cpp ${libraries}/descriptions_test.cpp)
if(TARGET cuda_descriptions_test)
  target_include_directories(cuda_descriptions_test PRIVATE ${libraries}/..)
endif()

# The real NVRTC and hiprtc compile what the CUDA and HIP plugins generate. Neither needs a GPU.
if(TENON_BUILD_GPU_PLUGINS AND NOT TENON_SANITIZE)
  set(fused ${PROJECT_SOURCE_DIR}/plugins/gpu/fused)
  tenon_add_test(gpu_generator_test LIBRARIES tenon_conformance ${CMAKE_DL_LIBS}
                 SOURCES ${fused}/expressions.cpp ${fused}/generator.cpp ${fused}/mapping.cpp
                         ${fused}/runtime_compiler.cpp ${fused}/generator_test.cpp)
endif()
if(TARGET gpu_generator_test)
  target_include_directories(gpu_generator_test PRIVATE ${fused}/..)
  if(TENON_NVCC)
    file(REAL_PATH ${TENON_NVCC} nvcc)
    cmake_path(GET nvcc PARENT_PATH folder)
    set_property(TEST gpu_generator_test APPEND PROPERTY ENVIRONMENT_MODIFICATION
                 LD_LIBRARY_PATH=path_list_append:${folder}/../lib
                 LD_LIBRARY_PATH=path_list_append:${folder}/../lib64)
  endif()
endif()
