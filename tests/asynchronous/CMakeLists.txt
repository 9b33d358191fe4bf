# Core on devices that run behind the host. `./dev test --threads` runs these under TSan.
tenon_add_test(asynchronous_test
  SOURCES allocator_test.cpp copies_test.cpp streams_test.cpp training_test.cpp
  LIBRARIES tenon_internal test_counters)
if(TENON_BUILD_TESTS)
  if(NOT TENON_SANITIZE STREQUAL thread)
    add_dependencies(asynchronous_test tenon_cpu)
  endif()
  add_dependencies(asynchronous_test tenon_reference tenon_sim tenon_npu)
  set_tests_properties(asynchronous_test PROPERTIES LABELS threads
    ENVIRONMENT "TENON_OPTIONS=sim.delay=1,sim.memory=256M;TENON_NUM_THREADS=1")
endif()
