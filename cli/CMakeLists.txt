# The `tenon` command. NAME.cpp declares the subcommand NAME, and the folder NAME/ has its parts.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

set(template_folder ${CMAKE_CURRENT_SOURCE_DIR}/new/templates)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${template_folder}/*)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/templates.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${template_folder} -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/new/embed.cmake
  DEPENDS new/embed.cmake ${templates}
  COMMENT "Embedding the templates of `tenon new`"
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cpp bench/*.cpp new/*.cpp ops/*.cpp run/*.cpp)
add_executable(tenon ${sources} ${embedded})
tenon_unite(tenon)
target_include_directories(tenon PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon PRIVATE tenon_conformance CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(tenon PRIVATE TENON_VERSION="${PROJECT_VERSION}")
# Optimising a command line's parser costs more time than it saves.
target_compile_options(tenon PRIVATE -O0)
# The oracle, and the host fallback.
add_dependencies(tenon tenon_reference tenon_cpu)

if(TENON_BUILD_TESTS)
  tenon_add_test(cli_test SOURCES tests/cli_test.cpp tests/run_test.cpp)
  target_include_directories(cli_test PRIVATE ${PROJECT_SOURCE_DIR}/conformance/tests)
  add_dependencies(cli_test tenon tenon_faulty tenon_minimal test_plugins)
endif()

if(TENON_BUILD_TESTS AND TENON_BUILD_PYTHON)
  # The tests build these as a vendor does. This target only gives the linters their flags.
  list(FILTER templates INCLUDE REGEX "\\.c(pp)?$")
  add_library(templates OBJECT EXCLUDE_FROM_ALL ${templates})
  target_link_libraries(templates PRIVATE Tenon::sdk)
  target_compile_definitions(templates PRIVATE PLUGIN_VERSION="0")
  target_compile_options(templates PRIVATE -Wno-unused-parameter)

  find_package(Python REQUIRED COMPONENTS Interpreter)
  foreach(name new describe bench mistakes library_paths)
    add_test(NAME ${name}_test COMMAND Python::Interpreter -B -m pytest -q
                                       ${CMAKE_CURRENT_SOURCE_DIR}/tests/test_${name}.py)
    set_property(TEST ${name}_test PROPERTY ENVIRONMENT TENON_BINARY_DIR=${PROJECT_BINARY_DIR})
  endforeach()
  get_target_property(dlpack_dir dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
  set_property(TEST mistakes_test APPEND PROPERTY ENVIRONMENT TENON_DLPACK_DIR=${dlpack_dir})
endif()
