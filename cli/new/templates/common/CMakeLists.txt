cmake_minimum_required(VERSION 3.25)
project(tenon_@NAME@ VERSION 0.1.0 LANGUAGES @LANGUAGE@)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

find_package(Tenon @TENON_VERSION@ REQUIRED)

# Builds and installs libtenon_@NAME@.so. Add your driver's library to LIBRARIES.
tenon_add_plugin(@NAME@ SOURCES src/plugin.@EXTENSION@ src/kernels.@EXTENSION@ LIBRARIES m pthread)
target_compile_definitions(tenon_@NAME@ PRIVATE PLUGIN_VERSION="${PROJECT_VERSION}")
# The ABI's structs are meant to be filled in part, and many of its arguments to be ignored.
target_compile_options(tenon_@NAME@ PRIVATE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-unused-parameter)

enable_testing()
add_test(NAME conformance COMMAND Tenon::cli conform --level smoke)
set_tests_properties(conformance PROPERTIES ENVIRONMENT TENON_BACKEND=$<TARGET_FILE:tenon_@NAME@>)
