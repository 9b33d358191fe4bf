# The generated files that are committed. The target `generate` writes them, and a test fails while
# one is out of date. What the build generates for itself is in core/ and python/.
if(NOT TENON_BUILD_TESTS)
  return()
endif()
find_package(fmt REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_executable(describe_ops describe_ops.cpp)
target_link_libraries(describe_ops PRIVATE tenon_internal)

add_custom_target(generate)
function(add_generated_file file program argument)
  cmake_path(GET file FILENAME name)
  set(run ${CMAKE_COMMAND} -DFILE=${file} -DPROGRAM=${program} -DARGUMENT=${argument})
  set(script -P ${CMAKE_CURRENT_SOURCE_DIR}/generated_file.cmake)
  add_test(NAME ${name}_is_current COMMAND ${run} ${script} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_custom_target(generate_${name} COMMAND ${run} -DWRITE=ON ${script}
                    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Generating ${file}" VERBATIM)
  add_dependencies(generate generate_${name})
endfunction()

add_generated_file(sdk_include/tenon/ops.h $<TARGET_FILE:describe_ops> header)
add_generated_file(docs/ops.md $<TARGET_FILE:describe_ops> reference)
add_generated_file(docs/abi.md ${Python3_EXECUTABLE} tools/codegen/generate_abi.py)
add_generated_file(docs/functions.md ${Python3_EXECUTABLE} tools/codegen/generate_reference.py)
