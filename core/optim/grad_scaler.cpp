#include <algorithm>
#include <limits>
#include <tenon/autograd.hpp>
#include <tenon/grad_scaler.hpp>
#include <tenon/operators.hpp>

#include "optim/arguments.hpp"
#include "runtime/dtypes.hpp"
#include "tensor/recorder.hpp"

namespace tenon::amp {

using namespace detail;

namespace {

constexpr std::string_view kOwner = "GradScaler";
constexpr std::string_view kScaleIsUnguarded = "it uses a GradScaler, whose scale no guard sees";
constexpr double kLargestScale = std::numeric_limits<float>::max();

float checked_scale(double scale) {
  // A long run of skipped steps ends at 0, and its checkpoint has to load.
  expect(scale >= 0 && scale <= kLargestScale, kOwner, "the scale", scale,
         "a finite float32, 0 or more");
  return static_cast<float>(scale);
}

/// Reads one number back from each device, and makes no copy of a gradient.
bool all_finite(TensorList tensors) {
  std::map<const DeviceState*, Tensor> totals;
  for (const Tensor& x : tensors) {
    Tensor& total = totals[&x.device().state()];
    if (!total.defined()) {
      total = zeros({}, dtype(kFloat32).device(x.device()));
    }
    // Both extremes pass NaN on, and zero times an infinity is NaN too.
    total.add_(amax(x).mul_(0)).add_(amin(x).mul_(0));
  }
  return std::ranges::all_of(
      totals, [](const auto& entry) { return entry.second.template item<double>() == 0; });
}

}  // namespace

GradScaler::GradScaler(double init_scale, double growth_factor, double backoff_factor,
                       int64_t growth_interval, bool enabled)
    : enabled_(enabled) {
  if (enabled) {
    scale_ = checked_scale(init_scale);
    set_growth_factor(growth_factor);
    set_backoff_factor(backoff_factor);
    set_growth_interval(growth_interval);
  }
}

void GradScaler::set_growth_factor(double factor) {
  expect(factor > 1, kOwner, "growth_factor", factor, "more than 1");
  growth_factor_ = factor;
}

void GradScaler::set_backoff_factor(double factor) {
  expect(factor > 0 && factor < 1, kOwner, "backoff_factor", factor, "between 0 and 1");
  backoff_factor_ = factor;
}

void GradScaler::set_growth_interval(int64_t interval) {
  expect(interval > 0, kOwner, "growth_interval", interval, "1 or more");
  growth_interval_ = interval;
}

Tensor GradScaler::scale(const Tensor& output) const {
  if (!enabled_) {
    return output;
  }
  spoil_recording(kScaleIsUnguarded);
  // The dtype of a product with a float32 tensor of no dimensions, which the scale is in PyTorch.
  return (output.dim() == 0 ? output.to(widened(output.dtype())) : output) * scale_;
}

void GradScaler::unscale(const void* key, TensorList parameters) {
  if (!enabled_) {
    return;
  }
  spoil_recording(kScaleIsUnguarded);
  if (const auto found = unscaled_.find(key); found != unscaled_.end()) {
    fail("GradScaler: {}() has already been called for this optimizer since the last update()",
         found->second.stepped ? "step" : "unscale_");
  }
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    if (Tensor gradient = parameter.grad(); gradient.defined() && gradient.numel() != 0) {
      if (gradient.dtype() == kFloat16) {
        fail<ValueError>(
            "GradScaler: float16 gradients would underflow when they are unscaled. Keep the "
            "parameters in float32, and use autocast.");
      }
      gradients.push_back(std::move(gradient));
    }
  }
  const NoGradGuard no_grad;
  for (const Tensor& gradient : gradients) {
    gradient.mul_(1 / scale_);
  }
  unscaled_[key] = {.finite = all_finite(gradients)};
}

bool GradScaler::may_step(const void* key, TensorList parameters) {
  if (!enabled_) {
    return true;
  }
  if (const auto found = unscaled_.find(key); found == unscaled_.end() || found->second.stepped) {
    unscale(key, parameters);
  }
  Unscaled& unscaled = unscaled_.at(key);
  unscaled.stepped = true;
  return unscaled.finite;
}

void GradScaler::unscale_(const optim::Optimizer& optimizer) {
  const std::vector<Tensor> parameters = optimizer.parameters();
  unscale(&optimizer, parameters);
}

bool GradScaler::step(optim::Optimizer& optimizer) {
  const std::vector<Tensor> parameters = optimizer.parameters();
  const bool steps = may_step(&optimizer, parameters);
  if (steps) {
    optimizer.step();
  }
  return steps;
}

void GradScaler::update(std::optional<double> new_scale) {
  if (!enabled_) {
    return;
  }
  spoil_recording(kScaleIsUnguarded);
  if (new_scale) {
    scale_ = checked_scale(*new_scale);
  } else if (unscaled_.empty()) {
    fail("GradScaler: update() needs a step() or an unscale_() since the last update()");
  } else if (std::ranges::any_of(unscaled_,
                                 [](const auto& entry) { return !entry.second.finite; })) {
    scale_ = static_cast<float>(scale_ * backoff_factor_);
    growth_tracker_ = 0;
  } else if (++growth_tracker_ >= growth_interval_) {
    const double grown = scale_ * growth_factor_;
    scale_ = grown <= kLargestScale ? static_cast<float>(grown) : scale_;
    growth_tracker_ = 0;
  }
  unscaled_.clear();
}

FlatState GradScaler::state_dict() const {
  if (!enabled_) {
    return {};
  }
  return {.numbers = {{"scale", scale_},
                      {"growth_factor", growth_factor_},
                      {"backoff_factor", backoff_factor_},
                      {"growth_interval", growth_interval_},
                      {"_growth_tracker", growth_tracker_}}};
}

void GradScaler::load_state_dict(const FlatState& saved) {
  if (!enabled_) {
    return;
  }
  if (saved.numbers.empty()) {
    fail("load_state_dict: the state is empty, as that of a GradScaler is that is not enabled");
  }
  GradScaler loaded(saved_number(saved, "scale"), saved_number(saved, "growth_factor"),
                    saved_number(saved, "backoff_factor"), saved_count(saved, "growth_interval"));
  loaded.growth_tracker_ = saved_count(saved, "_growth_tracker");
  loaded.unscaled_ = std::move(unscaled_);
  *this = std::move(loaded);
}

}  // namespace tenon::amp
