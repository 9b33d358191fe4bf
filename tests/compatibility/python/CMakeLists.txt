# A sanitized extension would need a sanitized Python.
if(NOT TENON_BUILD_TESTS OR NOT TENON_BUILD_PYTHON OR TENON_SANITIZE)
  return()
endif()

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
add_test(NAME compatibility_python_test COMMAND Python::Interpreter -B -m pytest -q .
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(compatibility_python_test PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
