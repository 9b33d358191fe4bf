#include "plan.hpp"

#include <cstring>

#include "device.hpp"
#include "tiles.hpp"

namespace tenon::npu {
namespace {

/// Gives an operand its place in local memory.
View place(const TenonTensor* tensor, Plan& plan) {
  if (tensor == nullptr) {
    return {};
  }
  View view = View::of(*tensor);
  const int64_t size = sdk::element_size(view.dtype);
  view.buffer = nullptr;
  view.offset = static_cast<int64_t>(plan.local_bytes) / size;
  for (int d = 0; d < view.rank; ++d) {
    view.strides[d] = is_scalar(*tensor) ? 0 : view.numel(d + 1);
  }
  plan.local_bytes += ((is_scalar(*tensor) ? 1 : view.numel()) * size + 63) / 64 * 64;
  return view;
}

/// What differs between the calls of one plan: a buffer, or else a scalar's value.
struct Binding {
  Buffer* buffer = nullptr;
  int64_t scalar = 0;
};

Binding bind(const TenonTensor* tensor, const View& planned) {
  Binding binding;
  if (tensor != nullptr && is_scalar(*tensor)) {
    binding.scalar = scalar_bytes(*tensor);
  } else if (tensor != nullptr) {
    binding.buffer = static_cast<Buffer*>(tensor->dl.data);
    View expected = planned;
    expected.offset = 0;
    if (!binding.buffer->is_whole(View::of(*tensor)) || !binding.buffer->is_whole(expected)) {
      throw Failure(TENON_FAILED, "an operand is not a whole buffer of the shape that was planned");
    }
  }
  return binding;
}

/// The significant bits that an op keeps of its first two operands.
int operand_digits(const TenonDevice& device, Numerics numerics) {
  return numerics == Numerics::quick_product ? std::min(device.factor_digits, 11)
         : numerics == Numerics::product     ? device.factor_digits
                                             : 24;
}

/// Runs on the queue's thread. `bindings` has the inputs, then the outputs.
void execute(TenonDevice& device, const Plan& plan, const std::vector<Binding>& bindings,
             const std::vector<TenonAttr>& attrs, void* workspace) {
  ++launches;
  Launch launch = staged(plan, local_memory(device, plan.local_bytes));
  launch.attrs = attrs;
  launch.workspace = workspace;
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const Line local = launch.inputs[i].flat();
    if (bindings[i].buffer != nullptr) {
      load({bindings[i].buffer, local.dtype, 0, 1, local.size}, address(local));
    } else if (launch.inputs[i].rank > 0) {
      std::memcpy(address(local), &bindings[i].scalar, sdk::element_size(local.dtype));
    }
  }
  compute(device, plan, launch);
  for (size_t i = 0; i < launch.outputs.size(); ++i) {
    const Line local = launch.outputs[i].flat();
    store({bindings[launch.inputs.size() + i].buffer, local.dtype, 0, 1, local.size},
          address(local));
  }
}

}  // namespace

void degrade(const Line& line, int digits) {
  if (line.dtype == TENON_BFLOAT16) {
    for (uint16_t& bits : std::span(&line.at<uint16_t>(0), line.size)) {
      bits &= (bits & 0x7f80) == 0 ? 0x8000 : 0xffff;
    }
  } else if (line.dtype == TENON_FLOAT32) {
    const uint32_t last_digit = 1U << (24 - digits);
    for (uint32_t& bits : std::span(&line.at<uint32_t>(0), line.size)) {
      // The largest numbers are cut, so that none rounds to infinity.
      const uint32_t exponent = bits >> 23 & 0xff;
      const uint32_t shorter = (bits + (exponent < 0xfe ? last_digit / 2 : 0)) & -last_digit;
      bits = exponent == 0 ? bits & 0x80000000 : exponent == 0xff ? bits : shorter;
    }
  }
}

