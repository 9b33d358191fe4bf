find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# The subsystems, lowest first. Each includes only those before it.
set(subsystems runtime tensor dispatch numerics validation ops complex quantized autograd amp optim
    nn transforms io sparse lowrank loops schedule graph fusion compile program distributed
    rpc observe)
foreach(subsystem IN LISTS subsystems)
  file(GLOB ${subsystem}_sources CONFIGURE_DEPENDS ${subsystem}/*.cpp)
  list(FILTER ${subsystem}_sources EXCLUDE REGEX "_test\\.cpp$")
endforeach()

# The generator leaves unchanged files alone, so the stamp is what marks it as done.
file(GLOB generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/codegen/*.py)
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/api.stamp)
set(forms ${PROJECT_BINARY_DIR}/generated/ops/forms.cpp)
add_custom_command(
  OUTPUT ${stamp}
  BYPRODUCTS ${forms}
             ${PROJECT_BINARY_DIR}/generated/ops/internal_functions.hpp
             ${PROJECT_BINARY_DIR}/include/tenon/functions.hpp
             ${PROJECT_BINARY_DIR}/include/tenon/tensor_methods.inc
  COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/codegen/generate_api.py
          ${PROJECT_BINARY_DIR} ${ops_sources} ${sparse_sources}
  COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
  DEPENDS ${generator} ${ops_sources} ${sparse_sources}
  COMMENT "Generating the C++ API"
  VERBATIM)
add_custom_target(tenon_api DEPENDS ${stamp})
add_dependencies(generated_sources tenon_api)

configure_file(version.hpp.in ${PROJECT_BINARY_DIR}/include/tenon/version.hpp @ONLY)

add_library(tenon_core SHARED)
add_library(Tenon::core ALIAS tenon_core)
# Releases keep a program's source working, not its binary, so each has a soname of its own.
set_target_properties(tenon_core PROPERTIES
  OUTPUT_NAME tenon EXPORT_NAME core SOVERSION ${PROJECT_VERSION})
target_compile_features(tenon_core PUBLIC cxx_std_20)
set(public_includes ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
target_include_directories(tenon_core PUBLIC "$<BUILD_INTERFACE:${public_includes}>")
target_link_libraries(tenon_core PUBLIC Tenon::sdk)
# Calls within the library are direct, and it stays loaded, as its exit handlers must.
target_link_options(tenon_core PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

list(APPEND ops_sources ${forms})
foreach(subsystem IN LISTS subsystems)
  if(NOT ${subsystem}_sources)
    continue()
  endif()
  set(part core_${subsystem})
  add_library(${part} OBJECT ${${subsystem}_sources})
  tenon_unite(${part})
  add_dependencies(${part} tenon_api)
  set_target_properties(${part} PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${part} PRIVATE
    ${public_includes} ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(${part} PRIVATE
    Tenon::sdk fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${part} PRIVATE -fno-semantic-interposition $<$<CONFIG:Release>:-O2>)
  if(TENON_SANITIZE AND subsystem MATCHES "^(ops|complex|quantized|optim|nn|transforms|io|sparse|lowrank|loops|schedule|graph|fusion|compile|program|distributed|rpc)$")
    # These only call other ops, and optimising them with instrumentation takes minutes.
    target_compile_options(${part} PRIVATE -O0)
  endif()
  target_link_libraries(tenon_core PRIVATE ${part})
  list(APPEND objects $<TARGET_OBJECTS:${part}>)
endforeach()

# Other builds than Release export all of our symbols: sanitizers and unoptimised code refer to more.
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set(export_generator ${PROJECT_SOURCE_DIR}/tools/codegen/generate_exports.py)
set(private_exports ${CMAKE_CURRENT_SOURCE_DIR}/private_exports.txt)
add_custom_command(OUTPUT ${exports}
  COMMAND Python3::Interpreter -B ${export_generator} --output ${exports} --nm ${CMAKE_NM}
          --version ${PROJECT_VERSION} $<$<CONFIG:Release>:--private=${private_exports}>
          --includes ${public_includes} --objects ${objects}
  DEPENDS ${export_generator} ${private_exports} ${objects}
  COMMAND_EXPAND_LISTS VERBATIM)
target_sources(tenon_core PRIVATE ${exports})
target_link_options(tenon_core PRIVATE LINKER:--version-script=${exports})
set_property(TARGET tenon_core PROPERTY LINK_DEPENDS ${exports})

# For code in this repository that needs more than the public API.
add_library(tenon_internal INTERFACE)
target_include_directories(tenon_internal
  INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(tenon_internal INTERFACE Tenon::core fmt::fmt)

if(NOT TENON_BUILD_TESTS)
  return()
endif()

foreach(subsystem IN LISTS subsystems)
  file(GLOB tests CONFIGURE_DEPENDS ${subsystem}/*_test.cpp)
  if(NOT tests)
    continue()
  endif()
  tenon_add_test(${subsystem}_test SOURCES ${tests} LIBRARIES tenon_internal test_counters)
  add_dependencies(${subsystem}_test shipped_plugins test_plugins)
endforeach()

foreach(subsystem ops complex quantized autograd amp optim nn transforms io sparse)
  tenon_repeat_on_sim(${subsystem}_test)
endforeach()
