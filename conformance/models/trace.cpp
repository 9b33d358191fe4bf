#include "models/trace.hpp"

#include <algorithm>
#include <tenon/tenon.hpp>

#include "checks/device_access.hpp"
#include "checks/oracle.hpp"

namespace tenon::conformance {

Trace::Trace(const Case& c) : case_(c), device_(default_device()) {}

Trace::Trace(const Case& c, const Trace& on_device)
    : case_(c), leader_(&on_device), device_(oracle_device()) {}

Tensor Trace::uniform(const Shape& shape, double spread, double centre, Random random) const {
  HostArray values(case_.dtype, shape);
  for (int64_t i = 0; i < values.size(); ++i) {
    values.set(i, centre + random.uniform(-spread, spread));
  }
  const Tensor drawn = upload(oracle_device(), values);
  return leader_ != nullptr ? drawn.to(kFloat64) : drawn.to(device_, {}, /*non_blocking=*/true);
}

Tensor Trace::state(const std::string& name, const Shape& shape, double spread, double centre) {
  const auto found = std::ranges::find(states_, name, &State::name);
  if (found != states_.end()) {
    return found->tensor;
  }
  const Random random(case_.seed, name);
  states_.push_back({name, uniform(shape, spread, centre, random),
                     leader_ != nullptr ? uniform(shape, spread, centre, random) : Tensor()});
  return states_.back().tensor;
}

Tensor Trace::parameter(const std::string& name, const Shape& shape, double spread, double centre) {
  return state(name, shape, spread, centre).requires_grad_(is_training());
}

Tensor Trace::buffer(const std::string& name, const Shape& shape, double spread, double centre) {
  return state(name, shape, spread, centre);
}

std::vector<Tensor> Trace::parameters() const {
  std::vector<Tensor> trained;
  for (const State& each : states_) {
    if (each.tensor.requires_grad()) {
      trained.push_back(each.tensor);
    }
  }
  return trained;
}

Tensor Trace::inputs(const Shape& shape) const {
  return uniform(shape, 2, 0, Random(case_.seed, "inputs", step_));
}

Tensor Trace::labels(std::string_view name, const Shape& shape, int64_t count) const {
  Random random(case_.seed, name, step_);
  HostArray values(kInt64, shape);
  for (int64_t i = 0; i < values.size(); ++i) {
    values.set(i, random.below(count));
  }
  return upload(oracle_device(), values).to(device_, {}, /*non_blocking=*/true);
}

Tensor Trace::show(std::string name, const Tensor& tensor) {
  observations_.push_back({step_, std::move(name), tensor.detach(), {}});
  return tensor;
}

void Trace::show_gradients() {
  // From the loss backwards, as they were computed.
  for (auto each = states_.rbegin(); each != states_.rend(); ++each) {
    if (each->tensor.requires_grad()) {
      show("the gradient of " + each->name, each->tensor.grad());
    }
  }
}

void Trace::show_state() {
  for (const State& each : states_) {
    observations_.push_back(
        {step_, "the updated " + each.name, each.tensor.detach().clone(), each.initial});
  }
}

Tensor Trace::next_choice() {
  return upload(oracle_device(), download(leader_->choices_.at(choices_followed_++)));
}

Tensor Trace::relu(const Tensor& x) {
  Tensor y = tenon::relu(x);
  if (leader_ == nullptr) {
    choices_.push_back(y.detach());
    return y;
  }
  const Tensor followed = x * (next_choice() > 0);
  return followed + (y - followed).detach();
}

Tensor Trace::max_pool(const Tensor& x, int64_t size) {
  const auto [y, positions] = max_pool2d_with_indices(x, size);
  if (leader_ == nullptr) {
    choices_.push_back(positions);
    return y;
  }
  const Tensor planes = x.flatten(2);
  const Tensor chosen = next_choice().flatten(2).clamp(0, planes.size(2) - 1);
  const Tensor followed = planes.gather(2, chosen).view(y.sizes());
  return followed + (y - followed).detach();
}

}  // namespace tenon::conformance
