tenon_add_plugin(npu
  SOURCES convolution.cpp executable.cpp graph.cpp kernels.cpp normalization.cpp plan.cpp plugin.cpp
          queue.cpp tiles.cpp
  LIBRARIES simulation Threads::Threads)
target_compile_definitions(tenon_npu PRIVATE TENON_NPU_VERSION="${PROJECT_VERSION}")

tenon_add_test(npu_test SOURCES graph_test.cpp npu_test.cpp LIBRARIES Tenon::core Tenon::sdk)
if(TARGET npu_test)
  add_dependencies(npu_test tenon_cpu tenon_npu)
endif()
