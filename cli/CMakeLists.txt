find_package(CLI11 REQUIRED)

add_executable(tenon backends.cpp main.cpp ops.cpp options.cpp)
target_link_libraries(tenon PRIVATE tenon_conformance CLI11::CLI11)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# Optimising a command line's parser costs more time than it saves.
target_compile_options(tenon PRIVATE -O0)
# The oracle, and the host fallback.
add_dependencies(tenon tenon_reference tenon_cpu)

if(TENON_BUILD_TESTS)
  tenon_add_test(cli_test SOURCES cli_test.cpp)
  target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/conformance/tests)
  add_dependencies(cli_test tenon tenon_faulty tenon_minimal test_plugins)
endif()
