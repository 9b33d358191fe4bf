// A blueprint with its tensors on a device, and the plans that it has made for some sizes.
#pragma once

#include <list>
#include <mutex>

#include "graph/plan.hpp"
#include "program/blueprint.hpp"

namespace tenon::detail {

/// How many sets of sizes a program keeps plans for.
inline constexpr size_t kMostCachedPlans = 32;

struct ProgramState {
  /// Moves the tensors to the device.
  ProgramState(Blueprint made, StoredTensors stored, Device target);

  std::vector<Tensor> run(TensorList inputs) const;
  /// For a single run, which is not worth compiling.
  std::vector<Tensor> run_unfused(TensorList inputs) const;
  size_t cached_plans() const;

  const Blueprint blueprint;
  const StoredTensors tensors;
  const Device device;

 private:
  Graph graph_for(const DimSizes& sizes) const;
  std::shared_ptr<const Plan> plan_for(const DimSizes& sizes) const;
  std::vector<Tensor> run_by(const Plan& plan, TensorList inputs) const;

  /// What a plan takes after the caller's inputs.
  std::vector<Tensor> held_;
  mutable std::mutex mutex_;
  /// The most recently used comes first.
  mutable std::list<std::pair<DimSizes, std::shared_ptr<const Plan>>> plans_;
};

}  // namespace tenon::detail
