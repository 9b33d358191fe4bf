// Optimizers. Their formulas, options and defaults are PyTorch's.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tenon/error.hpp>
#include <tenon/flat_state.hpp>
#include <tuple>
#include <vector>

namespace tenon::optim {

/// Declares an option: `name(value)` sets it and can be chained, and `name()` reads it.
#define TENON_SETTING(Type, name, initial)                 \
 public:                                                   \
  auto& name(Type value) {                                 \
    name##_ = value;                                       \
    return *this;                                          \
  }                                                        \
  Type name() const { return static_cast<Type>(name##_); } \
                                                           \
 private:                                                  \
  double name##_ = (initial)

class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;

  virtual double get_lr() const = 0;
  virtual void set_lr(double lr) = 0;
  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  /// Throws ValueError for a value that is out of range.
  virtual void check() const = 0;
  /// Every option, by its name in a FlatState.
  virtual std::map<std::string, double*> fields() = 0;
};

class SGDOptions : public OptimizerOptions {
  TENON_SETTING(double, lr, 1e-3);
  TENON_SETTING(double, momentum, 0);
  TENON_SETTING(double, dampening, 0);
  TENON_SETTING(double, weight_decay, 0);
  TENON_SETTING(bool, nesterov, false);
  TENON_SETTING(bool, maximize, false);

 public:
  SGDOptions(double rate = 1e-3) : lr_(rate) {}

  double get_lr() const override { return lr_; }
  void set_lr(double rate) override { lr_ = rate; }
  std::unique_ptr<OptimizerOptions> clone() const override;
  void check() const override;
  std::map<std::string, double*> fields() override;
};

/// What an optimizer keeps for one parameter, under PyTorch's names. `step` is a float32 tensor of
/// no dimensions on the host. The others have the parameter's shape, dtype and device.
using ParamState = std::map<std::string, Tensor>;

/// Parameters that share options. Without options of its own it gets the optimizer's defaults.
class OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> params, std::unique_ptr<OptimizerOptions> options = {})
      : params_(std::move(params)), options_(std::move(options)) {}
  OptimizerParamGroup(const OptimizerParamGroup& other)
      : initial_lr(other.initial_lr),
        params_(other.params_),
        options_(other.options_ ? other.options_->clone() : nullptr) {}
  OptimizerParamGroup(OptimizerParamGroup&&) = default;
  OptimizerParamGroup& operator=(OptimizerParamGroup&&) = default;

  const std::vector<Tensor>& params() const { return params_; }
  bool has_options() const { return options_ != nullptr; }
  /// Each throws unless it has options, as a group in an optimizer does.
  OptimizerOptions& options() { return own_options(); }
  const OptimizerOptions& options() const { return own_options(); }

  /// The learning rate before any schedule changed it. The first schedule sets it.
  std::optional<double> initial_lr;

 private:
  friend class Optimizer;
  OptimizerOptions& own_options() const {
    if (!has_options()) {
      throw Error("this parameter group has no options until it is added to an optimizer");
    }
    return *options_;
  }

  std::vector<Tensor> params_;
  std::unique_ptr<OptimizerOptions> options_;
};

class Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;

  virtual ~Optimizer() = default;
  Optimizer(Optimizer&&) = default;

  /// Updates every parameter that has a gradient. `closure` runs first, with recording on, and its
  /// result is returned.
  Tensor step(const LossClosure& closure = nullptr);
  void zero_grad(bool set_to_none = true);

  /// Throws ValueError for a tensor that is not a leaf, or is there already.
  void add_param_group(OptimizerParamGroup group);
  std::span<OptimizerParamGroup> param_groups() { return groups_; }
  std::span<const OptimizerParamGroup> param_groups() const { return groups_; }
  const OptimizerOptions& defaults() const { return *defaults_; }
  /// Those of all groups, in order.
  std::vector<Tensor> parameters() const;
  /// One for each of parameters().
  std::span<ParamState> state() { return states_; }

  /// Its tensors are the optimizer's own, which later steps change.
  FlatState state_dict() const;
  /// Copies the options and the state. If they do not fit, it throws ValueError and has
  /// changed nothing.
  void load_state_dict(const FlatState& saved);

 protected:
  Optimizer(std::vector<OptimizerParamGroup> groups, std::unique_ptr<OptimizerOptions> defaults);

  /// `options` has the type of the defaults.
  virtual void update_one(const Tensor& param, const Tensor& grad, ParamState& state,
                          const OptimizerOptions& options) = 0;

 private:
  std::unique_ptr<OptimizerOptions> defaults_;
  std::vector<OptimizerParamGroup> groups_;
  std::vector<ParamState> states_;
};

}  // namespace tenon::optim

namespace tenon::detail {

/// With `kDecoupled`, weight decay shrinks the parameter and stays out of the moments.
template <bool kDecoupled>
class BasicAdamOptions : public optim::OptimizerOptions {
  TENON_SETTING(double, lr, 1e-3);
  TENON_SETTING(double, eps, 1e-8);
  TENON_SETTING(double, weight_decay, kDecoupled ? 1e-2 : 0);
  TENON_SETTING(bool, amsgrad, false);
  TENON_SETTING(bool, maximize, false);
  std::tuple<double, double> betas_{0.9, 0.999};

 public:
  BasicAdamOptions(double rate = 1e-3) : lr_(rate) {}

  auto& betas(std::tuple<double, double> value) {
    betas_ = value;
    return *this;
  }
  std::tuple<double, double> betas() const { return betas_; }

  double get_lr() const override { return lr_; }
  void set_lr(double rate) override { lr_ = rate; }
  std::unique_ptr<optim::OptimizerOptions> clone() const override;
  void check() const override;
  std::map<std::string, double*> fields() override;
};
extern template class BasicAdamOptions<false>;
extern template class BasicAdamOptions<true>;

#undef TENON_SETTING

/// A single fused op that updates a parameter and its state in place, and is not recorded. State
/// that is missing is made.
void step_parameter(const Tensor& param, const Tensor& grad, optim::ParamState& state,
                    const optim::SGDOptions& options);
template <bool kDecoupled>
void step_parameter(Tensor param, const Tensor& grad, optim::ParamState& state,
                    const BasicAdamOptions<kDecoupled>& options);

template <class Options>
class FusedOptimizer : public optim::Optimizer {
 public:
  explicit FusedOptimizer(std::vector<optim::OptimizerParamGroup> groups,
                          const Options& defaults = {})
      : Optimizer(std::move(groups), defaults.clone()) {}
  explicit FusedOptimizer(std::vector<Tensor> params, const Options& defaults = {})
      : Optimizer(std::vector(1, optim::OptimizerParamGroup(std::move(params))), defaults.clone()) {
  }
  FusedOptimizer(std::initializer_list<Tensor> params, const Options& defaults)
      : FusedOptimizer(std::vector<Tensor>(params), defaults) {}

 private:
  void update_one(const Tensor& param, const Tensor& grad, optim::ParamState& state,
                  const optim::OptimizerOptions& options) override {
    step_parameter(param, grad, state, static_cast<const Options&>(options));
  }
};

}  // namespace tenon::detail

namespace tenon::optim {

using AdamOptions = detail::BasicAdamOptions<false>;
using AdamWOptions = detail::BasicAdamOptions<true>;

using SGD = detail::FusedOptimizer<SGDOptions>;
using Adam = detail::FusedOptimizer<AdamOptions>;
using AdamW = detail::FusedOptimizer<AdamWOptions>;

}  // namespace tenon::optim
