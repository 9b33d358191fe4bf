#include "models/models.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tenon/tenon.hpp>

#include "checks/device_access.hpp"
#include "checks/values.hpp"
#include "checks/verdict.hpp"
#include "models/networks.hpp"

namespace tenon::conformance {
namespace {

constexpr int kTrainingSteps = 4;
constexpr int kInferenceSteps = 2;
/// Lifts float16 gradients out of the subnormal range, and leaves them far from overflow.
constexpr double kLossScale = 1024;

void run(const Network& network, Trace& trace, std::optional<DType> autocast) {
  const InferenceMode inference(!trace.is_training());
  amp::GradScaler scaler(kLossScale, 2, 0.5, 2000, /*enabled=*/autocast == kFloat16);
  std::unique_ptr<optim::Optimizer> optimizer;
  for (int step = 1; step <= (trace.is_training() ? kTrainingSteps : kInferenceSteps); ++step) {
    trace.begin_step(step);
    Tensor loss;
    {
      const AutocastGuard guard(autocast.value_or(kBFloat16), autocast.has_value());
      loss = trace.show("the loss", network.loss(trace));
    }
    if (!trace.is_training()) {
      continue;
    }
    if (!optimizer) {
      optimizer = network.optimizer(trace.parameters());
    }
    scaler.scale(loss).backward();
    scaler.unscale_(*optimizer);
    trace.show_gradients();
    scaler.step(*optimizer);
    scaler.update();
    trace.show_state();
    optimizer->zero_grad();
  }
}

double norm(const HostArray& values, const HostArray* minus = nullptr) {
  double squares = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    squares += std::pow(values.real(i) - (minus != nullptr ? minus->real(i) : 0), 2);
  }
  return std::sqrt(squares);
}

void compare(const Case& c, const Observation& seen, const Observation& wanted) {
  if (seen.tensor.sizes() != wanted.tensor.sizes()) {
    reject("step {}: {} has the shape {}, expected {}", seen.step, seen.name, seen.tensor.sizes(),
           wanted.tensor.sizes());
  }
  const HostArray got = download(seen.tensor);
  const HostArray expected = download(wanted.tensor);
  double bound = allowed_error(c) * norm(expected);
  if (wanted.initial.defined()) {
    // Of the change, or a wrong step would hide behind the size of the weights.
    const HostArray initial = download(wanted.initial);
    bound = allowed_error(c) * norm(expected, &initial) +
            4 * seen.step * format_of(c.dtype).roundoff() * norm(expected);
  }
  const double error = norm(got, &expected);
  if (error <= bound) {
    return;
  }
  const auto distance = [&](int64_t i) {
    return std::isnan(got.real(i)) ? HUGE_VAL : std::abs(got.real(i) - expected.real(i));
  };
  int64_t worst = 0;
  for (int64_t i = 1; i < got.size(); ++i) {
    worst = distance(i) > distance(worst) ? i : worst;
  }
  reject(
      "step {}: {} is the first tensor to differ from the oracle's: by a norm of {:.3g}, where "
      "{:.3g} is allowed. "
      "It is {} {}, and at {} it is {:.9g}, expected {:.9g}",
      seen.step, seen.name, error, bound, got.dtype, to_string(got.shape),
      to_string(index_of(worst, got.shape)), got.real(worst), expected.real(worst));
}

}  // namespace

double allowed_error(const Case& c) {
  const DType working = detail::widened(c.dtype);
  const DType stored = c.autocast().value_or(c.dtype);
  double coarse = stored != working ? format_of(stored).roundoff() : 0;
  if (c.declares(TENON_NUMERICS_REDUCED_PRECISION) && stored == kFloat32) {
    coarse += format_of(kBFloat16).epsilon();
  }
  if (c.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS)) {
    coarse += 0x1p-15;
  }
  const double steps = c.mode == Mode::inference ? 16 : 32;
  return steps * (coarse + 16 * format_of(working).roundoff());
}

bool is_model(std::string_view subject) {
  return std::ranges::count(networks(), subject, &Network::name) != 0;
}

std::vector<Case> model_cases(const DeviceDescription& device, uint64_t seed) {
  const auto has = [&](DType dtype) { return detail::contains(device.dtypes, dtype); };
  std::vector<Case> cases;
  for (const Network& network : networks()) {
    const auto add = [&](DType dtype, Mode mode, std::string_view variation) {
      const std::string name = fmt::format("model.{}.{}.{}", network.name, dtype, variation);
      cases.push_back({.name = name,
                       .seed = Random(seed, name).bits(),
                       .tier = Tier::model,
                       .subject = std::string(network.name),
                       .dtype = dtype,
                       .mode = mode,
                       .numerics = device.numerics,
                       .priority = 1});
    };
    for (const DType dtype : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
      if (!has(dtype)) {
        continue;
      }
      add(dtype, Mode::inference, "infer");
      if (detail::widened(dtype) == dtype || !has(kFloat32)) {
        add(dtype, Mode::backward, "train");
      } else {
        add(kFloat32, dtype == kFloat16 ? Mode::autocast_float16 : Mode::autocast_bfloat16,
            fmt::format("train_autocast_{}", dtype));
      }
    }
  }
  return cases;
}

void check_model(const Case& c, Route& route) {
  const auto network = std::ranges::find(networks(), c.subject, &Network::name);
  if (network == networks().end()) {
    reject("there is no such model");
  }
  std::map<std::string, int64_t> before = fallback_counts();
  Trace on_device(c);
  try {
    // Nothing is read back until the end, so the device has a program's depth of work queued.
    run(*network, on_device, c.autocast());
    default_device().synchronize();
  } catch (const Error& error) {
    discard_failure(default_device().state());
    const std::vector<Observation>& seen = on_device.observations();
    reject("step {}, after {}: {}", seen.empty() ? 1 : seen.back().step,
           seen.empty() ? "the inputs" : seen.back().name, error.what());
  }
  std::vector<std::string> on_host;
  for (const auto& [op, count] : fallback_counts()) {
    if (count != before[op]) {
      on_host.push_back(op);
      route = Route::host;
    }
  }

  Trace on_oracle(c, on_device);
  run(*network, on_oracle, std::nullopt);
  for (size_t i = 0; i < on_device.observations().size(); ++i) {
    compare(c, on_device.observations()[i], on_oracle.observations().at(i));
  }
  if (!on_host.empty()) {
    throw Verdict{Outcome::skipped,
                  fmt::format("{} ran {} on the host", c.subject, fmt::join(on_host, ", "))};
  }
}

}  // namespace tenon::conformance
