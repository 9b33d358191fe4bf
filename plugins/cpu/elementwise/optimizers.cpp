// Optimizer steps: one pass over a parameter, its gradient and its state. They take contiguous
// operands, which those of any one dense layout are once the host has merged their dimensions.
#include <array>
#include <cmath>

#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/optimizers.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

double real(const TenonCall& call, int attr) { return call.attrs[attr].as.f; }
bool flag(const TenonCall& call, int attr) { return call.attrs[attr].as.i != 0; }

// A step has its coefficients in W, the type of the lanes. It gets the gradient, and turns the
// vectors of the parameter and the state into their new values.

// The g of <tenon/ops.h>. Every step has these two attributes in the same places.
template <class W>
struct Direction {
  W sign;
  W weight_decay;

  explicit Direction(const TenonCall& call, bool decays = true)
      : sign(flag(call, TENON_SGD_STEP_MAXIMIZE) ? -1 : 1),
        weight_decay(decays ? real(call, TENON_SGD_STEP_WEIGHT_DECAY) : 0) {}

  template <class V>
  HWY_INLINE V operator()(V param, V grad) const {
    const V g = Mul(grad, splat(grad, sign));
    return weight_decay == 0 ? g : MulAdd(param, splat(g, weight_decay), g);
  }
};

template <class W>
struct Sgd {
  static constexpr int updated = 1;
  Direction<W> direction;
  W lr;

  explicit Sgd(const TenonCall& call) : direction(call), lr(real(call, TENON_SGD_STEP_LR)) {}

  template <class V>
  HWY_INLINE void operator()(V grad, V& param) const {
    param = NegMulAdd(direction(param, grad), splat(grad, lr), param);
  }
};

template <class W>
struct SgdWithMomentum {
  static constexpr int updated = 2;
  Direction<W> direction;
  W lr;
  W momentum;
  W share;
  bool nesterov;

  explicit SgdWithMomentum(const TenonCall& call)
      : direction(call),
        lr(real(call, TENON_SGD_MOMENTUM_STEP_LR)),
        momentum(real(call, TENON_SGD_MOMENTUM_STEP_MOMENTUM)),
        share(1 - real(call, TENON_SGD_MOMENTUM_STEP_DAMPENING)),
        nesterov(flag(call, TENON_SGD_MOMENTUM_STEP_NESTEROV)) {}

  template <class V>
  HWY_INLINE void operator()(V grad, V& param, V& buffer) const {
    const V g = direction(param, grad);
    buffer = MulAdd(buffer, splat(g, momentum), Mul(g, splat(g, share)));
    const V update = nesterov ? MulAdd(buffer, splat(g, momentum), g) : buffer;
    param = NegMulAdd(update, splat(g, lr), param);
  }
};

template <class W>
struct Adam {
  static constexpr int updated = 3;
  Direction<W> direction;
  W shrinkage, beta1, share1, beta2, share2, eps, step_size, spread_scale;

  explicit Adam(const TenonCall& call) : direction(call, !flag(call, TENON_ADAM_STEP_DECOUPLED)) {
    const double lr = real(call, TENON_ADAM_STEP_LR);
    const double first = real(call, TENON_ADAM_STEP_BETA1);
    const double second = real(call, TENON_ADAM_STEP_BETA2);
    const double step = real(call, TENON_ADAM_STEP_STEP);
    shrinkage = flag(call, TENON_ADAM_STEP_DECOUPLED)
                    ? 1 - lr * real(call, TENON_ADAM_STEP_WEIGHT_DECAY)
                    : 1;
    beta1 = first;
    share1 = 1 - first;
    beta2 = second;
    share2 = 1 - second;
    eps = real(call, TENON_ADAM_STEP_EPS);
    step_size = lr / (1 - std::pow(first, step));
    spread_scale = 1 / std::sqrt(1 - std::pow(second, step));
  }

  template <class V, class... Peak>
  HWY_INLINE void operator()(V grad, V& param, V& m, V& v, Peak&... peak) const {
    const V g = direction(param, grad);
    m = MulAdd(m, splat(g, beta1), Mul(g, splat(g, share1)));
    v = MulAdd(v, splat(g, beta2), Mul(Mul(g, splat(g, share2)), g));
    V squares = v;
    ((squares = peak = maximum(peak, v)), ...);
    const V spread = MulAdd(Sqrt(squares), splat(g, spread_scale), splat(g, eps));
    param = NegMulAdd(Div(m, spread), splat(g, step_size), Mul(param, splat(g, shrinkage)));
  }
};

template <class W>
struct AmsGrad : Adam<W> {
  static constexpr int updated = 4;
  using Adam<W>::Adam;
};

// The gradient is input 1, and the other inputs match the outputs in order.
template <class T, class Step, size_t... k>
HWY_FLATTEN void update(const TenonCall& call, const Step step, int64_t begin, int64_t end,
                        std::index_sequence<k...>) {
  const Tag<T> d;
  const T* const grad = data_of<T>(*call.inputs[1]) + begin;
  const T* const in[] = {data_of<T>(*call.inputs[k == 0 ? 0 : k + 1]) + begin...};
  T* const out[] = {data_of<T>(*call.outputs[k]) + begin...};
  for_each_vector<T>(end - begin, [&](int64_t i, auto count) {
    hn::Vec<Tag<T>> values[] = {load(d, in[k] + i, count)...};
    step(load(d, grad + i, count), values[k]...);
    (store(values[k], out[k] + i, count), ...);
  });
}

template <template <class> class Step, class T>
void run(const TenonCall& call) {
  // Threads share whole cache lines.
  constexpr int64_t block = 64;
  constexpr int updated = Step<Wide<T>>::updated;
  const Step<Wide<T>> step(call);
  const int64_t size = tenon_numel(call.outputs[0]);
  const int64_t blocks = ceil_div(size, block);
  parallel_for(threads_for(blocks, size * updated), blocks, [&](int, int64_t begin, int64_t end) {
    update<T>(call, step, begin * block, std::min(end * block, size),
              std::make_index_sequence<updated>());
  });
}

template <template <class> class Step>
void add_step(KernelList& kernels, uint32_t op) {
  for_each_dtype<floats>([&]<class T>(T) {
    add_kernel(kernels, op, TENON_DTYPE(dtype_of<T>), guarded<run<Step, T>>, TENON_KERNEL_IN_PLACE)
        .layout = TENON_LAYOUT_CONTIGUOUS;
  });
}

}  // namespace

void add_optimizer_kernels(KernelList& kernels) {
  add_step<Sgd>(kernels, TENON_OP_SGD_STEP);
  add_step<SgdWithMomentum>(kernels, TENON_OP_SGD_MOMENTUM_STEP);
  add_step<Adam>(kernels, TENON_OP_ADAM_STEP);
  add_step<AmsGrad>(kernels, TENON_OP_AMSGRAD_STEP);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_optimizer_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_optimizer_kernels)(kernels);
}
#endif
