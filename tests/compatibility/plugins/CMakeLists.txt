# The plugins of 1.0, each built in several ways into compatibility/WAY/libtenon_NAME.so:
#   gcc, clang   against the frozen headers alone, as a binary that was shipped then
#   rebuilt      against today's headers
#   later        the first of them, inside the larger tables of a later version
set(frozen ${CMAKE_CURRENT_SOURCE_DIR}/1.0)
set(built ${PROJECT_BINARY_DIR}/compatibility)
file(GLOB_RECURSE frozen_files ${frozen}/*)
file(GLOB plain_sources ${frozen}/c/*.c)
set(queued_sources ${frozen}/cpp/plugin.cpp)
add_custom_target(compatibility_plugins ALL)

function(add_way way name)
  add_library(${way}_${name} MODULE ${ARGN})
  target_compile_options(${way}_${name} PRIVATE -O0 -Wno-unused-parameter)
  set_target_properties(${way}_${name} PROPERTIES
    OUTPUT_NAME tenon_${name} LIBRARY_OUTPUT_DIRECTORY ${built}/${way})
  add_dependencies(compatibility_plugins ${way}_${name})
endfunction()

function(add_clang_way name compiler standard)
  set(library ${built}/clang/libtenon_${name}.so)
  add_custom_command(OUTPUT ${library} DEPENDS ${frozen_files} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${built}/clang
    COMMAND ${compiler} -std=${standard} -shared -fPIC -pthread -fvisibility=hidden
            -I ${frozen}/include -idirafter ${dlpack_include} ${${name}_sources} -o ${library})
  add_custom_target(clang_${name} DEPENDS ${library})
  add_dependencies(compatibility_plugins clang_${name})
endfunction()

foreach(name plain queued)
  add_way(gcc ${name} ${${name}_sources})
  target_include_directories(gcc_${name} PRIVATE ${frozen}/include)
  target_link_libraries(gcc_${name} PRIVATE dlpack::dlpack Threads::Threads)
  # A later compiler may warn of more, and these sources cannot follow.
  target_compile_options(gcc_${name} PRIVATE -Wno-error)

  add_way(rebuilt ${name} ${${name}_sources})
  target_link_libraries(rebuilt_${name} PRIVATE Tenon::sdk Threads::Threads)
  target_compile_options(rebuilt_${name} PRIVATE -Wno-error)

  add_way(later ${name} later.c)
  target_link_libraries(later_${name} PRIVATE Tenon::sdk ${CMAKE_DL_LIBS})
  target_compile_definitions(later_${name} PRIVATE BASE_PLUGIN="$<TARGET_FILE:gcc_${name}>")
endforeach()

set(ways "gcc rebuilt later")
if(TENON_CLANG AND TENON_CLANGXX)
  add_clang_way(plain ${TENON_CLANG} c99)
  add_clang_way(queued ${TENON_CLANGXX} c++20)
  string(APPEND ways " clang")
else()
  tenon_skip_targets("clang was not found" clang_plain clang_queued)
endif()

add_test(NAME compatibility_plugins_test COMMAND Python::Interpreter -B -m pytest -q .
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_property(TEST compatibility_plugins_test PROPERTY ENVIRONMENT "WAYS=${ways}"
             PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/distributed)
