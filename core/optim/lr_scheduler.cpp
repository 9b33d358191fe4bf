// The classes that apply a schedule to an optimizer.
#include <algorithm>
#include <limits>
#include <tenon/lr_scheduler.hpp>

#include "optim/arguments.hpp"
#include "optim/schedules.hpp"
#include "tensor/recorder.hpp"

namespace tenon::optim {

using namespace detail;

LRScheduler::LRScheduler(Optimizer& optimizer, Rule rule)
    : optimizer_(optimizer), rule_(std::move(rule)) {
  LRScheduler::apply(0);
}

void LRScheduler::apply(int64_t epoch) {
  for (OptimizerParamGroup& group : optimizer_.param_groups()) {
    const double lr = group.options().get_lr();
    group.initial_lr = group.initial_lr.value_or(lr);
    group.options().set_lr(rule_(epoch, lr, *group.initial_lr));
  }
}

void LRScheduler::step() {
  spoil_recording("it calls a scheduler's step()");
  apply(last_epoch_ + 1);
  ++last_epoch_;
}

std::vector<double> LRScheduler::get_last_lr() const {
  std::vector<double> rates;
  for (const OptimizerParamGroup& group : optimizer_.param_groups()) {
    rates.push_back(group.options().get_lr());
  }
  return rates;
}

FlatState LRScheduler::state_dict() const { return {.numbers = {{"last_epoch", last_epoch_}}}; }

void LRScheduler::load_state_dict(const FlatState& saved) {
  last_epoch_ = saved_count(saved, "last_epoch");
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor)
    : LRScheduler(optimizer,
                  [factor = std::move(factor)](int64_t epoch, double, double initial_lr) {
                    return initial_lr * factor(epoch);
                  }) {}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : LRScheduler(optimizer, [=](int64_t epoch, double lr, double) {
        return schedules::step(epoch, lr, step_size, gamma);
      }) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma)
    : LRScheduler(optimizer, [gamma, at = std::move(milestones)](int64_t epoch, double lr, double) {
        return schedules::multi_step(epoch, lr, at, gamma);
      }) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler(optimizer, [=](int64_t epoch, double lr, double) {
        return schedules::exponential(epoch, lr, gamma);
      }) {}

ConstantLR::ConstantLR(Optimizer& optimizer, double factor, int64_t total_iters)
    : LRScheduler(optimizer, [=](int64_t epoch, double lr, double) {
        return schedules::constant(epoch, lr, factor, total_iters);
      }) {}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   int64_t total_iters)
    : LRScheduler(optimizer, [=](int64_t epoch, double lr, double) {
        return schedules::linear(epoch, lr, start_factor, end_factor, total_iters);
      }) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min)
    : LRScheduler(optimizer, [=](int64_t epoch, double lr, double initial_lr) {
        return schedules::cosine(epoch, lr, initial_lr, t_max, eta_min);
      }) {}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0,
                                                         int64_t t_mult, double eta_min)
    : LRScheduler(optimizer, [=](int64_t epoch, double, double initial_lr) {
        return schedules::warm_restarts(epoch, initial_lr, t_0, t_mult, eta_min);
      }) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps,
                       const OneCycleOptions& options)
    : LRScheduler(optimizer), max_lr_(max_lr), total_steps_(total_steps), options_(options) {
  OneCycleLR::apply(0);
}

void OneCycleLR::apply(int64_t epoch) {
  const double start = max_lr_ / options_.div_factor;
  const double lr = schedules::one_cycle(epoch, start, max_lr_, start / options_.final_div_factor,
                                         total_steps_, options_);
  const double momentum = schedules::one_cycle(epoch, options_.max_momentum, options_.base_momentum,
                                               options_.max_momentum, total_steps_, options_);
  for (OptimizerParamGroup& group : optimizer().param_groups()) {
    if (options_.cycle_momentum) {
      const auto fields = group.options().fields();
      const auto found = fields.find(fields.contains("momentum") ? "momentum" : "betas.0");
      if (found == fields.end()) {
        fail<ValueError>("OneCycleLR: cycle_momentum needs an optimizer with momentum");
      }
      *found->second = momentum;
    }
    group.initial_lr = start;
    group.options().set_lr(lr);
  }
}

SequentialLR::SequentialLR(Optimizer& optimizer,
                           std::vector<std::shared_ptr<LRScheduler>> schedulers,
                           std::vector<int64_t> milestones)
    : LRScheduler(optimizer),
      schedulers_(std::move(schedulers)),
      milestones_(std::move(milestones)) {
  if (schedulers_.size() != milestones_.size() + 1 || !std::ranges::is_sorted(milestones_)) {
    fail<ValueError>(
        "SequentialLR: {} schedules and the milestones {}; expected one fewer of those, in order",
        schedulers_.size(), IntArrayRef(milestones_));
  }
  for (const auto& scheduler : schedulers_) {
    if (!scheduler || &scheduler->optimizer_ != &optimizer) {
      fail<ValueError>("SequentialLR: a schedule is not one of this optimizer");
    }
  }
  SequentialLR::apply(0);
}

void SequentialLR::apply(int64_t epoch) {
  const auto passed = std::ranges::upper_bound(milestones_, epoch) - milestones_.begin();
  const int64_t own_epoch = passed == 0 ? epoch : epoch - milestones_[passed - 1];
  if (own_epoch == 0) {
    for (OptimizerParamGroup& group : optimizer().param_groups()) {
      group.options().set_lr(group.initial_lr.value_or(group.options().get_lr()));
    }
  }
  schedulers_[passed]->apply(own_epoch);
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const PlateauOptions& options)
    : optimizer_(optimizer),
      options_(options),
      plateau_{.best = (options.maximize ? -1 : 1) * std::numeric_limits<double>::infinity()} {
  schedules::reduced(1, options);  // checks the factor now, and not at the first plateau
}

void ReduceLROnPlateau::step(double metric) {
  spoil_recording("it calls a scheduler's step()");
  if (schedules::observe(plateau_, metric, options_)) {
    for (OptimizerParamGroup& group : optimizer_.param_groups()) {
      group.options().set_lr(schedules::reduced(group.options().get_lr(), options_));
    }
  }
}

FlatState ReduceLROnPlateau::state_dict() const {
  return {.numbers = {{"best", plateau_.best},
                      {"num_bad_epochs", plateau_.num_bad_epochs},
                      {"cooldown_counter", plateau_.cooldown_counter}}};
}

void ReduceLROnPlateau::load_state_dict(const FlatState& saved) {
  plateau_ = {saved_number(saved, "best"), saved_count(saved, "num_bad_epochs"),
              saved_count(saved, "cooldown_counter")};
}

}  // namespace tenon::optim
