// A problem's operands on a device, ready to be called again and again.
#pragma once

#include <tenon/device.hpp>
#include <tenon/tensor.hpp>

#include "bench/problems.hpp"
#include "cases/samples.hpp"

namespace tenon::cli {

class Workload {
 public:
  /// Every device gets the same values. Throws Error.
  Workload(const Problem& problem, Device device);
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  Device device() const { return device_; }

  /// Whether it is a copy that the allocator makes, for want of a kernel.
  bool copies_bytes() const;

  /// Queues one call. The first makes the outputs, and the others write there again.
  void call();

  /// Of all operands, each counted once. After a call.
  int64_t bytes() const;

  /// After a call: throws Error unless the outputs agree with those that `cpu` gives. False if
  /// there is nothing to compare them with.
  bool check() const;

 private:
  Problem problem_;
  Device device_;
  conformance::Case case_;
  conformance::AttrValues attrs_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<detail::TensorRef> input_references_;
  std::vector<Tensor*> output_references_;
};

}  // namespace tenon::cli
