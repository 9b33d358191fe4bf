# The package `tenon`. In the build tree it is python/tenon: the extension and the generated files,
# beside links to the sources.

cmake_minimum_required(VERSION 3.26)  # the first that knows Python's stable ABI

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.9 CONFIG REQUIRED)
find_package(fmt REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/tenon)
file(MAKE_DIRECTORY ${package})
file(GLOB old_entries ${package}/*)
foreach(entry IN LISTS old_entries)
  # An extension for one version of Python would be imported in place of this build's.
  if((IS_SYMLINK ${entry} AND NOT EXISTS ${entry}) OR entry MATCHES "/_C\\.cpython[^/]*$")
    file(REMOVE ${entry})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenon tenon/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenon/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_tenon_site.py ${package}/../_tenon_site.py SYMBOLIC)

file(GLOB generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/codegen/*.py)
file(GLOB declarations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/ops/*.cpp
     ${PROJECT_SOURCE_DIR}/core/sparse/*.cpp bindings/*.pyi)
list(FILTER declarations EXCLUDE REGEX "_test\\.cpp$")
set(stamp ${CMAKE_CURRENT_BINARY_DIR}/api.stamp)
set(tables ${PROJECT_BINARY_DIR}/generated/python/tables.cpp)
set(generated_modules ${package}/_C.pyi ${package}/_functions.py)
add_custom_command(
  OUTPUT ${stamp}
  BYPRODUCTS ${tables} ${generated_modules}
  COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/codegen/generate_python.py
          ${PROJECT_BINARY_DIR} ${declarations}
  COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
  DEPENDS ${generator} ${declarations}
  COMMENT "Generating the Python API"
  VERBATIM)
add_custom_target(tenon_python_api DEPENDS ${stamp})
add_dependencies(generated_sources tenon_python_api)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(tenon_python STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${bindings} ${tables})
target_compile_options(nanobind-static-abi3 PRIVATE -w)
add_dependencies(tenon_python tenon_python_api shipped_plugins)
target_include_directories(tenon_python PRIVATE bindings)
target_link_libraries(tenon_python PRIVATE tenon_internal)
target_compile_options(tenon_python PRIVATE $<$<CONFIG:Release>:-O2>)
set_source_files_properties(${tables} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
set_property(SOURCE bindings/module.cpp
             PROPERTY COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
set_target_properties(tenon_python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package})

# A sanitized extension would need a sanitized Python.
if(NOT TENON_BUILD_TESTS OR TENON_SANITIZE)
  return()
endif()

function(add_pytest name)
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tests)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "TENON_OPTIONS=sim.delay=1;PYTHONPATH=${PROJECT_BINARY_DIR}/python;TENON_PLUGIN_PATH=${TENON_TEST_PLUGIN_DIR}")
endfunction()

add_pytest(python_test . --ignore parity)
# Each of these takes long enough to be worth running beside the others.
file(GLOB parity_tests CONFIGURE_DEPENDS tests/parity/test_*.py)
foreach(file IN LISTS parity_tests)
  cmake_path(GET file STEM stem)
  string(REGEX REPLACE "^test_" "" subject ${stem})
  add_pytest(parity_${subject}_test ${file})
  set_property(TEST parity_${subject}_test APPEND PROPERTY ENVIRONMENT TENON_FALLBACK=error)
endforeach()
set_tests_properties(parity_opinfo_test PROPERTIES TIMEOUT 2400 COST 1000)
