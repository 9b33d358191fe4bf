# What stands in for the silicon of `sim` and `npu`. A real backend has no use for it.
add_library(simulation OBJECT elementwise.cpp lines.cpp matmul.cpp registers.cpp)
target_link_libraries(simulation PUBLIC Tenon::sdk)
target_include_directories(simulation INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
# Elements are moved as integers of their size. Nothing here reads errno.
target_compile_options(simulation PUBLIC -fno-strict-aliasing -fno-math-errno -ffp-contract=off)
set_target_properties(simulation PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
