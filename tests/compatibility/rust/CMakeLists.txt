# samples/rust_plugin, built by cargo. The plugin of pytest is the one that accounts for skips.
add_test(NAME compatibility_rust_test
         COMMAND Python::Interpreter -B -m pytest -q -p python.tests.conftest
                 -p tests.support.vendor_shell tests/compatibility/rust
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST compatibility_rust_test PROPERTY ENVIRONMENT
             TENON_BINARY_DIR=${PROJECT_BINARY_DIR} TENON_DLPACK_DIR=${dlpack_include}
             CARGO=${TENON_CARGO} CC=${CMAKE_C_COMPILER})
