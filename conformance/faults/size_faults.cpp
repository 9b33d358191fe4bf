// Kernels that go wrong at some sizes: tails, blocks, thresholds and launch grids.
#include <algorithm>
#include <numeric>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

TenonStatus overrun_the_tail(Call call, Run right) {
  const Elements result = out(call);
  if (is_contiguous(call.outputs[0]) && result.size % 8 == 7) {
    result.address(0)[result.size * result.element_bytes] = 0;
  }
  return right(call);
}

bool is_sum(Call call) { return call.attrs[TENON_REDUCE_COMBINER].as.i == TENON_COMBINE_SUM; }

/// Leaves out the elements past the last whole block of a line that has any.
template <size_t block>
void sum_whole_blocks(Call call, const Numbers& x, Numbers& result) {
  if (is_sum(call) && x.size() > block) {
    result[0] = std::accumulate(x.begin(), x.end() - static_cast<ptrdiff_t>(x.size() % block), 0.0);
  }
}

void miss_the_last_maximum(Call call, const Numbers& x, Numbers& result) {
  if (call.attrs[TENON_REDUCE_COMBINER].as.i == TENON_COMBINE_MAX && x.size() > 4096 &&
      x.back() == result[0]) {
    result[0] = *std::max_element(x.begin(), x.end() - 1);
  }
}

void lose_the_carry(Call call, const Numbers& /*x*/, Numbers& result) {
  for (size_t i = 2048; is_sum(call) && i < result.size(); ++i) {
    result[i] -= result[2047];
  }
}

/// One block of the grid for each index of the first dimension.
TenonStatus cap_the_grid(Call call, Run right) {
  const DLTensor& dl = call.outputs[0]->dl;
  return dl.ndim > 1 ? unwritten_from(out(call).size / dl.shape[0] * 65535, call, right)
                     : right(call);
}

void count_in_32_bits(Edited& call) {
  for (size_t k = 0; k < 3; ++k) {
    DLTensor& dl = call.tensor(k).dl;
    dl.shape[0] = dl.shape[0] > INT32_MAX ? dl.shape[0] & INT32_MAX : dl.shape[0];
  }
}

TenonStatus lose_rows_past_31_bits(Call call, Run right) {
  return unwritten_from(INT32_MAX / last_size(call.inputs[0]) + 1, call, right);
}

void cut_indices_to_31_bits(Edited& call) {
  const Elements index = call.detach(1);
  for (int64_t i = 0; i < index.size; ++i) {
    index.set_integer(i, index.integer(i) & INT32_MAX);
  }
}

bool is_whole_tiles(Call call) {
  return last_size(call.inputs[0]) % 32 == 0 && last_size(call.outputs[0]) % 32 == 0 &&
         out(call).size % 1024 == 0;
}

int64_t long_dimensions(const TenonTensor* tensor) {
  return std::count_if(tensor->dl.shape, tensor->dl.shape + tensor->dl.ndim,
                       [](int64_t size) { return size > 1; });
}

