# 1.0/ has files that release 1.0 wrote, and that every later one must open. They are never written
# again: a new version of a format adds a file, in a folder named for its release.
tenon_add_test(compatibility_checkpoint_test SOURCES checkpoint_test.cpp LIBRARIES tenon_core)
if(TENON_BUILD_TESTS)
  add_dependencies(compatibility_checkpoint_test tenon_cpu)
endif()

if(TENON_BUILD_TESTS AND TENON_BUILD_PYTHON AND NOT TENON_SANITIZE)
  add_test(NAME compatibility_formats_test COMMAND Python::Interpreter -B -m pytest -q .
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST compatibility_formats_test PROPERTY ENVIRONMENT
               TENON_BINARY_DIR=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
