cmake_minimum_required(VERSION 3.25)
project(Outside LANGUAGES C CXX)

find_package(Tenon 0.1 REQUIRED)

add_library(tenon_minimal MODULE ../../../samples/minimal_plugin/minimal.c)
target_link_libraries(tenon_minimal PRIVATE Tenon::sdk)

add_executable(program program.cpp)
target_link_libraries(program PRIVATE Tenon::core)
