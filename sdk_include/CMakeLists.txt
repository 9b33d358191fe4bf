# Tenon::sdk and tenon_add_plugin. A project that wants no more than these can fetch this folder
# alone, with SOURCE_SUBDIR sdk_include.
cmake_minimum_required(VERSION 3.25)

if(NOT TARGET dlpack::dlpack)
  find_package(dlpack QUIET)
endif()
if(NOT TARGET dlpack::dlpack)
  include(FetchContent)
  # Only its header is wanted, and the folder of that has no CMakeLists.txt.
  FetchContent_Declare(dlpack GIT_REPOSITORY https://github.com/dmlc/dlpack.git GIT_TAG v1.3
                       GIT_SHALLOW ON SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(dlpack)
endif()
if(NOT TARGET dlpack::dlpack)
  add_library(dlpack::dlpack INTERFACE IMPORTED GLOBAL)
  target_include_directories(dlpack::dlpack INTERFACE "${dlpack_SOURCE_DIR}/include")
endif()

add_library(tenon_sdk INTERFACE)
add_library(Tenon::sdk ALIAS tenon_sdk)
set_target_properties(tenon_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(tenon_sdk INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
# An installation has DLPack's header among its own.
target_link_libraries(tenon_sdk INTERFACE $<BUILD_INTERFACE:dlpack::dlpack>)

include(../cmake/TenonPlugin.cmake)
