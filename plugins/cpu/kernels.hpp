// Each function appends the entries of one file of kernels, in the versions that suit `isa`.
#pragma once

#include "base/call.hpp"

namespace tenon_cpu {

// elementwise/
void add_copy_kernels(KernelList& kernels);
void add_generator_kernels(KernelList& kernels);
void add_arithmetic_kernels(KernelList& kernels);
void add_logic_kernels(KernelList& kernels);
void add_math_kernels(KernelList& kernels);
void add_activation_kernels(KernelList& kernels);
void add_division_kernels(KernelList& kernels);
void add_optimizer_kernels(KernelList& kernels);

// lines/
void add_reduce_kernels(KernelList& kernels);
void add_argmax_kernels(KernelList& kernels);
void add_softmax_kernels(KernelList& kernels);
void add_scan_kernels(KernelList& kernels);
void add_fft_kernels(KernelList& kernels);
void add_indexing_kernels(KernelList& kernels);
void add_sort_kernels(KernelList& kernels);

// norms/
void add_row_norm_kernels(KernelList& kernels);
void add_batch_norm_kernels(KernelList& kernels);
void add_cross_entropy_kernels(KernelList& kernels);

// products/
void add_small_matmul_kernels(KernelList& kernels);
void add_matmul_kernels(KernelList& kernels);
void add_sparse_matmul_kernels(KernelList& kernels);
void add_int8_matmul_kernels(KernelList& kernels);
void add_convolution_kernels(KernelList& kernels);

// factorisations/
void add_qr_kernels(KernelList& kernels);
void add_system_kernels(KernelList& kernels);
void add_spectrum_kernels(KernelList& kernels);

// attention/
void add_decoding_kernels(KernelList& kernels);
void add_attention_kernels(KernelList& kernels);
void add_attention_backward_kernels(KernelList& kernels);

// windows/
void add_pooling_kernels(KernelList& kernels);

}  // namespace tenon_cpu
