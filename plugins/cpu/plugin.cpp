// The default plugin: the host's processor as one synchronous device.
//
//   base/         failures, memory, threads, views and loop nests
//   simd/         vector loads and stores, elementary functions, and moving tiles
//   elementwise/  ops on each element        (iteration: elementwise.hpp)
//   lines/        ops along one dimension    (iteration: lines.hpp and reduction.hpp)
//   norms/        norms and cross-entropy    (sums: sums-inl.hpp)
//   products/     matmul and convolution     (on oneDNN, or on gemm.hpp where it lacks the dtype)
//   factorisations/  linear algebra          (on LAPACK)
//   attention/    attention, by blocks       (on products/tile_product.hpp)
//   windows/      pooling
//   compile/      fused kernels, through the machine's C compiler
#include <tenon/plugin.h>

#include <cstdio>

#include "base/isa.hpp"
#include "base/memory.hpp"
#include "compile/extension.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

TenonStatus count(int32_t* devices) {
  *devices = 1;
  return TENON_OK;
}

TenonStatus describe(int32_t, TenonDeviceInfo* info) try {
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE | TENON_DEVICE_BORROWS_HOST_MEMORY;
  std::snprintf(info->name, sizeof info->name, "%s", processor_description().c_str());
  return TENON_OK;
} catch (...) {
  return status_of_exception();
}

const TenonDeviceTable device_table = {TENON_DEVICE_TABLE_HEADER, .count = count,
                                       .describe = describe};

KernelList list_kernels() {
  KernelList kernels;
  add_copy_kernels(kernels);
  add_generator_kernels(kernels);
  add_arithmetic_kernels(kernels);
  add_logic_kernels(kernels);
  add_math_kernels(kernels);
  add_activation_kernels(kernels);
  add_division_kernels(kernels);
  add_optimizer_kernels(kernels);
  add_reduce_kernels(kernels);
  add_argmax_kernels(kernels);
  add_softmax_kernels(kernels);
  add_scan_kernels(kernels);
  add_fft_kernels(kernels);
  add_indexing_kernels(kernels);
  add_sort_kernels(kernels);
  add_row_norm_kernels(kernels);
  add_batch_norm_kernels(kernels);
  add_cross_entropy_kernels(kernels);
  add_small_matmul_kernels(kernels);  // before the general entries, which take what it declines
  add_matmul_kernels(kernels);
  add_sparse_matmul_kernels(kernels);
  add_int8_matmul_kernels(kernels);
  add_convolution_kernels(kernels);
  add_qr_kernels(kernels);
  add_system_kernels(kernels);
  add_spectrum_kernels(kernels);
  add_decoding_kernels(kernels);  // likewise
  add_attention_kernels(kernels);
  add_attention_backward_kernels(kernels);
  add_pooling_kernels(kernels);
  return kernels;
}

TenonPlugin make_plugin() {
  choose_isa();
  // Never destroyed: the host may call kernels while the process exits (ABI-5).
  static const KernelList& kernels = *new KernelList(list_kernels());
  static const TenonExtension* const extensions[] = {compile_extension(), nullptr};
  return {TENON_PLUGIN_HEADER,
          .kernel_count = static_cast<uint32_t>(kernels.size()),
          .name = "cpu",
          .device = &device_table,
          .allocator = &allocator_table,
          .kernels = kernels.data(),
          .version = TENON_CPU_VERSION,
          .extensions = extensions};
}

}  // namespace
}  // namespace tenon_cpu

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) try {
  tenon_cpu::host = host;
  static const TenonPlugin tables = tenon_cpu::make_plugin();
  *plugin = &tables;
  return TENON_OK;
} catch (...) {
  return tenon_cpu::status_of_exception();
}
