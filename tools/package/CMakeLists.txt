add_library(newer_symbols SHARED newer_symbols.cpp)
target_link_libraries(newer_symbols PRIVATE Tenon::sdk)
set_target_properties(newer_symbols PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} VISIBILITY_INLINES_HIDDEN ON)
