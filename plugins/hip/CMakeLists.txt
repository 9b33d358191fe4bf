# The HIP plugin. It is a project of its own, built as a vendor would build it:
#
#   cmake -S plugins/hip -B build/hip -G Ninja -DTenon_DIR=$PWD/build/release
#
# hipcc is its C++ compiler, because CMake's HIP language does not find Debian's ROCm.
cmake_minimum_required(VERSION 3.25)

set(TENON_HIP_ARCHITECTURES "gfx90a;gfx1030" CACHE STRING "GPUs to build for")
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
option(TENON_WERROR "Treat warnings as errors" OFF)

find_program(CMAKE_CXX_COMPILER hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin REQUIRED)
# Without these hipcc looks for a GPU, even while CMake tries it out.
list(TRANSFORM TENON_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
list(JOIN architectures " " architectures)
set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} ${architectures}")

project(TenonHip LANGUAGES CXX)

find_package(Tenon REQUIRED)

include(../gpu/sources.cmake)

add_library(tenon_hip MODULE ${gpu_sources})
foreach(source IN LISTS gpu_sources)
  if(source MATCHES "\\.cu$")
    set_source_files_properties(${source} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xhip)
  else()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS --cuda-host-only)
  endif()
endforeach()
target_include_directories(tenon_hip PRIVATE ${gpu_include_dir})
target_compile_definitions(tenon_hip PRIVATE TENON_GPU_HIP TENON_GPU_VERSION="${Tenon_VERSION}")
target_link_libraries(tenon_hip PRIVATE Tenon::sdk ${CMAKE_DL_LIBS})
set_target_properties(tenon_hip PROPERTIES
  CXX_STANDARD 20
  CXX_SCAN_FOR_MODULES OFF
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
target_compile_options(tenon_hip PRIVATE
  -fno-strict-aliasing -Wall -Wextra -Wno-missing-field-initializers)

file(CONFIGURE OUTPUT exports.map CONTENT "{ global: tenon_plugin_init; local: *; };\n")
target_link_options(tenon_hip PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)

install(TARGETS tenon_hip LIBRARY DESTINATION lib/tenon)
