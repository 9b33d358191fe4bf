// The way in: a call goes through the layers that are on, and is then executed.
#pragma once

#include <bit>

#include "dispatch/call.hpp"
#include "dispatch/op.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// Checks the call, settles its operands and routes it, below all layers. A call that is refused
/// has written nothing.
void execute(const Call& call);

/// Executes a call that has a batched operand, as calls without one. Returns false, having done
/// nothing, for any other call, and for an op that needs no help. core/transforms sets it.
extern bool (*execute_batched)(const Call& call);

/// The dtype and output shapes of a call of an op with kernels. It checks the call and reads no
/// element.
void infer(const Call& call, Inferred& result);

/// A layer does its part, and passes the call on with dispatch_below.
using LayerFunction = void (*)(const Call& call);
extern std::array<LayerFunction, kLayerCount> layer_functions;

/// Defining one at namespace scope installs a layer's function.
struct LayerRegistration {
  LayerRegistration(LayerSet layer, LayerFunction function) {
    layer_functions[std::countr_zero(layer)] = function;
  }
};

inline void dispatch_through(LayerSet candidates, const Call& call) {
  LayerSet active = thread_state.layers & candidates & call.op.layers;
  if (active != 0) {
    LayerSet wanted = kModeLayers;
    for (const Tensor& input : call.inputs) {
      wanted |= input.defined() ? layers_of(impl(input)) : 0;
    }
    for (const Tensor* output : call.outputs) {
      if (output->defined()) {
        // A layer must see any write to memory that it follows, through whichever view.
        const TensorImpl& written = impl(*output);
        wanted |= written.layers | (written.base.defined() ? impl(written.base).layers : 0);
      }
    }
    active &= wanted;
  }
  if (active == 0) [[likely]] {
    execute(call);
  } else {
    layer_functions[std::bit_width(active) - 1](call);
  }
}

/// No op takes a sparse operand, so no layer, route or kernel meets one. A composite is a function,
/// which may turn to the operand's indices and values.
void refuse_sparse_operands(const Call& call);

inline void dispatch(const Call& call) {
  if (SparseCensus::any_exists()) [[unlikely]] {
    refuse_sparse_operands(call);
  }
  dispatch_through(UINT8_MAX, call);
}
inline void dispatch_below(LayerSet layer, const Call& call) { dispatch_through(layer - 1, call); }

/// Calls an op that has one output. Returns the result, unless `out` takes it.
Tensor call(const Op& op, Inputs inputs, Attrs attrs = {}, Out out = {});

/// Calls an op that has several, and returns them.
Results call_for_all(const Op& op, Inputs inputs, Attrs attrs);

/// Ends a composite: returns `result`, or checks it against `out` and copies it there.
Tensor deliver(std::string_view op, Tensor result, Out out);
/// What that does if the result or the output is sparse. core/sparse sets it.
extern Tensor (*deliver_sparse)(std::string_view op, const Tensor& result, Out out);

/// The tangent of the first output of a call that has been made, given its inputs' tangents, which
/// are undefined where they are zero. Undefined if it is zero itself.
Tensor jvp(const Call& call, std::span<const Tensor> tangents);

/// Sees the worst route that this thread's calls take during its life.
class RouteProbe {
 public:
  RouteProbe() : outer_(std::exchange(thread_state.worst_route, Route::native)) {}
  ~RouteProbe() { thread_state.worst_route = std::max(outer_, thread_state.worst_route); }
  RouteProbe(const RouteProbe&) = delete;
  RouteProbe& operator=(const RouteProbe&) = delete;

  Route route() const { return thread_state.worst_route; }

 private:
  Route outer_;
};

std::string_view to_string(Route route);

}  // namespace tenon::detail
