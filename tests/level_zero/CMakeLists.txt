# The Level Zero plugin, as it ships, on a test driver that runs its kernels on PoCL.
# emulated_level_zero makes all of that, and emulated/on_pocl runs a command there.
if(NOT TENON_BUILD_TESTS OR TENON_SANITIZE)
  return()
endif()

set(TENON_POCL_PREFIX "" CACHE PATH "Where tools/environment-pocl.yml is installed")
get_property(skipped TARGET tenon_level_zero PROPERTY SKIPPED)
if(NOT skipped AND NOT EXISTS "${TENON_POCL_PREFIX}/lib/libpocl.so")
  set(skipped "it needs PoCL, which ./dev test and ./dev emulate install")
endif()

tenon_add_test(level_zero_test SOURCES plugin_test.cpp)
target_include_directories(level_zero_test PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(level_zero_test PRIVATE
  SKIPPED="${skipped}" SPIRV_VAL="${TENON_POCL_PREFIX}/bin/spirv-val")
if(skipped)
  tenon_skip_targets("${skipped}" emulated_level_zero)
  return()
endif()

# A loader refuses a driver that lacks any getter of its headers.
set(getters "")
foreach(header ze_ddi.h zes_ddi.h zet_ddi.h)
  file(STRINGS ${TENON_LEVEL_ZERO_HEADERS}/${header} lines REGEX "^ze[st]?Get.*ProcAddrTable\\($")
  foreach(line IN LISTS lines)
    string(APPEND getters "__attribute__((weak)) int ${line}void) { return 0; }\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT getters.c CONTENT "${getters}")

add_library(level_zero_driver_code OBJECT
  driver/commands.cpp driver/devices.cpp driver/entry.cpp driver/kernels.cpp driver/memory.cpp
  driver/pocl.cpp driver/signature.cpp)
target_include_directories(level_zero_driver_code SYSTEM
  PUBLIC ${TENON_LEVEL_ZERO_HEADERS} PRIVATE ${TENON_POCL_PREFIX}/include)
target_link_libraries(level_zero_driver_code PUBLIC ${TENON_POCL_PREFIX}/lib/libOpenCL.so)
target_compile_options(level_zero_driver_code PRIVATE -O1 -fvisibility=hidden)
tenon_add_test(level_zero_driver_test SOURCES driver_test.cpp LIBRARIES level_zero_driver_code)

add_library(level_zero_driver MODULE ${CMAKE_CURRENT_BINARY_DIR}/getters.c)
target_link_libraries(level_zero_driver PRIVATE level_zero_driver_code)
# The loader unloads its drivers as the process ends, which LLVM does not survive.
target_link_options(level_zero_driver PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(level_zero_driver PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulated)

file(READ on_pocl.in script)
string(CONFIGURE "${script}" script @ONLY)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/emulated/on_pocl CONTENT "${script}"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS on_pocl.in)

add_custom_target(emulated_level_zero)
add_dependencies(emulated_level_zero tenon_level_zero level_zero_driver)

# add_mutant(NAME KERNEL COMPUTE OLD NEW) is NAME.spv: that module, with one change to its source.
function(add_mutant name kernel compute old new)
  set(source ${PROJECT_SOURCE_DIR}/plugins/level_zero/kernels/${kernel}.cl)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(script ${PROJECT_SOURCE_DIR}/tests/emulator/tests/mutate.cmake)
  add_custom_command(OUTPUT ${output}.cl DEPENDS ${source} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DOUTPUT=${output}.cl -DOLD=${old} -DNEW=${new}
            -P ${script})
  level_zero_compile(${output}.spv ${output}.cl ${compute})
  target_sources(level_zero_test PRIVATE ${output}.spv)
endfunction()

add_mutant(no_barrier reduce float "barrier(CLK_LOCAL_MEM_FENCE)" "(void)0")
add_mutant(unchecked_store tiled_product float "row < arguments.m && column" "column")
add_mutant(unchecked_index gather bits " || position >= arguments.size" " ")

add_executable(level_zero_training training.cpp)
target_link_libraries(level_zero_training PRIVATE Tenon::core)
target_compile_options(level_zero_training PRIVATE -O0)
set_property(TARGET level_zero_training
             PROPERTY RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(level_zero_test
                 tenon tenon_cpu tenon_reference emulated_level_zero level_zero_training)
