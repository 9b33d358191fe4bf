if(TENON_BUILD_TESTS AND TENON_BUILD_PYTHON)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
  add_test(NAME layout_test COMMAND Python::Interpreter -B -m pytest -q
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
