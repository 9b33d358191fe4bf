# The CUDA and HIP plugins, compiled by the host's compiler over stand-ins for the vendors' headers.
# emulated_VENDOR is emulated/libtenon_VENDOR.so, and emulated_VENDOR_asan is the same in
# emulated/asan/. They have their own sanitizers, so a sanitized build leaves them out.
if(NOT TENON_BUILD_TESTS OR TENON_SANITIZE)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tenon_skip_targets("the GPU emulator needs GCC on x86-64"
                     emulated_cuda emulated_hip emulated_cuda_asan emulated_hip_asan)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/plugins/gpu/sources.cmake)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Looking for use after return would map a second stack for each of a block's threads, and
# checks that are calls compile much faster than inline ones.
set(asan_options -g1 -fsanitize=address -fno-sanitize-address-use-after-scope
    --param=asan-use-after-return=0 --param=asan-instrumentation-with-call-threshold=0
    -Wno-maybe-uninitialized)

add_library(emulator STATIC
  device/block.cpp device/fibre.cpp device/grid.cpp device/symbols.cpp
  runtime/devices.cpp runtime/launch.cpp runtime/memory.cpp runtime/queue.cpp runtime/streams.cpp
  runtime/compiler.cpp runtime/modules.cpp)
target_include_directories(emulator PUBLIC include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(emulator PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(emulator PRIVATE -O1)
set_source_files_properties(device/block.cpp device/fibre.cpp PROPERTIES COMPILE_OPTIONS -O2)

set_source_files_properties(runtime/compiler.cpp PROPERTIES COMPILE_DEFINITIONS
  "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";INCLUDE_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/include\"")
# The libraries that this file loads are the emulator's.
set_source_files_properties(${gpu_include_dir}/fused/runtime_compiler.cpp PROPERTIES
  COMPILE_DEFINITIONS "dlopen=emulator_dlopen;dlsym=emulator_dlsym;dlerror=emulator_dlerror")

foreach(part cuda hip entry)
  add_library(emulator_${part} OBJECT ${part}.cpp)
  target_link_libraries(emulator_${part} PUBLIC emulator Tenon::sdk)
  target_compile_options(emulator_${part} PRIVATE -O1)
endforeach()

# add_emulated_code(TARGET VENDOR [ASAN] SOURCES ...) compiles a plugin's source, as an object library.
function(add_emulated_code target vendor)
  cmake_parse_arguments(PARSE_ARGV 2 arg "ASAN" "" "SOURCES")
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${arg_SOURCES})
  set_source_files_properties(${arg_SOURCES} PROPERTIES LANGUAGE CXX)
  target_include_directories(${target} PRIVATE include ${gpu_include_dir})
  target_link_libraries(${target} PRIVATE Tenon::sdk)
  target_compile_definitions(${target} PRIVATE
    tenon_plugin_init=real_plugin_init TENON_GPU_VERSION="${PROJECT_VERSION}, emulated"
    $<$<STREQUAL:${vendor},hip>:TENON_GPU_HIP>)
  # The emulator has its own handler for misaligned accesses.
  target_compile_options(${target} PRIVATE
    -O1 -fno-strict-aliasing -fsanitize=alignment -Wno-unknown-pragmas)
  if(arg_ASAN)
    target_compile_options(${target} PRIVATE ${asan_options})
    target_link_options(${target} INTERFACE -fsanitize=address)
  endif()
endfunction()

# add_emulated_plugin(TARGET VENDOR FOLDER OBJECT...) links emulated/FOLDER/libtenon_VENDOR.so.
function(add_emulated_plugin target vendor folder)
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${target} PRIVATE emulator_${vendor} emulator_entry)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME tenon_${vendor} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated/${folder})
  target_link_options(${target} PRIVATE
    LINKER:--no-undefined LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/plugin_exports.map)
endfunction()

foreach(vendor cuda hip)
  add_emulated_code(${vendor}_code ${vendor} SOURCES ${gpu_sources})
  add_emulated_plugin(emulated_${vendor} ${vendor} . $<TARGET_OBJECTS:${vendor}_code>)
  add_emulated_code(${vendor}_code_asan ${vendor} ASAN SOURCES ${gpu_sources})
  add_emulated_plugin(emulated_${vendor}_asan ${vendor} asan)
  target_link_libraries(emulated_${vendor}_asan PRIVATE ${vendor}_code_asan)
endforeach()

tenon_add_test(emulator_hip_test SOURCES tests/hip_test.cpp LIBRARIES emulator_hip)
tenon_add_test(emulator_cuda_test SOURCES tests/runtime_test.cpp tests/threads_test.cpp
               LIBRARIES emulator_cuda)
target_compile_options(emulator_cuda_test PRIVATE -fsanitize=alignment ${asan_options})
target_link_options(emulator_cuda_test PRIVATE -fsanitize=address)
add_test(NAME emulator_reversed_test
         COMMAND emulator_cuda_test --gtest_brief=1 --gtest_filter=Threads.*)
set_property(TEST emulator_reversed_test PROPERTY ENVIRONMENT TENON_EMULATOR_ORDER=reversed)

tenon_add_test(gpu_geometry_test SOURCES ${gpu_include_dir}/geometry_test.cpp LIBRARIES Tenon::core)
add_dependencies(gpu_geometry_test tenon_cpu emulated_hip)
set_property(TEST gpu_geometry_test PROPERTY ENVIRONMENT TENON_BACKEND=$<TARGET_FILE:emulated_hip>)

# add_mutant(NAME VENDOR [ASAN] OLD text NEW text) is the plugin with one change to copy.cu.
function(add_mutant name vendor)
  cmake_parse_arguments(PARSE_ARGV 2 arg "ASAN" "OLD;NEW" "")
  set(source ${gpu_include_dir}/elementwise/copy.cu)
  add_custom_command(OUTPUT ${name}.cu DEPENDS ${source} tests/mutate.cmake VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DOUTPUT=${name}.cu -DOLD=${arg_OLD} -DNEW=${arg_NEW}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/tests/mutate.cmake)
  set(original ${vendor}_code)
  if(arg_ASAN)
    set(original ${vendor}_code_asan)
    set(flavour ASAN)
  endif()
  add_emulated_code(${name}_code ${vendor} ${flavour} SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
  add_emulated_plugin(${name} ${vendor} ${name}
                      "$<FILTER:$<TARGET_OBJECTS:${original}>,EXCLUDE,/copy[.]cu>")
  target_link_libraries(${name} PRIVATE ${name}_code)
  add_dependencies(emulated_conformance_test ${name})
endfunction()

# Two of the four builds are enough for the tests, as the vendors share their kernels.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                OUTPUT_VARIABLE libasan OUTPUT_STRIP_TRAILING_WHITESPACE)
tenon_add_test(emulated_conformance_test SOURCES tests/conformance_test.cpp)
target_include_directories(emulated_conformance_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(emulated_conformance_test PRIVATE LIBASAN="${libasan}")
add_dependencies(emulated_conformance_test
                 tenon tenon_cpu tenon_reference emulated_cuda_asan emulated_hip)
add_mutant(no_barrier hip OLD "__syncthreads()" NEW "void()")
add_mutant(unchecked_read cuda ASAN OLD "column < columns && along < rows" NEW "column < columns")
