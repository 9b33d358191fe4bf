# The manual's links, names, commands and samples.
if(NOT TENON_BUILD_TESTS OR NOT TENON_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
get_target_property(dlpack_include_dir dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
set(environment TENON_BINARY_DIR=${PROJECT_BINARY_DIR} TENON_DLPACK_DIR=${dlpack_include_dir}
                TENON_CXX=${CMAKE_CXX_COMPILER})

function(add_docs_test name)
  add_test(NAME ${name} COMMAND Python::Interpreter -B -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${environment})
endfunction()

add_docs_test(tutorial_test test_tutorial.py)
add_docs_test(docs_test test_references.py test_command_lines.py test_readme.py)
# Some samples use PyTorch and ONNX.
if(TENON_BUILD_BRIDGE)
  add_docs_test(docs_samples_test test_doc_samples.py)
endif()
