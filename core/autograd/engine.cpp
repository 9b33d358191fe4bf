// The ways into a backward pass: their checks, seeds and modes.
#include <tenon/autograd.hpp>
#include <tenon/operators.hpp>

#include "autograd/accumulator.hpp"
#include "autograd/backward_pass.hpp"
#include "autograd/boundary.hpp"
#include "autograd/history.hpp"
#include "autograd/pass_events.hpp"
#include "autograd/tangents.hpp"
#include "ops/batched.hpp"

namespace tenon {
namespace detail {
namespace {

std::vector<Edge> edges_of(std::string_view caller, std::string_view role, TensorList tensors) {
  if (tensors.empty()) {
    fail("{}: there is no {}", caller, role);
  }
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    if (!tensor.requires_grad()) {
      fail("{}: {} {} does not require grad", caller, role, edges.size());
    }
    edges.push_back(gradient_edge(role == "input" ? history_holder(tensor) : tensor));
  }
  return edges;
}

std::vector<Tensor> seeds_for(std::string_view caller, TensorList outputs, TensorList given) {
  if (!given.empty() && given.size() != outputs.size()) {
    fail("{}: {} gradients for {} outputs", caller, given.size(), outputs.size());
  }
  std::vector<Tensor> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (given.empty() || !given[i].defined()) {
      if (output.numel() != 1) {
        fail("{}: output {} has the shape {}, so it needs a gradient of that shape", caller, i,
             output.sizes());
      }
      if (output.is_complex()) {
        fail("{}: output {} is complex, so it needs a gradient. A loss must be real.", caller, i);
      }
      seeds.push_back(ones_like(output));
    } else if (given[i].sizes() != output.sizes() || given[i].device() != output.device()) {
      fail("{}: output {} is {} on {}, and its gradient {} on {}", caller, i, output.sizes(),
           output.device().str(), given[i].sizes(), given[i].device().str());
    } else {
      seeds.push_back(given[i]);
    }
  }
  return seeds;
}

/// Backward runs in the dtypes that forward chose, and makes ordinary tensors.
struct BackwardMode {
  explicit BackwardMode(bool create_graph) {
    // Inside jvp, gradients have tangents.
    switch_layer(kAutogradLayer, create_graph || in_forward_mode);
  }

  ScopedValue<bool> running{thread_state.in_backward, true};
  ScopedValue<bool> ordinary{thread_state.inference, false};
  WithoutLayers no_autocast{kAutocastLayer | kPerSampleLayer};
};

thread_local std::vector<std::function<void(bool)>>* backward_callbacks = nullptr;

template <class Body>
void with_backward_callbacks(Body body) {
  if (backward_callbacks != nullptr) {
    body();
    return;
  }
  std::vector<std::function<void(bool)>> callbacks;
  size_t called = 0;
  try {
    {
      const ScopedValue collecting(backward_callbacks, &callbacks);
      body();
    }
    while (called < callbacks.size()) {
      callbacks[called++](true);
    }
  } catch (...) {
    while (called < callbacks.size()) {
      callbacks[called++](false);
    }
    throw;
  }
}

}  // namespace

void after_backward(std::function<void(bool)> callback) {
  if (backward_callbacks == nullptr) {
    fail("a gradient was accumulated outside backward()");
  }
  backward_callbacks->push_back(std::move(callback));
}

bool is_inside_backward() { return backward_callbacks != nullptr; }

std::vector<Tensor> gradients_between(std::span<const Edge> roots, std::vector<Tensor> seeds,
                                      std::span<const Edge> targets) {
  const BackwardMode mode(false);
  Pass pass(roots, targets);
  pass.run(std::move(seeds), /*keeps_graph=*/true);
  std::vector<Tensor> gradients;
  for (const Edge& edge : targets) {
    gradients.push_back(pass.take_gradient_of(edge));
  }
  return gradients;
}

constinit thread_local std::vector<Edge>* watched_targets = nullptr;

std::vector<Tensor> gradients_at_boundary(TensorList outputs, std::vector<Tensor> seeds,
                                          std::span<const Edge> boundary) {
  const BackwardMode mode(false);
  const std::vector<Edge> roots = edges_of("grad", "output", outputs);
  Pass pass(roots, boundary, /*stops=*/true);
  pass.run(std::move(seeds), /*keeps_graph=*/true);
  std::vector<Tensor> gradients;
  for (const Edge& edge : boundary) {
    gradients.push_back(pass.take_gradient_of(edge));
  }
  return gradients;
}

}  // namespace detail

using namespace detail;

void autograd::backward(TensorList tensors, TensorList grad_tensors,
                        std::optional<bool> retain_graph, bool create_graph, TensorList inputs) {
  const auto is_mapped = [](const Tensor& x) { return x.defined() && is_batched(x); };
  if (std::ranges::any_of(tensors, is_mapped) || std::ranges::any_of(grad_tensors, is_mapped)) {
    fail(
        "backward: inside vmap each example has its own gradient, and grad holds one. Use "
        "func.grad inside it, or call backward on what vmap returns.");
  }
  spoil_recording("it calls backward(). Call that on its result, or use autograd.grad inside it");
  const BackwardMode mode(create_graph);
  const std::vector<Edge> roots = edges_of("backward", "output", tensors);
  std::vector<Tensor> seeds = seeds_for("backward", tensors, grad_tensors);
  with_backward_callbacks([&] {
    if (inputs.empty()) {
      Pass(roots, std::nullopt).run(std::move(seeds), retain_graph.value_or(create_graph));
      return;
    }
    const std::vector<Edge> targets = edges_of("backward", "input", inputs);
    Pass pass(roots, targets);
    pass.run(std::move(seeds), retain_graph.value_or(create_graph));
    for (size_t i = 0; i < targets.size(); ++i) {
      if (Tensor gradient = pass.take_gradient_of(targets[i]); gradient.defined()) {
        ensure_accumulator(inputs[i]).add(std::move(gradient));
      }
    }
  });
}

std::vector<Tensor> autograd::grad(TensorList outputs, TensorList inputs, TensorList grad_outputs,
                                   std::optional<bool> retain_graph, bool create_graph,
                                   bool allow_unused) {
  const BackwardMode mode(create_graph);
  const std::vector<Edge> roots = edges_of("grad", "output", outputs);
  const std::vector<Edge> targets = edges_of("grad", "input", inputs);
  if (watched_targets != nullptr) [[unlikely]] {
    watched_targets->insert(watched_targets->end(), targets.begin(), targets.end());
  }
  Pass pass(roots, targets);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!allow_unused && !pass.reaches(targets[i])) {
      fail("grad: the outputs do not depend on input {}. Pass allow_unused if that is expected.",
           i);
    }
  }
  pass.run(seeds_for("grad", outputs, grad_outputs), retain_graph.value_or(create_graph));
  std::vector<Tensor> gradients;
  gradients.reserve(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    Tensor found = pass.gradient_of(targets[i]);
    gradients.push_back(is_strided(inputs[i]) ? std::move(found)
                                              : gradient_from_values(inputs[i], found));
  }
  return gradients;
}

}  // namespace tenon
