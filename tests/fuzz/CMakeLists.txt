# One program, built twice: plain for the seeded tests, and with coverage for `./dev fuzz`.
if(NOT TENON_BUILD_TESTS)
  return()
endif()

find_package(nlohmann_json 3 REQUIRED)

function(add_fuzzer name)
  add_executable(${name} ${ARGN} $<TARGET_OBJECTS:fuzz_driver>)
  target_link_libraries(${name} PRIVATE tenon_conformance nlohmann_json::nlohmann_json)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(${name} shipped_plugins)
endfunction()

add_library(fuzz_driver OBJECT coverage.cpp main.cpp mutator.cpp targets.cpp)
tenon_unite(fuzz_driver)
target_link_libraries(fuzz_driver PRIVATE tenon_conformance)
target_compile_definitions(fuzz_driver PRIVATE TENON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(fuzz_driver PRIVATE -O1)

add_fuzzer(fuzz_seeded)
add_test(NAME fuzz_seeded COMMAND fuzz_seeded --runs 1500 --output ${CMAKE_CURRENT_BINARY_DIR})

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR TENON_SANITIZE)
  return()
endif()

# The parsers are compiled again into the program, where they hide the libraries' own copies. That
# is far quicker than a whole instrumented tree.
set(parsers
  core/io/checkpoint.cpp core/io/header.cpp core/io/safetensors.cpp
  core/program/blueprint.cpp core/program/checks.cpp core/program/description.cpp
  core/program/file.cpp core/program/instantiate.cpp core/program/written_memory.cpp
  core/runtime/backend_lists.cpp core/runtime/discovery.cpp core/runtime/plugin_options.cpp
  core/dispatch/vendor_signature.cpp
  conformance/reports/assessment.cpp conformance/reports/causes.cpp conformance/reports/files.cpp
  conformance/reports/html.cpp conformance/reports/html_grid.cpp conformance/reports/json_reader.cpp
  conformance/reports/junit.cpp conformance/reports/waivers.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
add_fuzzer(fuzz_guided EXCLUDE_FROM_ALL ${parsers})
tenon_unite(fuzz_guided)
set_target_properties(fuzz_guided PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(fuzz_guided PRIVATE -Og -g1 -w -fsanitize-coverage=trace-pc
                       -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz_guided PRIVATE -fsanitize=address,undefined LINKER:-z,muldefs)

# The parsers call more of core than libtenon exports, so a copy that exports all takes its place.
add_library(tenon_unrestricted SHARED EXCLUDE_FROM_ALL)
get_target_property(parts tenon_core LINK_LIBRARIES)
target_link_libraries(tenon_unrestricted PRIVATE ${parts})
target_link_options(tenon_unrestricted PRIVATE LINKER:-Bsymbolic-functions)
target_link_libraries(fuzz_guided PRIVATE tenon_unrestricted)
target_link_options(fuzz_guided PRIVATE LINKER:--as-needed)