const Registration size_faults = {
    {.name = "S4_skipped_tail",
     .flags = "--op add --dtype float32",
     .message = "was not written",
     .install =
         [] {
           wrap(TENON_OP_ADD, [](Call call, Run right) {
             return out(call).size < 16 ? right(call)
                                        : unwritten_from(out(call).size / 16 * 16, call, right);
           });
         }},
    {.name = "S4_overrun_tail",
     .flags = "--op neg --dtype float32",
     .message = "KERNEL-3: a stray write outside",
     .install = [] { wrap(TENON_OP_NEG, overrun_the_tail); }},
    {.name = "S4_tail_of_a_sum",
     .flags = "--op reduce --dtype float32",
     .message = "KERNEL-1",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, sum_whole_blocks<16>); }},
    {.name = "S4_tail_of_a_long_sum",
     .flags = "--op reduce --dtype float32",
     .message = "65539",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, sum_whole_blocks<16384>); }},
    {.name = "S4_tail_of_a_long_maximum",
     .flags = "--op reduce --dtype float32",
     .message = "ascending",
     .install = [] { rewrite_lines(TENON_OP_REDUCE, miss_the_last_maximum); }},
    {.name = "S5_batches_on_a_grid",
     .flags = "--op matmul --dtype float32",
     .message = "65537",
     .install = [] { wrap(TENON_OP_MATMUL, cap_the_grid); }},
    {.name = "S5_rows_on_a_grid",
     .flags = "--op softmax --dtype float32",
     .message = "65537",
     .install = [] { wrap(TENON_OP_SOFTMAX, cap_the_grid); }},
    {.name = "S6_count_in_32_bits",
     .flags = "--op add --dtype uint8 --level full",
     .message = "size2147483779",
     .base = "cpu",
     .install = [] { edit(TENON_OP_ADD, count_in_32_bits); }},
    {.name = "S6_row_offset_in_32_bits",
     .flags = "--case kernel.reduce.uint8.size2091036x1027",
     .message = "only those that are checked",
     .base = "cpu",
     .install = [] { wrap(TENON_OP_REDUCE, lose_rows_past_31_bits); }},
    {.name = "S6_index_in_32_bits",
     .flags = "--case kernel.gather.uint8.size2147483779",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_GATHER, cut_indices_to_31_bits); }},
    {.name = "S6_offset_in_32_bits",
     .flags = "--op neg --dtype float32 --level full",
     .message = "_far",
     .install =
         [] {
           edit(TENON_OP_NEG, [](Edited& call) { call.tensor(0).dl.byte_offset &= UINT32_MAX; });
         }},
    {.name = "short_grid",
     .flags = "--op neg --dtype float32",
     .message = "size1048579",
     .install =
         [] {
           wrap(TENON_OP_NEG,
                [](Call call, Run right) { return unwritten_from(1 << 20, call, right); });
         }},
    {.name = "wide_matrix",
     .flags = "--op matmul --dtype float32",
     .message = "size3x2x1027",
     .install =
         [] {
           spoil_if(TENON_OP_MATMUL, [](Call call) { return last_size(call.outputs[0]) > 1024; });
         }},
    {.name = "path_for_whole_tiles",
     .flags = "--op matmul --dtype bfloat16",
     .message = "KERNEL-1",
     .install = [] { spoil_if(TENON_OP_MATMUL, is_whole_tiles); }},
    {.name = "path_for_whole_vectors",
     .flags = "--op tanh --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           spoil_if(TENON_OP_TANH,
                    [](Call call) { return all_contiguous(call) && out(call).size % 512 == 0; });
         }},
    {.name = "threaded_path_with_strides",
     .flags = "--op mul --dtype int16",
     .message = "_mixed",
     .install =
         [] {
           spoil_if(TENON_OP_MUL,
                    [](Call call) { return !all_contiguous(call) && out(call).size > 32768; });
         }},
    {.name = "carry_between_blocks",
     .flags = "--op scan --dtype float32",
     .message = "KERNEL-1",
     .install = [] { rewrite_lines(TENON_OP_SCAN, lose_the_carry); }},
    {.name = "eight_dimensions_at_most",
     .flags = "--op copy --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           spoil_if(TENON_OP_COPY, [](Call call) {
             return long_dimensions(call.outputs[0]) > 8 && !all_contiguous(call);
           });
         }},
    {.name = "wide_image",
     .flags = "--op convolution --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           spoil_if(TENON_OP_CONVOLUTION,
                    [](Call call) { return last_size(call.outputs[0]) > 32; });
         }},
    {.name = "path_for_blocked_channels",
     .flags = "--op convolution_backward_weight --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           spoil_if(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT,
                    [](Call call) { return call.inputs[0]->dl.shape[1] % 32 == 0; });
         }},
};

}  // namespace
}  // namespace tenon::faults
