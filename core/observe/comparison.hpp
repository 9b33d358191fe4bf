// TENON_COMPARE. It judges each kernel call by itself, on the inputs that the kernel had: errors
// do not add up along a model, and of a decomposed op it is the piece that gets the blame.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "dispatch/job.hpp"

namespace tenon::detail {

struct Opinion;
struct Snapshot;

class Comparison {
 public:
  /// Throws SetupError.
  explicit Comparison(const std::string& backend);

  /// As launch_unobserved, and then throws Error if the other backend disagrees.
  bool launch(const TenonKernel& kernel, const Job& job);

  /// A fused kernel or a plugin's subgraph is about to run, which nothing judges.
  void pass_over_compiled();

  void print_summary();

 private:
  [[noreturn]] void report(const Snapshot& snapshot, const TenonKernel& kernel,
                           const Opinion& opinion);
  /// The last line of a report.
  std::string save(const Snapshot& snapshot, const TenonKernel& kernel, const Opinion& opinion);

  DeviceState& other_;
  std::filesystem::path folder_;

  std::mutex mutex_;  ///< guards the rest
  int64_t agreed_ = 0;
  int64_t differed_ = 0;
  std::string first_difference_;
  std::set<std::pair<const Op*, DType>> saved_;
  /// By op: how many calls, and why the first was not compared.
  std::map<std::string_view, std::pair<int64_t, std::string>> passed_over_;
};

}  // namespace tenon::detail
