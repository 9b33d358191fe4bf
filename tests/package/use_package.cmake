# Builds the project in outside/ against find_package(Tenon), and runs its program on its plugin.
cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} ended with ${status}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect_output text)
  string(FIND "${output}" "${text}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "expected \"${text}\" in:\n${output}")
  endif()
endfunction()

file(REMOVE_RECURSE ${WORK})
unset(ENV{CMAKE_PREFIX_PATH})

set(prefix ${TENON_BINARY_DIR})
if(ORIGIN STREQUAL installation)
  # It is moved, to show that nothing in it depends on where it is.
  set(prefix ${WORK}/moved)
  run(${CMAKE_COMMAND} --install ${TENON_BINARY_DIR} --prefix ${WORK}/installed)
  file(RENAME ${WORK}/installed ${prefix})
endif()

run(${prefix}/bin/tenon backends)
expect_output(lib/tenon/libtenon_cpu.so)
expect_output(lib/tenon/libtenon_reference.so)
expect_output(${prefix}/)

if(SANITIZE)
  set(ENV{LDFLAGS} -fsanitize=${SANITIZE})
endif()
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/outside -B ${WORK}/build -G ${GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${MAKE} -DCMAKE_C_COMPILER=${CC} -DCMAKE_CXX_COMPILER=${CXX}
    -DCMAKE_PREFIX_PATH=${prefix}
    -DMINIMAL_PLUGIN=${CMAKE_CURRENT_LIST_DIR}/../../samples/minimal_plugin/minimal.c)
run(${CMAKE_COMMAND} --build ${WORK}/build)

set(ENV{TENON_BACKEND} ${WORK}/build/libtenon_minimal.so)
run(${WORK}/build/program)
expect_output("1 + 4 + 9 = 14 on minimal:0")
