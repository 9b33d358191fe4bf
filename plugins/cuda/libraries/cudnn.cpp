// The three convolutions through cuDNN.
#include <memory>
#include <mutex>
#include <tuple>

#include "base/call.hpp"
#include "base/status.hpp"
#include "base/table.hpp"
#include "libraries/dnn_plan.hpp"
#include "libraries/staged.hpp"

namespace tenon::gpu {
namespace {

/// A call's tensors, named by their part in the forward convolution.
struct Operands {
  explicit Operands(const TenonCall& call) {
    if (call.op == TENON_OP_CONVOLUTION) {
      std::tie(x, weight, y) = std::tie(call.inputs[0], call.inputs[1], call.outputs[0]);
      bias = call.inputs[2];
    } else if (call.op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT) {
      std::tie(x, weight, y) = std::tie(call.inputs[1], call.outputs[0], call.inputs[0]);
    } else {
      std::tie(x, weight, y) = std::tie(call.outputs[0], call.inputs[1], call.inputs[0]);
    }
  }

  const TenonTensor* x = nullptr;
  const TenonTensor* weight = nullptr;
  const TenonTensor* y = nullptr;
  const TenonTensor* bias = nullptr;
};

struct Plan {
  DnnConvolution shapes;
  DnnPlan engine;
  std::mutex running;
};

/// The ways to put a call to cuDNN, the fastest first.
std::vector<DnnRequest> requests_for(const TenonCall& call, const DnnConvolution& shapes,
                                     bool tf32) {
  const bool has_bias = Operands(call).bias != nullptr;
  const uint32_t dtype = call.dtype;
  std::vector<DnnRequest> requests;
  if (has_bias) {
    requests.push_back({call.op, dtype, tf32, DnnBias::fused});
  }
  // TF32 holds every 16-bit value exactly.
  const bool widens = may_round_twice(shapes, call.op, dtype, has_bias);
  requests.push_back({call.op, widens ? uint32_t{TENON_FLOAT32} : dtype, tf32 || widens,
                      has_bias ? DnnBias::in_output : DnnBias::none});
  return requests;
}

template <bool tf32>
TenonStatus prepare(const TenonCall& call, void** made) {
  Dnn& dnn = loaded<Dnn>(*call.host);
  if (!dnn.problem().empty()) {
    return declined(dnn.problem().c_str());
  }
  const Operands operands(call);
  const auto shapes =
      describe_convolution(operands.x->dl, operands.weight->dl, operands.y->dl, call.attrs);
  if (!shapes) {
    return declined("cuDNN counts in 32 bits");
  }
  const auto [handle, lock] = dnn.borrow(call);
  if (handle == nullptr) {
    return declined("cuDNN cannot start on this device");
  }
  for (const DnnRequest& request : requests_for(call, *shapes, tf32)) {
    if (auto engine = DnnPlan::choose(dnn, handle, *shapes, request)) {
      *made = new Plan{*shapes, std::move(*engine), {}};
      return TENON_OK;
    }
  }
  return declined("cuDNN has no exact, deterministic engine for this call");
}

void convolution(const TenonCall& call) {
  Dnn& dnn = loaded<Dnn>(*call.host);
  Plan& plan = *static_cast<Plan*>(call.plan);
  const DnnRequest& request = plan.engine.request();
  const bool widens = request.dtype != call.dtype;
  const Operands operands(call);
  const Staged x(call, operands.x, plan.shapes.x.strides, widens);
  const Staged weight(call, operands.weight, plan.shapes.weight.strides, widens);
  const Staged y(call, operands.y, plan.shapes.y.strides, widens);
  const Staged& output = request.op == TENON_OP_CONVOLUTION                  ? y
                         : request.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT ? x
                                                                             : weight;
  for (const Staged* operand : {&x, &weight, &y}) {
    if (operand != &output) {
      operand->read();
    }
  }
  DnnAddresses addresses{x.address(), weight.address(), y.address()};
  if (request.bias == DnnBias::fused) {
    const Strides dense = {1};
    addresses.bias = Staged(call, operands.bias, dense).read();
  } else if (request.bias == DnnBias::in_output) {
    y.fill_with(operands.bias);
  }
  if (const size_t bytes = plan.engine.workspace_bytes(); bytes != 0) {
    addresses.workspace = workspace_bytes(call, bytes);
  }
  {
    const auto [handle, lock] = dnn.borrow(call);
    if (handle == nullptr) {
      fail(TENON_FAILED, "cuDNN could not make a handle for this stream");
    }
    const std::lock_guard alone(plan.running);
    plan.engine.run(dnn, handle, addresses);
  }
  output.write_back();
}

template <bool tf32>
constexpr TenonKernel entry(uint32_t op) {
  return {TENON_KERNEL(op, tf32 ? TENON_DTYPE(TENON_FLOAT32) : kFloats, run_entry<convolution>),
          .layout = TENON_LAYOUT_STRIDED,
          .flags = tf32 ? uint32_t{TENON_KERNEL_REDUCED_PRECISION} : 0,
          .prepare = prepare_entry<prepare<tf32>>,
          .release_plan = [](TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); }};
}

const Registration entries(Preference::library,
                           {entry<true>(TENON_OP_CONVOLUTION), entry<false>(TENON_OP_CONVOLUTION),
                            entry<true>(TENON_OP_CONVOLUTION_BACKWARD_INPUT),
                            entry<false>(TENON_OP_CONVOLUTION_BACKWARD_INPUT),
                            entry<true>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT),
                            entry<false>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT)});

}  // namespace
}  // namespace tenon::gpu
