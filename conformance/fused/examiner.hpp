// Runs trials on a plugin's compile extension, and keeps the score of one case.
#pragma once

#include "fused/fused_call.hpp"

namespace tenon::conformance {

/// One kernel of a trial, with the values that it starts from.
struct FusedRun {
  const FusedTrial& trial;
  const FusedKernel& kernel;
  void* handle;
  const Arrays& arrays;
  std::span<const PermittedStore> stores;

  /// Rejects the case, with the kernel's steps.
  [[noreturn]] void reject_for(std::string_view when, std::string_view flaw) const;
  /// After the call's `read` has finished.
  void judge(const FusedCall& call, std::string_view when) const;
};

class Examiner {
 public:
  /// Rejects a table that the host cannot use.
  explicit Examiner(RawDevice& on);

  using Check = std::function<void(const FusedRun&)>;

  /// Runs each kernel of the trial on each set of values: twice with aligned operands, which must
  /// give the same bits, and once with misaligned ones. Then calls `more`, if it is given.
  void examine(const FusedTrial& trial, std::span<void* const> handles, const Check& more = {});
  /// Compiles them together, and examines each.
  void examine(const FusedTrials& trials, const Check& more = {});
  /// Writes, launches, reads and waits. False if an int64 did not fit a device that narrows them.
  bool perform(const FusedRun& run, FusedCall& call, RawDevice& user, TenonStream* stream) const;
  /// Returns only if there were trials, and all of them were judged.
  void conclude() const;

  RawDevice& device;
  const TenonCompileTable& table;
  const FusedOffer offer;

 private:
  bool examine_run(const FusedRun& run, Arrays& results);

  int64_t trials_ = 0;
  int64_t declined_ = 0;
  int64_t judged_elements_ = 0;
  int64_t open_elements_ = 0;
};

}  // namespace tenon::conformance
