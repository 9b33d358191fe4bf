#include "optim/schedules.hpp"

#include <algorithm>
#include <numbers>

#include "optim/arguments.hpp"

namespace tenon::detail::schedules {
namespace {

/// From 1 at 0 down to 0 at 1, along half a cosine.
double falling(double fraction) { return (1 + std::cos(std::numbers::pi * fraction)) / 2; }

void expect_positive(std::string_view owner, std::string_view name, int64_t value) {
  expect(value > 0, owner, name, value, "1 or more");
}

}  // namespace

double step(int64_t epoch, double lr, int64_t step_size, double gamma) {
  expect_positive("StepLR", "step_size", step_size);
  return epoch != 0 && epoch % step_size == 0 ? lr * gamma : lr;
}

double multi_step(int64_t epoch, double lr, const std::vector<int64_t>& milestones, double gamma) {
  return lr * std::pow(gamma, std::ranges::count(milestones, epoch));
}

double exponential(int64_t epoch, double lr, double gamma) { return epoch == 0 ? lr : lr * gamma; }

double constant(int64_t epoch, double lr, double factor, int64_t total_iters) {
  expect(factor > 0 && factor <= 1, "ConstantLR", "factor", factor, "more than 0, and at most 1");
  if (epoch == 0) {
    return lr * factor;
  }
  return epoch == total_iters ? lr / factor : lr;
}

double linear(int64_t epoch, double lr, double start_factor, double end_factor,
              int64_t total_iters) {
  expect(start_factor > 0 && start_factor <= 1, "LinearLR", "start_factor", start_factor,
         "more than 0, and at most 1");
  expect(end_factor >= 0 && end_factor <= 1, "LinearLR", "end_factor", end_factor, "0 to 1");
  if (epoch == 0) {
    return lr * start_factor;
  }
  const double rise = end_factor - start_factor;
  return epoch > total_iters ? lr
                             : lr * (1 + rise / (total_iters * start_factor + (epoch - 1) * rise));
}

double cosine(int64_t epoch, double lr, double initial_lr, int64_t t_max, double eta_min) {
  expect_positive("CosineAnnealingLR", "T_max", t_max);
  const auto height = [&](int64_t at) { return falling(static_cast<double>(at) / t_max); };
  if (epoch == 0) {
    return lr;
  }
  // No ratio leads up from the bottom of the curve.
  if ((epoch - 1) % t_max == 0 && (epoch - 1) / t_max % 2 == 1) {
    return lr + (initial_lr - eta_min) * (1 - height(1));
  }
  return eta_min + (lr - eta_min) * height(epoch) / height(epoch - 1);
}

double warm_restarts(double epoch, double initial_lr, int64_t t_0, int64_t t_mult, double eta_min) {
  constexpr std::string_view kOwner = "CosineAnnealingWarmRestarts";
  expect_positive(kOwner, "T_0", t_0);
  expect_positive(kOwner, "T_mult", t_mult);
  expect(epoch >= 0 && std::isfinite(epoch), kOwner, "the epoch", epoch, "0 or more");
  auto period = static_cast<double>(t_0);
  if (t_mult == 1) {
    epoch = std::fmod(epoch, period);
  }
  while (epoch >= period) {
    epoch -= period;
    period *= t_mult;
  }
  return eta_min + (initial_lr - eta_min) * falling(epoch / period);
}

double one_cycle(int64_t epoch, double start, double peak, double end, int64_t total_steps,
                 const OneCycleOptions& options) {
  expect_positive("OneCycleLR", "total_steps", total_steps);
  expect(options.pct_start >= 0 && options.pct_start <= 1, "OneCycleLR", "pct_start",
         options.pct_start, "0 to 1");
  expect(epoch <= total_steps, "OneCycleLR", "the step", epoch, "at most total_steps");
  const auto between = [&](double first_epoch, double last_epoch, double from, double to) {
    // A phase of no length is at its end.
    const double done =
        last_epoch == first_epoch ? 1 : (epoch - first_epoch) / (last_epoch - first_epoch);
    return to + (from - to) * (options.anneal_linearly ? 1 - done : falling(done));
  };
  const double top = options.pct_start * total_steps - 1;
  const auto last = static_cast<double>(total_steps - 1);
  if (epoch <= top) {
    return between(0, top, start, peak);
  }
  if (!options.three_phase) {
    return between(top, last, peak, end);
  }
  return epoch <= 2 * top ? between(top, 2 * top, peak, start) : between(2 * top, last, start, end);
}

bool observe(Plateau& plateau, double metric, const PlateauOptions& options) {
  const double margin = options.maximize ? options.threshold : -options.threshold;
  const double bar =
      options.relative_threshold ? plateau.best * (1 + margin) : plateau.best + margin;
  if (options.maximize ? metric > bar : metric < bar) {
    plateau.best = metric;
    plateau.num_bad_epochs = 0;
  } else {
    ++plateau.num_bad_epochs;
  }
  if (plateau.cooldown_counter > 0) {
    --plateau.cooldown_counter;
    plateau.num_bad_epochs = 0;
  }
  if (plateau.num_bad_epochs <= options.patience) {
    return false;
  }
  plateau.cooldown_counter = options.cooldown;
  plateau.num_bad_epochs = 0;
  return true;
}

double reduced(double lr, const PlateauOptions& options) {
  expect(options.factor < 1, "ReduceLROnPlateau", "factor", options.factor, "less than 1");
  const double lower = std::max(lr * options.factor, options.min_lr);
  return lr - lower > options.eps ? lower : lr;
}

}  // namespace tenon::detail::schedules
