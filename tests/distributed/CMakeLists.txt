# Jobs of several ranks. pytest launches them, with the MPI that comes with the test peers.
if(NOT TENON_BUILD_TESTS OR NOT TENON_BUILD_PYTHON OR TENON_SANITIZE)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)

add_executable(ranks_test ranks/ranks_test.cpp)
target_link_libraries(ranks_test PRIVATE test_main tenon_internal test_counters)
target_compile_options(ranks_test PRIVATE -O0)
set_target_properties(ranks_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(ranks_test shipped_plugins)

tenon_add_plugin(crossed SOURCES crossed_plugin.cpp FOLDER ${PROJECT_BINARY_DIR}/faulty_plugins
                 LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_crossed PRIVATE SIM_PLUGIN="$<TARGET_FILE:tenon_sim>")

if(TARGET emulator_cuda)
  add_subdirectory(nccl)
endif()

add_test(NAME jobs_test COMMAND Python::Interpreter -B -m pytest -q .
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST jobs_test PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
