if(NOT TENON_BUILD_TESTS)
  return()
endif()

# It sees only the installed headers.
add_executable(program_1_0 program_1_0.cpp)
target_link_libraries(program_1_0 PRIVATE Tenon::core)
# A later compiler may warn of more, and this source cannot follow.
target_compile_options(program_1_0 PRIVATE -O0 -Wno-error)
set_target_properties(program_1_0 PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(program_1_0 shipped_plugins)
add_test(NAME compatibility_cxx_program_test COMMAND program_1_0 ${CMAKE_CURRENT_BINARY_DIR})

if(NOT TENON_BUILD_PYTHON OR TENON_SANITIZE)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/TenonOtherCompilers.cmake)
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
# The plugin is the one that accounts for skips.
add_test(NAME compatibility_cxx_test
         COMMAND Python::Interpreter -B -m pytest -q -p python.tests.conftest
                 ${CMAKE_CURRENT_SOURCE_DIR}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST compatibility_cxx_test PROPERTY ENVIRONMENT
  BINARY_DIR=${PROJECT_BINARY_DIR} BUILD_TYPE=$<CONFIG> VERSION=${PROJECT_VERSION}
  CMAKE=${CMAKE_COMMAND} "GENERATOR=${CMAKE_GENERATOR}" MAKE=${CMAKE_MAKE_PROGRAM}
  CXX=${CMAKE_CXX_COMPILER} NM=${CMAKE_NM} CLANGXX=${TENON_CLANGXX})
