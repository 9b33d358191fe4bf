cmake_minimum_required(VERSION 3.25)
project(Tenon VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A backend SDK for accelerator vendors")

option(TENON_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(TENON_BUILD_BENCHMARKS "Build the benchmarks, which need libtorch" OFF)
option(TENON_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/TenonBuild.cmake)

add_subdirectory(sdk_include)
add_subdirectory(core)
add_subdirectory(plugins/reference)
add_subdirectory(plugins/cpu)
add_subdirectory(tests/plugins)
add_subdirectory(conformance)
add_subdirectory(cli)
add_subdirectory(samples)
add_subdirectory(tests/package)
if(TENON_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TENON_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()

include(cmake/TenonPackage.cmake)
