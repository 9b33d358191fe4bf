# The library behind `import tenon.torch`. Its name holds the version of PyTorch that it is for.

if(NOT TENON_BUILD_PYTHON)
  message(FATAL_ERROR "TENON_BUILD_BRIDGE needs TENON_BUILD_PYTHON")
endif()
find_package(fmt REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/TenonLibtorch.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp device/*.cpp formulas/*.cpp mapping/*.cpp)
file(GLOB table CONFIGURE_DEPENDS table/*.cpp)
add_library(tenon_bridge MODULE ${sources} ${table})
tenon_unite(tenon_bridge)
# The table is rebuilt the most often, and needs none of PyTorch's headers.
set_source_files_properties(${table} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_dependencies(tenon_bridge tenon_api tenon_python)
target_include_directories(tenon_bridge PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_bridge PRIVATE tenon_internal libtorch)
# PyTorch's checks hold their file's name.
target_compile_options(tenon_bridge PRIVATE $<$<CONFIG:Release>:-O2>
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=${ATEN_INCLUDE_DIR}/=)
target_link_options(tenon_bridge PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(tenon_bridge PROPERTIES
  PREFIX "" OUTPUT_NAME _bridge_${LIBTORCH_VERSION}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tenon)

if(NOT TENON_BUILD_TESTS)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
# A process has one backend. The pytest plugin is the one that accounts for skips.
function(add_bridge_test name backend delay)
  add_test(NAME bridge_${name}
           COMMAND Python::Interpreter -B -m pytest -q -p python.tests.conftest ${ARGN}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(bridge_${name} PROPERTIES COST 200 ENVIRONMENT
    "TENON_BACKEND=${backend};TENON_OPTIONS=sim.delay=${delay};TENON_FALLBACK=error;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endfunction()

set(everywhere bridge/tests/test_device.py bridge/tests/test_ops.py bridge/tests/test_training.py)
set(at_length bridge/tests/test_opinfo.py bridge/tests/test_transformers.py)
add_bridge_test(on_cpu cpu 0 ${everywhere} ${at_length} bridge/tests/test_processes.py
  bridge/tests/test_compile.py)
add_bridge_test(on_sim sim 0 ${at_length})
add_bridge_test(on_delayed_sim sim 1 ${everywhere})
add_bridge_test(on_npu npu 0 ${everywhere} bridge/tests/test_compile.py
  bridge/tests/test_transformers.py::test_gpt2_generates_the_same)
