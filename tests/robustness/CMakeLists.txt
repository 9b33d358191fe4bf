# Failing plugins, interrupted saves, forks, exits and long runs: docs/safety.md says what they hold.
if(NOT TENON_BUILD_TESTS)
  return()
endif()

find_package(fmt REQUIRED)

function(add_robustness_program name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE Threads::Threads ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# `./dev test --threads` runs this under TSan too.
add_robustness_program(soak Tenon::core fmt::fmt)
add_dependencies(soak tenon_sim)
if(NOT TENON_SANITIZE STREQUAL thread)
  add_dependencies(soak tenon_cpu)
endif()
add_test(NAME soak COMMAND soak 1)
add_test(NAME soak_sees_a_leak COMMAND soak 0 --leak)
set_tests_properties(soak PROPERTIES LABELS threads)
set_tests_properties(soak_sees_a_leak PROPERTIES PASS_REGULAR_EXPRESSION "the heap grew")

# A process fails the calls of the one plugin that TENON_BACKEND names.
tenon_add_test(robustness_test SOURCES failing_calls.cpp failing_calls_test.cpp saving_test.cpp
               LIBRARIES tenon_internal test_counters)
add_dependencies(robustness_test shipped_plugins tenon_narrow)
function(add_failing_calls_test name filter)
  add_test(NAME robustness_test_${name}
           COMMAND robustness_test --gtest_brief=1 --gtest_filter=*FailingCalls.${filter})
  set_property(TEST robustness_test_${name} PROPERTY ENVIRONMENT
               TENON_FALLBACK=allow TENON_PLUGIN_PATH=${TENON_TEST_PLUGIN_DIR} ${ARGN})
endfunction()
foreach(backend sim npu narrow)
  add_failing_calls_test(on_${backend} * TENON_BACKEND=${backend})
endforeach()
foreach(backend cpu sim narrow)
  add_failing_calls_test(uncached_on_${backend} EachAllocation* TENON_BACKEND=${backend}
                         EVERY_TENSOR_ALLOCATES=1)
endforeach()

add_robustness_program(lifetimes Tenon::core)
add_dependencies(lifetimes shipped_plugins)
add_library(unloaded_module MODULE unloaded_module.cpp)
target_link_libraries(unloaded_module PRIVATE Tenon::core)
target_compile_options(unloaded_module PRIVATE -O0)
# The loader never unloads a library that exports a static of an inline function.
set(exports ${CMAKE_CURRENT_BINARY_DIR}/unloaded_module.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: use_tenon; local: *; };")
target_link_options(unloaded_module PRIVATE LINKER:--version-script=${exports})
set_target_properties(unloaded_module PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_robustness_program(unloading ${CMAKE_DL_LIBS})
add_dependencies(unloading unloaded_module shipped_plugins)

add_test(NAME lifetime_unloading COMMAND unloading $<TARGET_FILE:unloaded_module>)
set_tests_properties(lifetime_unloading PROPERTIES TIMEOUT 120)
set(scenarios exit_with_live_objects exit_from_a_thread use_after_shutdown fork_before_opening)
# ASan's own allocator does not survive a fork while another thread is in it.
if(NOT TENON_SANITIZE)
  list(APPEND scenarios fork_with_queued_work fork_among_busy_threads)
endif()
foreach(scenario IN LISTS scenarios)
  add_test(NAME lifetime_${scenario} COMMAND lifetimes ${scenario})
  set_tests_properties(lifetime_${scenario} PROPERTIES TIMEOUT 120)
endforeach()
# Events and executables that outlive their device are left to the end of the process, on purpose.
set_property(TEST lifetime_exit_with_live_objects PROPERTY ENVIRONMENT LSAN_OPTIONS=detect_leaks=0)
