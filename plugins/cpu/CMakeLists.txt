find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dnnl 3.7 REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(hwy 1.2 REQUIRED)
find_package(sleef REQUIRED)

set(prelude ${CMAKE_CURRENT_BINARY_DIR}/prelude.cpp)
add_custom_command(
  OUTPUT ${prelude}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/compile/prelude -DOUTPUT=${prelude}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/compile/embed.cmake
  DEPENDS compile/embed.cmake compile/prelude/functions.inc compile/prelude/lanes.inc
          compile/prelude/narrow.inc compile/prelude/wide.inc)

# The slowest to compile come first.
tenon_add_plugin(cpu
  SOURCES
    lines/reduce.cpp
    elementwise/arithmetic.cpp
    elementwise/logic.cpp
    elementwise/copy.cpp
    elementwise/math.cpp
    elementwise/activations.cpp
    norms/batch_norm.cpp
    attention/backward.cpp
    attention/decoding.cpp
    attention/forward.cpp
    base/call.cpp
    base/isa.cpp
    base/loop_nest.cpp
    base/memory.cpp
    base/threads.cpp
    base/view.cpp
    compile/cache.cpp
    compile/expressions.cpp
    compile/extension.cpp
    compile/files.cpp
    compile/library.cpp
    compile/nest.cpp
    compile/routines.cpp
    compile/source.cpp
    compile/toolchain.cpp
    compile/write_loops.cpp
    compile/write_reductions.cpp
    compile/write_steps.cpp
    elementwise/division.cpp
    elementwise/elementwise.cpp
    elementwise/generators.cpp
    elementwise/optimizers.cpp
    factorisations/lapack.cpp
    factorisations/qr.cpp
    factorisations/spectra.cpp
    factorisations/systems.cpp
    lines/argmax.cpp
    lines/fft.cpp
    lines/indexing.cpp
    lines/lines.cpp
    lines/reduction.cpp
    lines/running_sum.cpp
    lines/scan.cpp
    lines/softmax.cpp
    lines/sort.cpp
    norms/cross_entropy.cpp
    norms/row_norms.cpp
    plugin.cpp
    products/convolution.cpp
    products/convolution_by_columns.cpp
    products/gemm.cpp
    products/int8_matmul.cpp
    products/matmul.cpp
    products/onednn.cpp
    products/small_matmul.cpp
    products/sparse_matmul.cpp
    products/thin_matmul.cpp
    products/tile_product.cpp
    simd/tile.cpp
    windows/groups.cpp
    windows/pooling.cpp
    ${prelude}
  LIBRARIES DNNL::dnnl hwy::hwy hwy::hwy_contrib sleef::sleef OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

# By its soname: conda-forge's liblapack is MKL once PyTorch is installed.
find_library(TENON_OPENBLAS NAMES libopenblas.so.0 REQUIRED)
add_library(tenon-lapack MODULE factorisations/lapack_link.cpp)
target_link_options(tenon-lapack PRIVATE LINKER:--no-as-needed)
target_link_libraries(tenon-lapack PRIVATE ${TENON_OPENBLAS})
install(TARGETS tenon-lapack LIBRARY DESTINATION lib)
add_dependencies(tenon_cpu tenon-lapack)

target_link_libraries(tenon_cpu PRIVATE Eigen3::Eigen)
# Otherwise GCC checks every complex product for NaN.
set_property(SOURCE lines/fft.cpp PROPERTY COMPILE_OPTIONS
             $<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>)
target_include_directories(tenon_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tenon_cpu PRIVATE
  TENON_CPU_VERSION="${PROJECT_VERSION}"
  "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3)")
target_compile_options(tenon_cpu PRIVATE
  # The loops are vectorised by hand; -O3 would only clone them.
  $<$<CONFIG:Release>:-O2>
  # Elements are moved as unsigned integers of their size.
  -fno-strict-aliasing
  # None of these changes a result: nothing here reads errno or the floating-point flags.
  -ffp-contract=off -fno-math-errno -fno-trapping-math)

tenon_add_test(cpu_test
  SOURCES tests/accuracy_test.cpp tests/compiler_test.cpp tests/fused_loops_test.cpp
          tests/int8_matmul_test.cpp tests/onednn_test.cpp tests/process_test.cpp
  LIBRARIES Tenon::sdk OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
if(TARGET cpu_test)
  add_dependencies(cpu_test tenon_cpu)
  target_compile_definitions(cpu_test PRIVATE TENON_CPU_PLUGIN="$<TARGET_FILE:tenon_cpu>")
  foreach(isa baseline avx2)
    add_test(NAME cpu_test_${isa} COMMAND cpu_test --gtest_brief=1 --gtest_filter=-CpuCompiler.*)
    set_tests_properties(cpu_test_${isa} PROPERTIES ENVIRONMENT TENON_CPU_ISA=${isa})
  endforeach()
  # The processors that have AVX-512 and no VNNI, and the other way round.
  foreach(limit AVX512_CORE AVX2_VNNI)
    add_test(NAME cpu_test_int8_${limit} COMMAND cpu_test --gtest_brief=1 --gtest_filter=Int8*)
    set_tests_properties(cpu_test_int8_${limit} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${limit})
  endforeach()
endif()

tenon_add_test(cpu_large_test
  SOURCES tests/large_outputs_test.cpp tests/large_pooling_test.cpp tests/large_products_test.cpp
  LIBRARIES Tenon::core)

if(TENON_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(tenon_cpu PRIVATE
    # GCC puts 64-byte vectors at misaligned addresses in the frames that ASan moves off the stack.
    --param=asan-use-after-return=0
    # The same checks, as calls. Inline, they make up a third of the time to compile a kernel.
    --param=asan-instrumentation-with-call-threshold=0)
endif()
