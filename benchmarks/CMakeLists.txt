find_package(CLI11 REQUIRED)
find_package(dnnl REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
include(${PROJECT_SOURCE_DIR}/cmake/TenonLibtorch.cmake)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(bench_harness STATIC harness/program.cpp harness/results.cpp harness/timing.cpp)
target_include_directories(bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_harness PUBLIC Tenon::core fmt::fmt PRIVATE CLI11::CLI11)
add_dependencies(bench_harness shipped_plugins)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(harness/program.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(first_op overhead/first_op.cpp)
target_link_libraries(first_op PRIVATE Tenon::core)

add_executable(bench_overhead
  overhead/floors.cpp overhead/libtorch_side.cpp overhead/main.cpp overhead/tenon_side.cpp)
add_dependencies(bench_overhead first_op)
target_include_directories(bench_overhead PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu)
target_compile_definitions(bench_overhead PRIVATE
  TENON_CPU_PLUGIN="$<TARGET_FILE:tenon_cpu>" TENON_FIRST_OP="$<TARGET_FILE:first_op>")
target_link_libraries(bench_overhead PRIVATE bench_harness libtorch Tenon::sdk ${CMAKE_DL_LIBS})

add_executable(bench_onednn onednn/main.cpp onednn/problems.cpp onednn/raw_onednn.cpp)
target_link_libraries(bench_onednn PRIVATE bench_harness DNNL::dnnl OpenMP::OpenMP_CXX)
