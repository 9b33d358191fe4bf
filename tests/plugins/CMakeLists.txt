# Plugins for the tests of core and conformance. The target test_plugins builds them all.
if(NOT TENON_BUILD_TESTS)
  return()
endif()

set(broken_dir ${PROJECT_BINARY_DIR}/broken_plugins)
add_custom_target(test_plugins)

# A test that links this can include "counters.h".
add_library(test_counters INTERFACE)
target_include_directories(test_counters INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_counters INTERFACE Tenon::sdk)

function(add_cpp_fixture name)
  tenon_add_plugin(${name} FOLDER ${TENON_TEST_PLUGIN_DIR} SOURCES ${name}.cpp ${ARGN}
                   LIBRARIES reference_kernels Threads::Threads)
  add_dependencies(test_plugins tenon_${name})
endfunction()

function(add_c_fixture name source folder)
  tenon_add_plugin(${name} FOLDER ${folder} SOURCES ${source})
  target_compile_definitions(tenon_${name} PRIVATE PLUGIN_NAME="${name}")
  target_compile_options(tenon_${name} PRIVATE -Wno-unused-parameter)
  add_dependencies(test_plugins tenon_${name})
endfunction()

add_cpp_fixture(primitives)
add_cpp_fixture(narrow promises.cpp)
add_cpp_fixture(queue)
add_cpp_fixture(bare)
add_cpp_fixture(racy)
add_c_fixture(own_ops own_ops.c ${TENON_TEST_PLUGIN_DIR})
add_c_fixture(ticking ticking.c ${TENON_TEST_PLUGIN_DIR})
add_c_fixture(half_only half_only.c ${TENON_TEST_PLUGIN_DIR})
add_c_fixture(older older.c ${TENON_TEST_PLUGIN_DIR})
add_c_fixture(newer_minor newer_minor.c ${TENON_TEST_PLUGIN_DIR})

# A small plugin under the name that tenon.cuda asks for.
tenon_add_plugin(named_cuda FOLDER ${PROJECT_BINARY_DIR}/named_cuda SOURCES older.c)
target_compile_definitions(tenon_named_cuda PRIVATE PLUGIN_NAME="cuda")
target_compile_options(tenon_named_cuda PRIVATE -Wno-unused-parameter)
set_target_properties(tenon_named_cuda PROPERTIES OUTPUT_NAME tenon_cuda)
add_dependencies(test_plugins tenon_named_cuda)

foreach(name newer_major short_table no_release half_async failing_init no_devices crashing_init
             misnamed null_run reserved_set all_dtypes all_numerics)
  add_c_fixture(${name} broken.c ${broken_dir})
endforeach()

# Some linkers refuse tenon_add_plugin's export list when the entry point is missing.
add_library(tenon_no_entry MODULE no_entry.c)
set_target_properties(tenon_no_entry PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${broken_dir})
add_dependencies(test_plugins tenon_no_entry)

tenon_add_test(fixtures_test SOURCES fixtures_test.cpp LIBRARIES Tenon::sdk ${CMAKE_DL_LIBS})
target_include_directories(fixtures_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support)
add_dependencies(fixtures_test tenon_narrow tenon_queue)
