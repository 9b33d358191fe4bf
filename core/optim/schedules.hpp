// The formulas of the learning-rate schedules, which the C++ and Python classes share. Those that
// take `lr` give the rate of `epoch` from that of the epoch before, so that several schedules can
// act on one optimizer.
#pragma once

#include <tenon/lr_scheduler.hpp>

namespace tenon::detail::schedules {

using optim::OneCycleOptions;
using optim::PlateauOptions;

double step(int64_t epoch, double lr, int64_t step_size, double gamma);
double multi_step(int64_t epoch, double lr, const std::vector<int64_t>& milestones, double gamma);
double exponential(int64_t epoch, double lr, double gamma);
double constant(int64_t epoch, double lr, double factor, int64_t total_iters);
double linear(int64_t epoch, double lr, double start_factor, double end_factor,
              int64_t total_iters);
double cosine(int64_t epoch, double lr, double initial_lr, int64_t t_max, double eta_min);
/// `epoch` may be fractional.
double warm_restarts(double epoch, double initial_lr, int64_t t_0, int64_t t_mult, double eta_min);
/// A value that goes from `start` to `peak`, and then to `end`: with three phases, by way of
/// `start`.
double one_cycle(int64_t epoch, double start, double peak, double end, int64_t total_steps,
                 const OneCycleOptions& options);

/// Takes in one epoch's metric, and returns whether the rates are to be reduced now.
bool observe(Plateau& plateau, double metric, const PlateauOptions& options);
double reduced(double lr, const PlateauOptions& options);

}  // namespace tenon::detail::schedules
