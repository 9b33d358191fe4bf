// Grad mode and inference mode.
#include <tenon/autograd.hpp>

#include "tensor/thread_state.hpp"

namespace tenon {

using namespace detail;

bool is_grad_enabled() { return is_on(kAutogradLayer); }

bool is_inference_mode_enabled() { return thread_state.inference; }

AutoGradMode::AutoGradMode(bool enabled) : was_enabled_(is_grad_enabled()) {
  switch_layer(kAutogradLayer, enabled && !thread_state.inference);
}

AutoGradMode::~AutoGradMode() { switch_layer(kAutogradLayer, was_enabled_); }

InferenceMode::InferenceMode(bool enabled)
    : was_enabled_(std::exchange(thread_state.inference, enabled)),
      grad_was_enabled_(is_grad_enabled()) {
  switch_layer(kAutogradLayer, !enabled);
}

InferenceMode::~InferenceMode() {
  thread_state.inference = was_enabled_;
  switch_layer(kAutogradLayer, grad_was_enabled_);
}

}  // namespace tenon
