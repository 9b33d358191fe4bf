// Optimizer steps, schedules, clipping, loss scaling and determinism.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tenon/clip_grad.hpp>
#include <tenon/determinism.hpp>
#include <tenon/grad_scaler.hpp>
#include <tenon/lr_scheduler.hpp>

#include "bindings.hpp"
#include "optim/saved_state.hpp"
#include "optim/schedules.hpp"

namespace tenon::detail {

/// Lets a GradScaler serve an optimizer that is written in Python.
struct ForeignOptimizer {
  static void unscale(amp::GradScaler& scaler, nanobind::handle optimizer,
                      const std::vector<Tensor>& parameters) {
    scaler.unscale(optimizer.ptr(), parameters);
  }
  static bool may_step(amp::GradScaler& scaler, nanobind::handle optimizer,
                       const std::vector<Tensor>& parameters) {
    return scaler.may_step(optimizer.ptr(), parameters);
  }
};

}  // namespace tenon::detail

namespace tenon::python {
namespace {

using namespace optim;
namespace schedules = detail::schedules;
using Tensors = std::vector<Tensor>;
using Numbers = std::map<std::string, double>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Steps each parameter, and returns the states. Given no parameters, it checks the options.
template <class Options>
std::vector<ParamState> step_group(const Numbers& numbers, const Tensors& params,
                                   std::vector<ParamState> states) {
  Options options;
  for (const auto& [name, field] : options.fields()) {
    const auto found = numbers.find(name);
    if (found == numbers.end()) {
      throw std::invalid_argument("optimizer: a parameter group has no number for " + name);
    }
    *field = found->second;
  }
  if (params.empty()) {
    options.check();
  }
  for (size_t i = 0; i < params.size(); ++i) {
    detail::step_parameter(params[i], params[i].grad(), states.at(i), options);
  }
  return states;
}

void add_schedules(nb::module_& module) {
  module.def("_step_lr", schedules::step);
  module.def("_multi_step_lr", schedules::multi_step);
  module.def("_exponential_lr", schedules::exponential);
  module.def("_constant_lr", schedules::constant);
  module.def("_linear_lr", schedules::linear);
  module.def("_cosine_lr", schedules::cosine);
  module.def("_warm_restarts_lr", schedules::warm_restarts);
  module.def("_one_cycle",
             [](int64_t epoch, double start, double peak, double end, int64_t total_steps,
                double pct_start, bool linear, bool three_phase) {
               return schedules::one_cycle(
                   epoch, start, peak, end, total_steps,
                   {.pct_start = pct_start, .anneal_linearly = linear, .three_phase = three_phase});
             });
  module.def("_observe_plateau", [](double metric, std::tuple<double, int64_t, int64_t> state,
                                    bool maximize, int64_t patience, double threshold,
                                    bool relative, int64_t cooldown) {
    detail::Plateau plateau{std::get<0>(state), std::get<1>(state), std::get<2>(state)};
    const bool reduces = schedules::observe(plateau, metric,
                                            {.maximize = maximize,
                                             .patience = patience,
                                             .threshold = threshold,
                                             .relative_threshold = relative,
                                             .cooldown = cooldown});
    return std::tuple(reduces, plateau.best, plateau.num_bad_epochs, plateau.cooldown_counter);
  });
  module.def("_reduced_lr", [](double lr, double factor, double min_lr, double eps) {
    return schedules::reduced(lr, {.factor = factor, .min_lr = min_lr, .eps = eps});
  });
}

void add_scaler(nb::module_& module) {
  using amp::GradScaler;
  nb::class_<GradScaler>(module, "_GradScaler")
      .def(nb::init<double, double, double, int64_t, bool>())
      .def("_scale", &GradScaler::scale)
      .def("_unscale", detail::ForeignOptimizer::unscale, WithoutGil())
      .def("_may_step", detail::ForeignOptimizer::may_step, WithoutGil())
      .def("_update", &GradScaler::update, nb::arg().none())
      .def("_state", [](const GradScaler& self) { return self.state_dict().numbers; })
      .def("_load", [](GradScaler& self,
                       Numbers numbers) { self.load_state_dict({.numbers = std::move(numbers)}); })
      .def("is_enabled", &GradScaler::is_enabled)
      .def("get_scale", &GradScaler::get_scale)
      .def("get_growth_factor", &GradScaler::get_growth_factor)
      .def("get_backoff_factor", &GradScaler::get_backoff_factor)
      .def("get_growth_interval", &GradScaler::get_growth_interval)
      .def("set_growth_factor", &GradScaler::set_growth_factor, "new_factor"_a)
      .def("set_backoff_factor", &GradScaler::set_backoff_factor, "new_factor"_a)
      .def("set_growth_interval", &GradScaler::set_growth_interval, "new_interval"_a);
}

const Bindings bindings([](nb::module_& module) {
  module.def("_sgd", step_group<SGDOptions>, WithoutGil());
  module.def("_adam", step_group<AdamOptions>, WithoutGil());
  module.def("_adamw", step_group<AdamWOptions>, WithoutGil());
  module.def("_restored_state", detail::restored_state);
  add_schedules(module);
  add_scaler(module);
  module.def("_clip_grad_norm", nn::utils::clip_grad_norm_, WithoutGil());
  module.def("_clip_grad_value", nn::utils::clip_grad_value_, WithoutGil());
  module.def("use_deterministic_algorithms", use_deterministic_algorithms, "mode"_a, nb::kw_only(),
             "warn_only"_a = false,
             "Passes over kernels that declare that they are not deterministic. With warn_only, a "
             "call that has no other route on its device uses one after all, and logs a warning.");
  module.def("are_deterministic_algorithms_enabled", are_deterministic_algorithms_enabled,
             "Whether use_deterministic_algorithms is on.");
  module.def("is_deterministic_algorithms_warn_only_enabled",
             is_deterministic_algorithms_warn_only_enabled,
             "Whether use_deterministic_algorithms was given warn_only.");
});

}  // namespace
}  // namespace tenon::python
