// Kernels that refuse the calls on which real backends have gone wrong. The op tier asks core for
// all of those, and passes, because core never hands one on.
#include <algorithm>
#include <map>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

void refuse_if(uint32_t op, const Condition& condition) {
  wrap(op, [=](Call call, Run right) {
    return condition(call) ? host().fail(TENON_FAILED, "core should have prevented this call")
                           : right(call);
  });
}

Condition any_operand(const std::function<bool(Call, const TenonTensor&)>& test) {
  return [=](Call call) {
    for (size_t k = 0; k < call.input_count + call.output_count; ++k) {
      if (operand(call, k) != nullptr && test(call, *operand(call, k))) {
        return true;
      }
    }
    return false;
  };
}

/// Whether an element of the output lies where another element of an operand does.
bool overlaps_the_output(Call call, const TenonTensor& tensor) {
  const Elements result = out(call);
  const Elements other(&tensor);
  std::map<const char*, int64_t> written;
  for (int64_t i = 0; i < result.size; ++i) {
    if (!written.emplace(result.address(i), i).second) {
      return true;
    }
  }
  for (int64_t i = 0; i < other.size; ++i) {
    const auto found = written.find(other.address(i));
    if (found != written.end() &&
        (found->second != i || (call.op == TENON_OP_MATMUL && &tensor != call.outputs[0]))) {
      return true;
    }
  }
  return false;
}

bool is_empty(Call /*call*/, const TenonTensor& tensor) { return tenon_numel(&tensor) == 0; }

bool has_another_shape(Call call, const TenonTensor& tensor) {
  const DLTensor& result = call.outputs[0]->dl;
  return !std::equal(result.shape, result.shape + result.ndim, tensor.dl.shape,
                     tensor.dl.shape + tensor.dl.ndim);
}

const Registration prevented_faults = {
    {.name = "L9_output_over_an_input",
     .flags = "--tier op --op add,matmul --dtype float32",
     .kind = Kind::prevented,
     .install = [] { refuse_if(kEveryOp, any_operand(overlaps_the_output)); }},
    {.name = "S1_empty_grid",
     .flags = "--tier op --op neg,reduce --dtype float32",
     .kind = Kind::prevented,
     .install = [] { refuse_if(kEveryOp, any_operand(is_empty)); }},
    {.name = "S2_empty_sum",
     .flags = "--tier op --op matmul,sum --dtype float32",
     .kind = Kind::prevented,
     .install = [] { refuse_if(kEveryOp, any_operand(is_empty)); }},
    {.name = "S3_no_dimensions",
     .flags = "--tier op --op mul,sum --dtype float32",
     .kind = Kind::prevented,
     .install =
         [] {
           refuse_if(kEveryOp, any_operand([](Call, const TenonTensor& tensor) {
                       return tensor.dl.ndim == 0;
                     }));
         }},
    {.name = "S7_negative_dim",
     .flags = "--tier op --op softmax,sum --dtype float32",
     .kind = Kind::prevented,
     .install =
         [] {
           for (const uint32_t op : {TENON_OP_SOFTMAX, TENON_OP_REDUCE}) {
             refuse_if(op, [](Call call) { return call.attrs[0].as.i < 0; });
           }
         }},
    {.name = "S8_broadcasting",
     .flags = "--tier op --op sub --dtype float32",
     .kind = Kind::prevented,
     .install = [] { refuse_if(TENON_OP_SUB, any_operand(has_another_shape)); }},
    {.name = "V13_mixed_dtypes",
     .flags = "--tier op --op mul --dtype uint8,int32",
     .kind = Kind::prevented,
     .install =
         [] {
           refuse_if(TENON_OP_MUL, any_operand([](Call call, const TenonTensor& tensor) {
                       return tensor.dtype != call.dtype;
                     }));
         }},
    {.name = "M3_dropped_dimension",
     .flags = "--tier op --op sum --dtype float32",
     .kind = Kind::prevented,
     .install =
         [] {
           refuse_if(TENON_OP_REDUCE,
                     [](Call call) { return call.inputs[0]->dl.ndim != call.outputs[0]->dl.ndim; });
         }},
};

}  // namespace
}  // namespace tenon::faults
