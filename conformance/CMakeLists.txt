find_package(nlohmann_json REQUIRED)
find_package(dlpack REQUIRED)

add_library(tenon_conformance STATIC
  cases/backend_info.cpp cases/case.cpp cases/catalog.cpp cases/fuzz.cpp cases/kernel_cases.cpp
  cases/numerics.cpp cases/op_cases.cpp cases/op_labels.cpp cases/resize.cpp cases/samples.cpp
  cases/giants.cpp cases/attention_heads.cpp cases/siblings.cpp cases/doubtful_entries.cpp
  cases/scope.cpp cases/sizes.cpp cases/value_cases.cpp cases/variations.cpp cases/wire.cpp
  checks/checks.cpp checks/device_access.cpp checks/expectation.cpp checks/giant_check.cpp
  checks/guarded_memory.cpp checks/kernel_check.cpp checks/kernel_watch.cpp checks/op_check.cpp checks/vmap_check.cpp
  checks/operands.cpp checks/oracle.cpp checks/own_generator.cpp checks/placement.cpp
  checks/matrices.cpp checks/raw_call.cpp checks/scene.cpp checks/values.cpp checks/whereabouts.cpp
  rules/abi_rules.cpp rules/allocator_rules.cpp rules/device_rules.cpp rules/event_rules.cpp
  rules/format_rules.cpp rules/gauges.cpp rules/kernel_samples.cpp rules/launch_rules.cpp
  rules/leak_rules.cpp rules/probe.cpp rules/raw_device.cpp rules/rule.cpp rules/stall.cpp
  rules/stream_rules.cpp rules/transfer_rules.cpp
  rules/compile_rules.cpp fused/compiled.cpp fused/examiner.cpp fused/fused_call.cpp
  fused/loop_trials.cpp fused/random_trials.cpp fused/range_ops.cpp fused/ranges.cpp fused/trial.cpp
  fused/value_trials.cpp
  exercises/complex.cpp exercises/exercises.cpp exercises/factories.cpp exercises/linalg.cpp
  exercises/quantized.cpp exercises/sparse.cpp
  collectives/conform_ranks.cpp collectives/exchange_trial.cpp collectives/rank_cases.cpp
  models/models.cpp models/networks.cpp models/trace.cpp
  graphs/claimed_program.cpp graphs/feed.cpp graphs/model_programs.cpp graphs/random_programs.cpp
  graphs/subgraphs.cpp
  reports/assessment.cpp reports/baseline.cpp reports/causes.cpp reports/files.cpp
  reports/html.cpp reports/html_grid.cpp reports/json_reader.cpp reports/json_writer.cpp
  reports/junit.cpp reports/profiles.cpp reports/publisher.cpp reports/report.cpp
  reports/routes.cpp reports/terminal.cpp reports/waivers.cpp
  runner/child_process.cpp runner/child_roles.cpp runner/conform.cpp runner/diagnose.cpp
  runner/google_test.cpp runner/operand_files.cpp runner/planning.cpp runner/session.cpp
  runner/recorded_case.cpp
  runner/shared_page.cpp runner/shrink.cpp runner/text.cpp runner/worker_pool.cpp)
tenon_unite(tenon_conformance)
target_include_directories(tenon_conformance PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_conformance
  PUBLIC tenon_internal
  PRIVATE GTest::gtest nlohmann_json::nlohmann_json Threads::Threads)
