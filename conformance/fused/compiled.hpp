// A plugin's TenonCompileTable, with nothing of core's in between.
#pragma once

#include <deque>

#include "fused/trial.hpp"
#include "rules/workspaces.hpp"

namespace tenon::conformance {

/// All kernels of some trials, in order, as the ABI has them.
class DescribedKernels {
 public:
  explicit DescribedKernels(std::span<const FusedTrial> trials);

  std::span<const TenonFusedKernel* const> get() const { return kernels_; }
  /// Overwrites all that they point at (ABI-5).
  void spoil();

 private:
  struct Description {
    FusedKernel source;
    std::vector<TenonFusedOperand> operands;
    std::vector<const TenonFusedOperand*> operand_pointers;
    std::vector<const TenonStep*> step_pointers;
    TenonFusedKernel raw{};
  };

  const TenonFusedKernel* describe(const FusedKernel& kernel, const detail::Schedule& schedule);

  std::deque<Description> descriptions_;
  std::vector<const TenonFusedKernel*> kernels_;
};

/// One call of `compile`, for all kernels of some trials.
class CompiledTrials {
 public:
  /// Skips the case if the plugin declines them all.
  CompiledTrials(RawDevice& device, const TenonCompileTable& table,
                 std::span<const FusedTrial> trials);
  /// The work that uses the handles has finished.
  ~CompiledTrials();
  CompiledTrials(const CompiledTrials&) = delete;
  CompiledTrials& operator=(const CompiledTrials&) = delete;

  /// One for each of the trial's kernels. Empty if the plugin declined any.
  std::span<void* const> handles(size_t trial) const;
  void release(size_t trial);
  void spoil_descriptions() { described_.spoil(); }

 private:
  RawDevice& device_;
  const TenonCompileTable& table_;
  DescribedKernels described_;
  std::vector<std::vector<void*>> handles_;
};

/// Calls of `run` on one set of operands.
class FusedLaunch {
 public:
  /// In elements.
  struct Place {
    void* buffer;
    DType dtype;
    int64_t first;
    int64_t length;
    int64_t buffer_length;
  };

  FusedLaunch(RawDevice& device, uint32_t input_count, std::vector<Place> places)
      : device_(device), input_count_(input_count), places_(std::move(places)) {}

  /// Overwrites the call when the plugin has returned (ABI-5).
  Status run(const TenonCompileTable& table, void* handle, TenonStream* stream);

 private:
  struct Descriptor {
    int64_t shape;
    int64_t stride;
    TenonTensor raw;
  };

  RawDevice& device_;
  uint32_t input_count_;
  std::vector<Place> places_;
  std::vector<Descriptor> descriptors_{places_.size()};
  std::vector<const TenonTensor*> pointers_;
  TenonCall call_{};
  Workspaces workspaces_{device_};
};

}  // namespace tenon::conformance
