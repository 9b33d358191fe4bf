// The autocast layer: it casts a call's floating-point inputs as the op's class says.
#include <algorithm>
#include <tenon/autocast.hpp>
#include <tenon/functions.hpp>
#include <unordered_map>

#include "dispatch/dispatch.hpp"

namespace tenon {

using namespace detail;

namespace {

/// A weight's cast. It holds the weight, so that no other tensor can take its address.
struct CachedCast {
  Tensor weight;
  /// What the weight showed, which set_data can replace.
  Tensor data;
  Tensor cast;
  uint32_t version = 0;
};

struct AutocastState {
  DType dtype = kBFloat16;
  bool cache_enabled = true;
  int depth = 0;
  std::unordered_map<const TensorImpl*, CachedCast> casts;
};
thread_local AutocastState state;

bool is_eligible(const Tensor& input) {
  return input.defined() && !is_number(input) && input.is_floating_point() &&
         input.dtype() != kFloat64;
}

bool is_same_data(const Tensor& a, const Tensor& b) {
  return impl(a).storage.get() == impl(b).storage.get() && impl(a).offset == impl(b).offset &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

Tensor cast_weight(const Tensor& weight, DType dtype) {
  CachedCast& cached = state.casts[&impl(weight)];
  const uint32_t version = impl(weight).storage->version.load(std::memory_order_relaxed);
  // A cast that was made while nothing was recorded would lose the weight its gradient.
  // One from another stream may not have run yet, and the program cannot know to wait for it.
  const bool serves = cached.cast.defined() && cached.version == version &&
                      is_same_data(cached.data, weight) && cached.cast.dtype() == dtype &&
                      impl(cached.cast).storage->stream == &impl(weight).device->current_stream() &&
                      (cached.cast.requires_grad() || !is_on(kAutogradLayer)) &&
                      (!cached.cast.is_inference() || thread_state.inference);
  if (!serves) {
    cached = {weight, make_alias(weight), weight.to(dtype), version};
  }
  return cached.cast;
}

Tensor cast(const Tensor& input, DType dtype) {
  const bool is_weight =
      input.dtype() == kFloat32 && input.requires_grad() && input.is_leaf() && is_strided(input);
  // A graph makes its own casts, as it is run after the weights have changed.
  const bool may_cache = state.cache_enabled && recorder() == nullptr;
  return is_weight && may_cache ? cast_weight(input, dtype) : input.to(dtype);
}

DType target_dtype(const Call& call) {
  if (call.op.autocast != AutocastClass::widest) {
    return call.op.autocast == AutocastClass::lower ? state.dtype : kFloat32;
  }
  DType widest = kBool;
  for (const Tensor& input : call.inputs) {
    if (is_eligible(input)) {
      widest = widest == kBool ? input.dtype() : promote_types(widest, input.dtype());
    }
  }
  return widest;
}

/// No complex dtype has 16-bit parts, so there is none for the real operands to meet it in.
bool would_lower_beside_complex(const Call& call) {
  return call.op.autocast == AutocastClass::lower &&
         std::ranges::any_of(call.inputs,
                             [](const Tensor& x) { return x.defined() && x.is_complex(); });
}

void autocast(const Call& call) {
  // The ops inside a composite run as its own class has decided.
  const WithoutLayers inside(kAutocastLayer);
  if (call.out().defined() || would_lower_beside_complex(call)) {
    dispatch_below(kAutocastLayer, call);
    return;
  }
  const DType dtype = target_dtype(call);
  std::vector<Tensor> casts(call.inputs.size());
  std::vector<TensorRef> inputs(call.inputs.begin(), call.inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_eligible(call.in(i)) && call.in(i).dtype() != dtype) {
      inputs[i] = casts[i] = cast(call.in(i), dtype);
    }
  }
  dispatch_below(kAutocastLayer, {call.op, inputs, call.attrs, call.outputs});
}

const LayerRegistration autocast_layer(kAutocastLayer, autocast);

}  // namespace

AutocastGuard::AutocastGuard(DType dtype, bool enabled, bool cache_enabled)
    : outer_dtype_(state.dtype),
      outer_enabled_(is_on(kAutocastLayer)),
      outer_cache_enabled_(state.cache_enabled) {
  if (enabled && !is_half(dtype)) {
    fail<TypeError>("autocast: expected float16 or bfloat16, not {}", dtype);
  }
  state.dtype = dtype;
  state.cache_enabled = cache_enabled;
  ++state.depth;
  switch_layer(kAutocastLayer, enabled);
}

AutocastGuard::~AutocastGuard() {
  state.dtype = outer_dtype_;
  state.cache_enabled = outer_cache_enabled_;
  switch_layer(kAutocastLayer, outer_enabled_);
  if (--state.depth == 0) {
    state.casts.clear();
  }
}

std::optional<DType> autocast_dtype() {
  return is_on(kAutocastLayer) ? std::optional(state.dtype) : std::nullopt;
}

}  // namespace tenon
