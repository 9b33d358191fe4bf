if(TENON_BUILD_TESTS AND TENON_BUILD_PYTHON AND NOT TENON_SANITIZE)
  add_test(NAME compatibility_commands_test COMMAND Python::Interpreter -B -m pytest -q .
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST compatibility_commands_test PROPERTY ENVIRONMENT
               TENON_BINARY_DIR=${PROJECT_BINARY_DIR} PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
