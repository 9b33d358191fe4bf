// Fused kernels with data to run them on, and a way to write them step by step.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checks/placement.hpp"
#include "schedule/schedule.hpp"

namespace tenon::conformance {

using detail::FusedKernel;
using Arrays = std::vector<HostArray>;

/// The arrays of its inputs, and then of its outputs.
std::vector<int32_t> operands_of(const FusedKernel& kernel);
bool is_loaded(const FusedKernel& kernel, int32_t array);

/// What a plugin's TenonCompileTable takes on one device.
struct FusedOffer {
  std::function<bool(uint32_t op, DType dtype)> supports;
  detail::Target target;
  /// The device's TENON_NUMERICS_*.
  uint32_t numerics = 0;
  uint64_t seed = 0;
};

struct FusedTrial {
  std::string title;
  detail::Schedule schedule;
  /// For each run, what the schedule's arrays hold at first.
  std::vector<Arrays> runs;
};

using FusedTrials = std::vector<FusedTrial>;

inline constexpr uint32_t kElementwiseLoop = TENON_LOOP_PARALLEL | TENON_LOOP_VECTOR;

/// A position: the strides of the loops that are open, and the lowest element that they reach.
struct Walk {
  Shape strides;
  int64_t lowest = 0;
};

/// Functions that make a step return its number. An array is as long as its steps need.
class KernelWriter {
 public:
  KernelWriter(const FusedOffer& offer, std::string title);

  /// With a `spread`, it has that in every run.
  int array(DType dtype, std::optional<Spread> spread = {});
  /// Row-major over the loops that are open.
  Walk dense(int64_t lowest = 0) const;

  int loop(int64_t count, uint32_t flags = 0);
  void end();
  int constant(DType dtype, Scalar value);
  int position(DType dtype, const Walk& at);
  int load(int array, const Walk& at);
  int load(int array) { return load(array, dense()); }
  void store(int array, int value, const Walk& at);
  /// Stores densely, after all that the array has so far.
  void append(int array, int value) { store(array, value, dense(arrays_[array].length)); }
  int apply(uint32_t op, const std::vector<int>& args);
  int cast(int value, DType dtype);
  int reduce(uint32_t combiner, int value, int over);
  int recall(int value);

  /// Ends the loops that are open, and adds a trial with one run for each spread. It adds nothing
  /// if the offer does not cover the kernel.
  void finish(FusedTrials& trials, const std::vector<Spread>& spreads = {Spread::ordinary});

 private:
  int add(TenonStep fields, const std::vector<int>& args = {});
  int add_at(const TenonStep& fields, const Walk& at, const std::vector<int>& args = {});
  DType dtype_of(int value) const { return static_cast<DType>(kernel_.steps[value].fields.dtype); }
  void number_operands();

  const FusedOffer& offer_;
  std::string title_;
  FusedKernel kernel_;
  std::vector<detail::Formula::Array> arrays_;
  std::vector<std::optional<Spread>> spreads_;
  Shape open_loops_;
  int64_t recalled_bytes_ = 0;
  bool is_offered_ = true;
};

/// As draw_values, in one dimension and within the offer's numerics.
HostArray draw_array(const FusedOffer& offer, const detail::Formula::Array& array, Spread spread,
                     size_t position, Random random);

/// With kAllPairs elements of Spread::special, two neighbouring arrays hold every pair of those.
inline constexpr int64_t kSpecials = 47;
inline constexpr int64_t kAllPairs = kSpecials * kSpecials;

}  // namespace tenon::conformance
