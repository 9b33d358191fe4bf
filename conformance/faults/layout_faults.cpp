// Kernels that take an operand to lie where it does not.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

TenonStatus forget_to_copy_back(Call call, Run right) {
  Edited edited(call);
  if (!is_contiguous(call.outputs[0])) {
    edited.detach(call.input_count);
  }
  return right(edited);
}

TenonStatus refuse_unknown_flags(Call call, Run right) {
  return call.inputs[0]->flags > (TENON_TENSOR_CONTIGUOUS | TENON_TENSOR_SCALAR)
             ? call.host->fail(TENON_FAILED, "an operand has an unknown flag")
             : right(call);
}

void make_strides_positive(Edited& call) {
  const DLTensor& dl = call.tensor(0).dl;
  std::vector<int64_t> strides(dl.ndim);
  std::transform(dl.strides, dl.strides + dl.ndim, strides.begin(),
                 [](int64_t s) { return std::abs(s); });
  call.set_strides(0, strides.data());
}

/// The tail is done by redoing the last whole vector, whose inputs are gone if it runs in place.
TenonStatus redo_the_last_vector(Call call, Run right) {
  const TenonStatus status = right(call);
  const int64_t count = out(call).size;
  for (int64_t i = count - 8; all_contiguous(call) && i >= 0 && i < count / 8 * 8; ++i) {
    out(call).set(i, in(call, 0).get(i) + in(call, 1).get(i));
  }
  return status;
}

TenonStatus clear_the_whole_extent(Call call, Run right) {
  const Elements result = out(call);
  if (!has_stride(call.outputs[0], [](int64_t stride) { return stride < 0; })) {
    std::memset(result.address(0), 0, result.address(result.size - 1) - result.address(0));
  }
  return right(call);
}

TenonStatus ignore_the_workspace_offset(Call call, Run right) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  if (const TenonStatus status = call.workspace(&call, 4, &buffer, &offset); status != TENON_OK) {
    return status;
  }
  *static_cast<float*>(buffer) = 0;
  return right(call);
}

TenonStatus use_the_input_as_scratch(Call call, Run right) {
  const TenonStatus status = right(call);
  if (!is_scalar(call.inputs[0]) && !is_in_place(call)) {
    *in(call).address(0) ^= 1;
  }
  return status;
}

/// Takes the innermost stride for the whole operand's, although that dimension has one element.
bool trusts_a_meaningless_stride(Call call) {
  const DLTensor& dl = call.inputs[0]->dl;
  return dl.ndim > 1 && dl.shape[dl.ndim - 1] == 1 && dl.strides[dl.ndim - 1] > 1;
}

bool shares_memory(Call call, size_t first, size_t second) {
  return tenon_data(operand(call, first)) == tenon_data(operand(call, second));
}

