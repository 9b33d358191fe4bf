# The plugins in tests/plugins reuse these objects. No shipped plugin may: the oracle must not share
# a mistake with what it judges.
add_library(reference_kernels OBJECT
  along_dim.cpp attention.cpp elementwise.cpp generators.cpp host_memory.cpp kernels.cpp matmul.cpp
  fft.cpp norms.cpp optimizers.cpp softmax.cpp sparse_matmul.cpp windows.cpp
  elimination.cpp rotations.cpp)
target_link_libraries(reference_kernels PUBLIC Tenon::sdk)
target_include_directories(reference_kernels INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(reference_kernels PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

tenon_add_plugin(reference SOURCES plugin.cpp LIBRARIES reference_kernels)
target_compile_definitions(tenon_reference PRIVATE TENON_REFERENCE_VERSION="${PROJECT_VERSION}")

if(TENON_BUILD_TESTS)
  tenon_add_test(reference_test SOURCES reference_test.cpp LIBRARIES Tenon::sdk ${CMAKE_DL_LIBS})
  target_include_directories(reference_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/support)
  add_dependencies(reference_test tenon_reference)
endif()
