add_test(NAME compatibility_ops_test COMMAND Python::Interpreter -B -m pytest -q .
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST compatibility_ops_test PROPERTY ENVIRONMENT
             TENON_BINARY_DIR=${PROJECT_BINARY_DIR})
