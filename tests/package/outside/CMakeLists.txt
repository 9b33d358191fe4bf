cmake_minimum_required(VERSION 3.25)
project(Outside LANGUAGES C CXX)

find_package(Tenon 1.0 REQUIRED)

tenon_add_plugin(minimal SOURCES "${MINIMAL_PLUGIN}")

add_executable(program program.cpp)
target_link_libraries(program PRIVATE Tenon::core)
