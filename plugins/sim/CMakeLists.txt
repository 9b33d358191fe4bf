tenon_add_plugin(sim
  SOURCES kernels.cpp memory.cpp options.cpp plugin.cpp stream.cpp
  LIBRARIES simulation Threads::Threads)
target_compile_definitions(tenon_sim PRIVATE TENON_SIM_VERSION="${PROJECT_VERSION}")
