add_test(NAME compatibility_abi_test COMMAND Python::Interpreter -B -m pytest -q .
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST compatibility_abi_test PROPERTY ENVIRONMENT DLPACK_INCLUDE=${dlpack_include}
             CXX=${CMAKE_CXX_COMPILER} CLANG=${TENON_CLANG})
if(NOT TENON_CLANG)
  message(STATUS "Skipping compatibility_abi_test: clang was not found")
  set_property(TEST compatibility_abi_test PROPERTY DISABLED ON)
endif()