const Registration layout_faults = {
    {.name = "L1_input_as_dense",
     .flags = "--op neg --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_NEG, [](Edited& call) { call.take_as_contiguous(0); }); }},
    {.name = "L1_bias_as_dense",
     .flags = "--op matmul_bias --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] { edit(TENON_OP_MATMUL_BIAS, [](Edited& call) { call.take_as_contiguous(2); }); }},
    {.name = "L2_output_as_dense",
     .flags = "--op add --dtype float32",
     .message = "KERNEL-1",
     .install = [] { edit(TENON_OP_ADD, [](Edited& call) { call.take_as_contiguous(2); }); }},
    {.name = "L2_indices_as_dense",
     .flags = "--op sort --dtype float32",
     .message = "indices",
     .install = [] { edit(TENON_OP_SORT, [](Edited& call) { call.take_as_contiguous(2); }); }},
    {.name = "L3_never_copied_back",
     .flags = "--op matmul --dtype float32",
     .message = "was not written",
     .install = [] { wrap(TENON_OP_MATMUL, forget_to_copy_back); }},
    {.name = "L4_one_set_of_strides",
     .flags = "--op add --dtype float32",
     .message = "KERNEL-1",
     .install =
         [] {
           edit(TENON_OP_ADD, [](Edited& call) { call.set_strides(1, call.tensor(0).dl.strides); });
         }},
    {.name = "L5_input_offset",
     .flags = "--op neg --dtype float32",
     .message = "the poison of guard bands",
     .install =
         [] { edit(TENON_OP_NEG, [](Edited& call) { call.tensor(0).dl.byte_offset = 0; }); }},
    {.name = "L5_output_offset",
     .flags = "--op neg --dtype float32",
     .message = "outside the outputs, at byte 0",
     .install =
         [] {
           wrap(TENON_OP_NEG, [](Call call, Run right) {
             *static_cast<float*>(call.outputs[0]->dl.data) = 0;
             return right(call);
           });
         }},
    {.name = "L5_workspace_offset",
     .flags = "--op neg --dtype float32",
     .message = "which is byte 0 of its buffer",
     .install = [] { wrap(TENON_OP_NEG, ignore_the_workspace_offset); }},
    {.name = "L6_expanded",
     .flags = "--op matmul --dtype float32",
     .message = "expanded",
     .install =
         [] {
           spoil_if(TENON_OP_MATMUL, [](Call call) {
             return has_stride(call.inputs[1], [](int64_t stride) { return stride == 0; });
           });
         }},
    {.name = "L7_channels_last",
     .flags = "--op max_pool --dtype float32",
     .message = "channels_last",
     .install =
         [] {
           edit(TENON_OP_MAX_POOL, [](Edited& call) {
             if (call.tensor(0).dl.strides[1] == 1) {
               call.take_as_contiguous(0);
             }
           });
         }},
    {.name = "L8_unsigned_strides",
     .flags = "--op reduce --dtype float32",
     .message = "reversed",
     .install = [] { edit(TENON_OP_REDUCE, make_strides_positive); }},
    {.name = "L9_tail_redone_in_place",
     .flags = "--op add --dtype float32",
     .message = "in_place",
     .install = [] { wrap(TENON_OP_ADD, redo_the_last_vector); }},
    {.name = "L9_state_in_place",
     .flags = "--op adam_step --dtype float32",
     .message = "all_in_place",
     .install =
         [] { spoil_if(TENON_OP_ADAM_STEP, [](Call call) { return shares_memory(call, 2, 5); }); }},
    {.name = "L11_index_as_dense",
     .flags = "--op gather --dtype float32",
     .message = "KERNEL-",
     .install = [] { edit(TENON_OP_GATHER, [](Edited& call) { call.take_as_contiguous(1); }); }},
    {.name = "L12_write_into_gaps",
     .flags = "--op fill --dtype float32",
     .message = "into a gap of",
     .install = [] { wrap(TENON_OP_FILL, clear_the_whole_extent); }},
    {.name = "L13_aligned_loads",
     .flags = "--op add --dtype float16",
     .message = "offset",
     .install =
         [] {
           edit(TENON_OP_ADD, [](Edited& call) {
             if (is_contiguous(&call.tensor(1))) {
               call.tensor(1).dl.byte_offset &= ~uint64_t{15};
             }
           });
         }},
    {.name = "M6_input_as_scratch",
     .flags = "--op neg --dtype float32",
     .message = "KERNEL-4",
     .install = [] { wrap(TENON_OP_NEG, use_the_input_as_scratch); }},
    {.name = "stride_of_one_element",
     .flags = "--op exp --dtype float32",
     .message = "KERNEL-1",
     .install = [] { spoil_if(TENON_OP_EXP, trusts_a_meaningless_stride); }},
    {.name = "same_address_as_same_tensor",
     .flags = "--op mul --dtype float32",
     .message = "alias",
     .install =
         [] {
           edit(TENON_OP_MUL, [](Edited& call) {
             if (shares_memory(call, 0, 1)) {
               call.tensor(1) = call.tensor(0);
             }
           });
         }},
    {.name = "flags_compared_whole",
     .flags = "--op sub --dtype float32",
     .message = "an unknown flag",
     .install = [] { wrap(TENON_OP_SUB, refuse_unknown_flags); }},
    {.name = "scalar_on_the_wrong_side",
     .flags = "--op sub --dtype float32",
     .message = "scalar",
     .install =
         [] {
           edit(TENON_OP_SUB, [](Edited& call) {
             if (is_scalar(&call.tensor(0))) {
               std::swap(call.tensor(0), call.tensor(1));
             }
           });
         }},
};

}  // namespace
}  // namespace tenon::faults