int64_t scalar_bytes(const TenonTensor& scalar) {
  int64_t bytes = 0;
  std::memcpy(&bytes, tenon_data(&scalar), sdk::element_size(scalar.dtype));
  return scalar.dtype == TENON_INT64 ? narrowed(bytes) : bytes;
}

std::byte* local_memory(TenonDevice& device, uint64_t bytes) {
  if (device.local_memory.size() < bytes) {
    device.local_memory = {};
    device.local_memory.resize(bytes);
  }
  return device.local_memory.data();
}

Launch staged(const Plan& plan, std::byte* memory) {
  Launch launch = plan.launch;
  for (std::vector<View>* operands : {&launch.inputs, &launch.outputs}) {
    for (View& operand : *operands) {
      operand.buffer = memory;
    }
  }
  return launch;
}

void compute(const TenonDevice& device, const Plan& plan, const Launch& launch) {
  const bool is_exact = plan.numerics == Numerics::exact;
  for (size_t i = 0; i < launch.inputs.size() && !is_exact; ++i) {
    const View& input = launch.inputs[i];
    const bool is_one_value = input.rank == 0 || input.strides[input.rank - 1] == 0;
    degrade(is_one_value ? input.flat().part(0, 1) : input.flat(),
            i < 2 ? operand_digits(device, plan.numerics) : 24);
  }
  plan.compute(launch);
  for (size_t i = 0; i < launch.outputs.size() && !is_exact; ++i) {
    degrade(launch.outputs[i].flat(),
            plan.numerics == Numerics::approximate ? kApproximateDigits : 24);
  }
}

void prepare(const TenonCall* call, void** plan) {
  const auto& operation = *static_cast<const Operation*>(call->user_data);
  auto made = std::make_unique<Plan>(Plan{.launch = {call->op, call->dtype},
                                          .numerics = operation.numerics,
                                          .compute = operation.compute});
  for (const TenonTensor* input : std::span(call->inputs, call->input_count)) {
    made->launch.inputs.push_back(place(input, *made));
  }
  for (const TenonTensor* output : std::span(call->outputs, call->output_count)) {
    made->launch.outputs.push_back(place(output, *made));
  }
  made->launch.attrs.assign(call->attrs, call->attrs + call->attr_count);
  if (operation.compile != nullptr) {
    operation.compile(*call, *made);
  }
  ++plans_prepared;
  *plan = made.release();
}

void run(const TenonCall* call) {
  const auto* plan = static_cast<const Plan*>(call->plan);
  std::vector<Binding> bindings;
  for (uint32_t i = 0; i < call->input_count; ++i) {
    bindings.push_back(bind(call->inputs[i], plan->launch.inputs[i]));
  }
  for (uint32_t i = 0; i < call->output_count; ++i) {
    bindings.push_back(bind(call->outputs[i], plan->launch.outputs[i]));
  }
  // Values, such as a seed, are the attributes that `prepare` did not see.
  std::vector<TenonAttr> attrs = plan->launch.attrs;
  for (size_t i = 0; i < attrs.size(); ++i) {
    attrs[i] = attrs[i].kind == TENON_ATTR_NONE ? call->attrs[i] : attrs[i];
  }
  void* workspace = nullptr;
  if (plan->workspace_bytes > 0) {
    void* handle = nullptr;
    uint64_t offset = 0;
    sdk::check(call->workspace(call, plan->workspace_bytes, &handle, &offset));
    // A vector's tiles hold its elements in order.
    workspace = static_cast<std::byte*>(static_cast<Buffer*>(handle)->tiles.get()) + offset;
  }
  // The plan outlives the work: the host releases it only afterwards.
  call->device->queue.defer(
      *call->stream, call->op_name,
      [device = call->device, plan, bound = std::move(bindings), values = std::move(attrs),
       workspace] { execute(*device, *plan, bound, values, workspace); });
}

void release_plan(TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); }

}  // namespace tenon::npu
