// The optimizer steps. Each takes a parameter, its gradient and some state, and gives the parameter
// and the state back. The coefficients are worked out on the host, in double.
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

double real(const TenonCall& call, int attr) { return call.attrs[attr].as.f; }
bool flag(const TenonCall& call, int attr) { return call.attrs[attr].as.i != 0; }

/// The g of <tenon/ops.h>. Its attributes have the same positions in every step.
template <class W>
struct Direction {
  W weight_decay;
  bool maximize;

  explicit Direction(const TenonCall& call, bool decoupled = false)
      : weight_decay(decoupled ? 0 : real(call, TENON_SGD_STEP_WEIGHT_DECAY)),
        maximize(flag(call, TENON_SGD_STEP_MAXIMIZE)) {}

  GPU_FUNCTION W operator()(W param, W grad) const {
    const W g = maximize ? -grad : grad;
    return weight_decay == 0 ? g : g + weight_decay * param;
  }
};

// In a step's `values`, the parameter comes first, and the state after it.

template <class W>
struct Sgd {
  static constexpr int kOutputs = 1;

  Direction<W> direction;
  W lr;

  explicit Sgd(const TenonCall& call) : direction(call), lr(real(call, TENON_SGD_STEP_LR)) {}

  GPU_FUNCTION void operator()(W* values, W grad) const {
    values[0] -= lr * direction(values[0], grad);
  }
};

template <class W>
struct SgdMomentum {
  static constexpr int kOutputs = 2;

  Direction<W> direction;
  W lr;
  W momentum;
  W undamped;
  bool nesterov;

  explicit SgdMomentum(const TenonCall& call)
      : direction(call),
        lr(real(call, TENON_SGD_MOMENTUM_STEP_LR)),
        momentum(real(call, TENON_SGD_MOMENTUM_STEP_MOMENTUM)),
        undamped(1 - real(call, TENON_SGD_MOMENTUM_STEP_DAMPENING)),
        nesterov(flag(call, TENON_SGD_MOMENTUM_STEP_NESTEROV)) {}

  GPU_FUNCTION void operator()(W* values, W grad) const {
    const W g = direction(values[0], grad);
    values[1] = momentum * values[1] + undamped * g;
    values[0] -= lr * (nesterov ? g + momentum * values[1] : values[1]);
  }
};

template <class W>
struct Adam {
  static constexpr int kOutputs = 3;

  Direction<W> direction;
  W beta1;
  W beta2;
  W share1;  ///< 1 - beta1
  W share2;
  W eps;
  W decay;
  W step_size;
  W root_correction;

  explicit Adam(const TenonCall& call) : direction(call, flag(call, TENON_ADAM_STEP_DECOUPLED)) {
    const double lr = real(call, TENON_ADAM_STEP_LR);
    const double first = real(call, TENON_ADAM_STEP_BETA1);
    const double second = real(call, TENON_ADAM_STEP_BETA2);
    const double step = real(call, TENON_ADAM_STEP_STEP);
    beta1 = first;
    beta2 = second;
    share1 = 1 - first;
    share2 = 1 - second;
    eps = real(call, TENON_ADAM_STEP_EPS);
    decay = flag(call, TENON_ADAM_STEP_DECOUPLED)
                ? 1 - lr * real(call, TENON_ADAM_STEP_WEIGHT_DECAY)
                : 1;
    step_size = lr / (1 - std::pow(first, step));
    root_correction = 1 / std::sqrt(1 - std::pow(second, step));
  }

  GPU_FUNCTION void update_moments(W* values, W grad) const {
    const W g = direction(values[0], grad);
    values[1] = beta1 * values[1] + share1 * g;
    values[2] = beta2 * values[2] + share2 * g * g;
  }

  GPU_FUNCTION void update_param(W* values, W v) const {
    values[0] = values[0] * decay -
                step_size * fast_divide(values[1], std::sqrt(v) * root_correction + eps);
  }

  GPU_FUNCTION void operator()(W* values, W grad) const {
    update_moments(values, grad);
    update_param(values, values[2]);
  }
};

template <class W>
struct Amsgrad : Adam<W> {
  static constexpr int kOutputs = 4;

  using Adam<W>::Adam;

  GPU_FUNCTION void operator()(W* values, W grad) const {
    this->update_moments(values, grad);
    values[3] = max_or_nan(values[3], values[2]);
    this->update_param(values, values[3]);
  }
};

/// So many operands keep enough loads in flight, with fewer registers than eight elements take.
template <class T>
constexpr int kStepWidth = smaller(kWidth<T>, 4);

/// The walk's operands are the outputs, then their old values, then the gradient.
template <class T, class Step>
__global__ void __launch_bounds__(kBlock)
    step_kernel(const Walk<2 * Step::kOutputs + 1> walk, const Step step) {
  constexpr int kOutputs = Step::kOutputs;
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<2 * kOutputs + 1, kStepWidth<T>> cursor(walk, own_item());
  Pack<T, kStepWidth<T>> inputs[kOutputs + 1];
#pragma unroll
  for (int i = 0; i <= kOutputs; ++i) {
    inputs[i] = cursor.template load<T>(kOutputs + i);
  }
  Wide<T> outputs[kOutputs][kStepWidth<T>];
#pragma unroll
  for (int k = 0; k < kStepWidth<T>; ++k) {
    Wide<T> values[kOutputs];
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      values[i] = widen(inputs[i].get(k));
    }
    step(values, widen(inputs[kOutputs].get(k)));
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      outputs[i][k] = values[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    cursor.template store_as<T>(i, outputs[i]);
  }
}

template <class T, class Step>
void launch_step(const TenonCall& call) {
  constexpr int kOutputs = Step::kOutputs;
  const TenonTensor* tensors[2 * kOutputs + 1];
  for (int i = 0; i < kOutputs; ++i) {
    tensors[i] = call.outputs[i];
    tensors[kOutputs + i] = call.inputs[i == 0 ? 0 : i + 1];
  }
  tensors[2 * kOutputs] = call.inputs[1];
  const Walk<2 * kOutputs + 1> walk(tensors, kStepWidth<T>);
  launch(call, step_kernel<T, Step>, thread_for_each(walk.packing.items), walk, Step(call));
}

template <template <class> class Step>
void take_step(const TenonCall& call) {
  dispatch<kFloats>(call.dtype, [&]<class T>(T) { launch_step<T, Step<Wide<T>>>(call); });
}

const Registration entries = {
    strided<take_step<Sgd>>(TENON_OP_SGD_STEP, kFloats, kElementwise),
    strided<take_step<SgdMomentum>>(TENON_OP_SGD_MOMENTUM_STEP, kFloats, kElementwise),
    strided<take_step<Adam>>(TENON_OP_ADAM_STEP, kFloats, kElementwise),
    strided<take_step<Amsgrad>>(TENON_OP_AMSGRAD_STEP, kFloats, kElementwise),
};

}  // namespace
}  // namespace tenon::gpu
