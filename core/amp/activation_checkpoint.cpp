// The modes that a checkpoint restores. autograd/checkpoint.hpp has the mechanism.
#include <tenon/activation_checkpoint.hpp>
#include <tenon/autocast.hpp>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>

#include "autograd/checkpoint.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

/// Draws from `state` for a scope, and then goes on from where the generator was.
class RandomStateGuard {
 public:
  explicit RandomStateGuard(const Tensor& state) : outer_(get_rng_state()) { set_rng_state(state); }
  ~RandomStateGuard() { set_rng_state(outer_); }
  RandomStateGuard(const RandomStateGuard&) = delete;
  RandomStateGuard& operator=(const RandomStateGuard&) = delete;

 private:
  Tensor outer_;
};

}  // namespace

void run_checkpointed(const std::function<void()>& forward, std::function<void()> replay,
                      TensorList inputs, bool preserve_rng_state) {
  // A replay could not bring back the vmap, or the rules for per-sample gradients, around it.
  if (!is_grad_enabled() || checkpoint_suspensions != 0 || RunningVmap::innermost() != nullptr ||
      is_on(kPerSampleLayer)) {
    forward();
    return;
  }
  spoil_recording("it uses an activation checkpoint");
  auto as_before = [replay = std::move(replay), dtype = autocast_dtype(),
                    random_state = preserve_rng_state ? get_rng_state() : Tensor()] {
    std::optional<RandomStateGuard> random;
    if (random_state.defined()) {
      random.emplace(random_state);
    }
    const AutocastGuard autocast(dtype.value_or(kBFloat16), dtype.has_value());
    replay();
  };
  run_in_checkpoint(forward, std::move(as_before), inputs);
}

}  // namespace tenon::detail
