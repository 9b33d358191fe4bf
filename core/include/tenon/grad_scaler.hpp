#pragma once

#include <map>
#include <optional>
#include <tenon/optim.hpp>

namespace tenon::detail {
struct ForeignOptimizer;
}

namespace tenon::amp {

/// Scales the loss so that float16 gradients do not underflow, and skips the steps in which they
/// overflowed. Each iteration goes:
///
///     scaler.scale(loss).backward();
///     scaler.unscale_(optimizer);  // optional: to clip or look at the true gradients
///     scaler.step(optimizer);
///     scaler.update();
class GradScaler {
 public:
  /// If it is not `enabled`, step() only steps, and the rest does nothing.
  explicit GradScaler(double init_scale = 65536, double growth_factor = 2,
                      double backoff_factor = 0.5, int64_t growth_interval = 2000,
                      bool enabled = true);

  Tensor scale(const Tensor& output) const;
  /// Divides the gradients by the scale, in place, and waits to learn whether they are finite. At
  /// most once per optimizer and update().
  void unscale_(const optim::Optimizer& optimizer);
  /// Unscales, unless that was done, and steps if every gradient is finite. Otherwise it changes no
  /// parameter and no state of the optimizer. Returns whether it stepped.
  bool step(optim::Optimizer& optimizer);
  /// Lowers the scale after a gradient that was not finite, and raises it after `growth_interval`
  /// iterations without one; or sets it.
  void update(std::optional<double> new_scale = {});

  bool is_enabled() const { return enabled_; }
  double get_scale() const { return enabled_ ? scale_ : 1; }
  double get_growth_factor() const { return growth_factor_; }
  double get_backoff_factor() const { return backoff_factor_; }
  int64_t get_growth_interval() const { return growth_interval_; }
  void set_growth_factor(double factor);
  void set_backoff_factor(double factor);
  void set_growth_interval(int64_t interval);

  /// PyTorch's five numbers, or none if it is not enabled.
  FlatState state_dict() const;
  void load_state_dict(const FlatState& saved);

 private:
  friend detail::ForeignOptimizer;

  struct Unscaled {
    bool finite;
    bool stepped = false;
  };

  /// For an optimizer of any type, which `key` stands for until update(). The caller steps
  /// if may_step returns true.
  void unscale(const void* key, TensorList parameters);
  bool may_step(const void* key, TensorList parameters);

  bool enabled_;
  float scale_ = 1;
  double growth_factor_ = 2;
  double backoff_factor_ = 0.5;
  int64_t growth_interval_ = 2000;
  int64_t growth_tracker_ = 0;
  std::map<const void*, Unscaled> unscaled_;
};

}  // namespace tenon::amp
