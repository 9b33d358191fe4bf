# What holds the promises of docs/compatibility.md. Each test has "compatibility" in its name, by
# which the command in records.py finds it.
if(TENON_BUILD_TESTS AND TENON_BUILD_PYTHON)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
  add_test(NAME compatibility_records_test COMMAND Python::Interpreter -B -m pytest -q test_records.py
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  if(NOT TENON_SANITIZE)
    get_target_property(dlpack_include dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
    add_subdirectory(abi)
    add_subdirectory(ops)
    add_subdirectory(plugins)
    add_subdirectory(rust)
  endif()
endif()
add_subdirectory(commands)
add_subdirectory(formats)
add_subdirectory(cxx)
add_subdirectory(python)