set_property(SOURCE reports/report.cpp
             PROPERTY COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
# GoogleTest's macros name their files, and the packages hold no path of the machine that built them.
set_property(SOURCE runner/google_test.cpp
             PROPERTY COMPILE_OPTIONS -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# More would lengthen the build by more than it shortens a run.
target_compile_options(tenon_conformance PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

if(NOT TENON_BUILD_TESTS)
  return()
endif()

set(fault_sources
  faults/declared_numerics.cpp faults/fault.cpp faults/layout_faults.cpp faults/mutant.cpp
  faults/mutant_branches.cpp faults/padding_faults.cpp faults/precision_faults.cpp
  faults/prevented_faults.cpp faults/process_faults.cpp faults/report_faults.cpp
  faults/runtime_faults.cpp faults/size_faults.cpp
  faults/state_faults.cpp faults/tampering.cpp faults/value_faults.cpp)
list(APPEND fault_sources
  faults/generator_faults.cpp faults/graph_faults.cpp faults/graph_interpreter.cpp
  faults/event_faults.cpp faults/leak_faults.cpp faults/memory_faults.cpp faults/model_faults.cpp
  faults/stream_faults.cpp faults/transfer_faults.cpp faults/factor_faults.cpp)
list(APPEND fault_sources faults/compile_handle_faults.cpp faults/compile_step_faults.cpp
  faults/compile_tampering.cpp)
add_library(faults OBJECT ${fault_sources})
tenon_unite(faults)
target_include_directories(faults PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(faults PUBLIC Tenon::sdk ${CMAKE_DL_LIBS})
target_compile_options(faults PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
tenon_add_plugin(faulty FOLDER ${PROJECT_BINARY_DIR}/faulty_plugins LIBRARIES faults)

find_package(CLI11 REQUIRED)
add_executable(check_faults faults/check_faults.cpp faults/draw_mutant.cpp faults/trial.cpp)
target_link_libraries(check_faults PRIVATE faults tenon_conformance CLI11::CLI11)
target_compile_definitions(check_faults PRIVATE TENON_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_compile_options(check_faults PRIVATE -O0)
set_target_properties(check_faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(check_faults tenon tenon_faulty tenon_cpu tenon_reference tenon_sim tenon_npu
                 tenon_primitives tenon_queue)

tenon_add_test(catalog_test SOURCES tests/catalog_test.cpp LIBRARIES tenon_conformance)
add_dependencies(catalog_test tenon_cpu tenon_reference)
tenon_add_test(derivatives_test SOURCES tests/derivatives_test.cpp
               LIBRARIES tenon_conformance test_counters)
add_dependencies(derivatives_test shipped_plugins)
tenon_repeat_on_sim(derivatives_test)
tenon_add_test(rules_test SOURCES tests/rules_test.cpp tests/trial_test.cpp faults/trial.cpp
               tests/fused_test.cpp LIBRARIES faults tenon_conformance)
add_dependencies(rules_test tenon tenon_faulty tenon_cpu tenon_reference tenon_sim tenon_npu
                 tenon_bare)

get_target_property(dlpack_include_dir dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
tenon_add_test(conformance_test SOURCES tests/backends_pass_test.cpp tests/faults_test.cpp)
target_compile_definitions(conformance_test PRIVATE DLPACK_INCLUDE_DIR="${dlpack_include_dir}")
add_dependencies(conformance_test tenon tenon_faulty tenon_sim tenon_npu test_plugins)
tenon_add_test(variables_test SOURCES tests/variables_test.cpp)
add_dependencies(variables_test tenon tenon_faulty tenon_sim tenon_npu test_plugins)
tenon_add_test(runner_test SOURCES tests/reports_test.cpp tests/run_test.cpp)
add_dependencies(runner_test tenon tenon_faulty test_plugins)
if(TENON_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME report_formats_test
           COMMAND Python::Interpreter -B -m pytest -q
                   ${CMAKE_CURRENT_SOURCE_DIR}/tests/test_formats.py)
  add_test(NAME coverage_test
           COMMAND Python::Interpreter -B -m pytest -q
                   ${CMAKE_CURRENT_SOURCE_DIR}/tests/test_coverage.py)
  set_property(TEST report_formats_test coverage_test
               PROPERTY ENVIRONMENT TENON_BINARY_DIR=${PROJECT_BINARY_DIR})
endif()

if(NOT TENON_SANITIZE)
  return()
endif()

# Sanitized cases are ten times slower, so the whole runs give way to one case in `shards`: a prime,
# so that every variation of a case has its turn.
set_property(TEST conformance_test APPEND PROPERTY ENVIRONMENT
             "GTEST_FILTER=-Conformance.*:MinimalPlugin.Compiles*")
function(add_share_of_conformance backend shards)
  add_test(NAME conformance_share_on_${backend} COMMAND tenon conform)
  set_property(TEST conformance_share_on_${backend} PROPERTY ENVIRONMENT
               TENON_BACKEND=${backend} TENON_PLUGIN_PATH=${TENON_TEST_PLUGIN_DIR}
               GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=0)
endfunction()
add_share_of_conformance(cpu 7)
foreach(fixture narrow queue bare)
  add_share_of_conformance(${fixture} 41)
endforeach()
