find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
list(REMOVE_ITEM sources ${tests})
add_executable(tenon ${sources})
target_link_libraries(tenon PRIVATE tenon_conformance CLI11::CLI11)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# Optimising a command line's parser costs more time than it saves.
target_compile_options(tenon PRIVATE -O0)
# The oracle, and the host fallback.
add_dependencies(tenon tenon_reference tenon_cpu)

if(TENON_BUILD_TESTS)
  tenon_add_test(cli_test SOURCES ${tests})
  target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/conformance/tests)
  add_dependencies(cli_test tenon tenon_faulty tenon_minimal test_plugins)
endif()
