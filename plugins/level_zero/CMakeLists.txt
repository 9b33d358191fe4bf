# The Level Zero plugin. It is a project of its own, built as a vendor would build it:
#
#   cmake -S plugins/level_zero -B build/level_zero -G Ninja -DTenon_DIR=$PWD/build/release
cmake_minimum_required(VERSION 3.25)

set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
option(TENON_WERROR "Treat warnings as errors" OFF)

project(TenonLevelZero LANGUAGES CXX)

find_package(Tenon REQUIRED)
find_package(Threads REQUIRED)
include(spirv.cmake)
if(NOT LEVEL_ZERO_FOUND)
  message(FATAL_ERROR "This plugin needs ${LEVEL_ZERO_NEEDS}.")
endif()

# kernels(NAME... IN COMPUTE...) makes a module of kernels/NAME.cl for each type to compute in.
macro(kernels)
  cmake_parse_arguments(arg "" "" IN ${ARGN})
  foreach(name IN LISTS arg_UNPARSED_ARGUMENTS)
    list(APPEND names ${name})
    foreach(compute IN LISTS arg_IN)
      list(APPEND modules spirv/${name}.${compute}.spv)
      level_zero_compile(spirv/${name}.${compute}.spv ${PROJECT_SOURCE_DIR}/kernels/${name}.cl
                         ${compute})
    endforeach()
  endforeach()
endmacro()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/spirv)
kernels(move generate gather argmax sort_runs merge_runs IN bits)
kernels(cast functions IN float double)
kernels(arithmetic reduce scan scatter tiled_product narrow_product IN integer float double)
add_custom_command(OUTPUT spirv.cpp DEPENDS ${modules} embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DKERNELS=${names}" "-DMODULES=${modules}" -DOUTPUT=spirv.cpp
          -P ${PROJECT_SOURCE_DIR}/embed.cmake)

# It does not link the loader, but opens it on first use, so that it can say that there is none.
tenon_add_plugin(level_zero LIBRARIES Threads::Threads ${CMAKE_DL_LIBS} SOURCES
  host/allocator_table.cpp host/callbacks.cpp host/device.cpp host/device_table.cpp host/gpus.cpp
  host/loader.cpp host/plugin.cpp host/signals.cpp host/stream.cpp
  ops/elementwise.cpp ops/geometry.cpp ops/indexing.cpp ops/products.cpp ops/reductions.cpp
  ${PROJECT_BINARY_DIR}/spirv.cpp)
target_include_directories(tenon_level_zero PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tenon_level_zero SYSTEM PRIVATE ${TENON_LEVEL_ZERO_HEADERS})
target_compile_definitions(tenon_level_zero PRIVATE TENON_LEVEL_ZERO_VERSION="${Tenon_VERSION}")
target_compile_options(tenon_level_zero PRIVATE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
set_target_properties(tenon_level_zero PROPERTIES
  CXX_SCAN_FOR_MODULES OFF COMPILE_WARNING_AS_ERROR ${TENON_WERROR})
