# Settings and helpers that every part of the build shares. The build tree has the layout of an
# installation: bin/, lib/, and the plugins in lib/tenon/.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(TENON_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/tenon)
set(TENON_TEST_PLUGIN_DIR ${PROJECT_BINARY_DIR}/test_plugins)

# The ABI's structs are meant to be filled in part.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

find_package(dlpack REQUIRED)
find_package(Threads REQUIRED)
find_package(GTest REQUIRED)
if(TENON_BUILD_TESTS)
  enable_testing()
  add_library(test_main STATIC ${PROJECT_SOURCE_DIR}/tests/support/main.cpp)
  target_link_libraries(test_main PUBLIC GTest::gmock GTest::gtest)
endif()

# The plugins that are installed, but for those of GPUs.
add_custom_target(shipped_plugins)
# All that must exist before a source file can be parsed, as the linters do without building.
add_custom_target(generated_sources)

# tenon_unite(TARGET) compiles the target's sources up to ten at a time. Most of a file's cost is in
# the templates that it shares with its neighbours, so this is about three times faster. Files of
# one folder then need different names even in their anonymous namespaces.
function(tenon_unite target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${TENON_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    list(LENGTH in_${name} earlier)
    list(APPEND in_${name} ${source})
    math(EXPR batch "${earlier} / 10")
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${name}${batch})
  endforeach()
endfunction()

# tenon_skip_targets(REASON TARGET...) stands in for targets that cannot be built here. Building
# everything says so, asking for one fails, and its property SKIPPED holds the reason.
function(tenon_skip_targets reason)
  list(JOIN ARGN ", " names)
  message(STATUS "Skipping ${names}: ${reason}")
  add_custom_target(${ARGV1}_skipped ALL
                    COMMAND ${CMAKE_COMMAND} -E echo "Skipped ${names}: ${reason}" VERBATIM)
  foreach(target IN LISTS ARGN)
    add_custom_target(${target}
                      COMMAND ${CMAKE_COMMAND} -E echo "Cannot build ${target}: ${reason}"
                      COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
    set_property(TARGET ${target} PROPERTY SKIPPED "${reason}")
  endforeach()
endfunction()

# tenon_add_test(NAME SOURCES ... [LIBRARIES ...]) builds a GoogleTest program and runs it as one
# CTest test. TENON_BINARY_DIR and TENON_SOURCE_DIR are defined in it, and the test plugins are on
# its plugin path.
function(tenon_add_test name)
  if(NOT TENON_BUILD_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_main ${arg_LIBRARIES})
  target_compile_definitions(${name} PRIVATE
    TENON_BINARY_DIR="${PROJECT_BINARY_DIR}" TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  tenon_unite(${name})
  # Optimising a test costs more time than it saves.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT TENON_PLUGIN_PATH=${TENON_TEST_PLUGIN_DIR})
endfunction()

# tenon_repeat_on_sim(NAME) runs such a test again, with every new tensor on a device that runs late
# and that the host cannot touch.
function(tenon_repeat_on_sim name)
  add_test(NAME ${name}_on_sim COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name}_on_sim PROPERTIES ENVIRONMENT
    "TENON_BACKEND=sim;TENON_OPTIONS=sim.delay=1;TENON_FALLBACK=error;TENON_PLUGIN_PATH=${TENON_TEST_PLUGIN_DIR}")
endfunction()
