tenon_add_plugin(sim
  SOURCES collectives.cpp fused.cpp interpreter.cpp kernels.cpp link.cpp memory.cpp options.cpp
          plugin.cpp stream.cpp swiglu.cpp
  LIBRARIES simulation Threads::Threads)
target_compile_definitions(tenon_sim PRIVATE TENON_SIM_VERSION="${PROJECT_VERSION}")

tenon_add_test(sim_test SOURCES sim_test.cpp LIBRARIES Tenon::core Tenon::sdk ${CMAKE_DL_LIBS})
if(TARGET sim_test)
  target_include_directories(sim_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support)
  add_dependencies(sim_test tenon_cpu tenon_sim)
endif()
