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
# Looking for use after return would map a second stack for each of a block's threads.
set(asan_options -g1 -fsanitize=address --param=asan-use-after-return=0 -Wno-maybe-uninitialized)

add_library(emulator STATIC
  device/block.cpp device/fibre.cpp device/grid.cpp device/symbols.cpp
  runtime/devices.cpp runtime/launch.cpp runtime/memory.cpp runtime/queue.cpp runtime/streams.cpp)
target_include_directories(emulator PUBLIC include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(emulator PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(emulator PRIVATE -O1)
set_source_files_properties(device/block.cpp device/fibre.cpp PROPERTIES COMPILE_OPTIONS -O2)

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
add_dependencies(gpu_geometry_test tenon_cpu emulated_cuda)
set_property(TEST gpu_geometry_test PROPERTY ENVIRONMENT TENON_BACKEND=$<TARGET_FILE:emulated_cuda>)
