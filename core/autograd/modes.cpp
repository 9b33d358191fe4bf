// Grad mode and inference mode.
#include <tenon/autograd.hpp>

#include "autograd/tangents.hpp"

namespace tenon {

using namespace detail;

bool is_grad_enabled() { return is_on(kAutogradLayer) && !(in_forward_mode && skips_history); }

bool is_inference_mode_enabled() { return thread_state.inference; }

AutoGradMode::AutoGradMode(bool enabled) : was_enabled_(is_grad_enabled()) {
  set_grad_mode(enabled);
}

AutoGradMode::~AutoGradMode() { set_grad_mode(was_enabled_); }

InferenceMode::InferenceMode(bool enabled)
    : was_enabled_(std::exchange(thread_state.inference, enabled)),
      grad_was_enabled_(is_on(kAutogradLayer)) {
  switch_layer(kAutogradLayer, !enabled);
}

InferenceMode::~InferenceMode() {
  thread_state.inference = was_enabled_;
  switch_layer(kAutogradLayer, grad_was_enabled_);
}

}  // namespace tenon
