// Kernel calls as means to check other rules: small, contiguous, on any stream, and without a wait
// of their own. A probe is compared with its own undisturbed result, so a kernel that computes
// wrongly fails the kernel tier and not this one.
#pragma once

#include <deque>
#include <optional>

#include "cases/samples.hpp"
#include "rules/kernel_samples.hpp"
#include "rules/workspaces.hpp"

namespace tenon::conformance {

/// A call's outputs, in memory of the RawDevice that read them.
using Results = std::vector<ByteView>;

std::vector<Bytes> copy_of(const Results& results);

class Probe {
 public:
  /// Both must outlive this.
  Probe(RawDevice& device, const Sample& of);
  ~Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  /// Queues the upload of the inputs, and of the outputs' filler.
  void write(TenonStream* stream);
  /// Queues the upload of zeros over the inputs.
  void erase(TenonStream* stream);
  /// Makes the plan, if the entry has plans and there is none.
  Status prepare(TenonStream* stream);
  void release_plan();
  /// Prepares, and runs. Workspaces are kept for the next launch.
  Status launch(TenonStream* stream);
  /// Overwrites all that the last call pointed at (ABI-5).
  void spoil_call();
  /// Queues the download of the outputs.
  Results read(TenonStream* stream);

  /// Writes, launches and reads, with a wait after each. Nothing if the kernel declines.
  std::optional<Results> run(TenonStream* stream);
  /// `expected` is from an earlier run of the same sample.
  void expect(const Results& got, const Results& expected, std::string_view when) const;

  const Sample& sample;

 private:
  struct Operand {
    const HostArray& values;
    void* buffer = nullptr;  ///< null for a scalar
    Shape shape;
    Shape strides;
    uint64_t scalar = 0;
    TenonTensor raw{};
  };

  void describe_call(TenonStream* stream, uint32_t hidden_attrs);
  void describe(Operand& operand) const;
  static TenonStatus provide_workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                                       uint64_t* offset);

  RawDevice& device_;
  const AttrValues attr_values_;
  /// The inputs that are present, then the outputs.
  std::deque<Operand> operands_;
  std::vector<const TenonTensor*> pointers_;
  std::vector<TenonAttr> attrs_;
  std::vector<Shape> lists_;
  TenonCall call_{};
  std::optional<void*> plan_;
  Workspaces workspaces_{device_};
};

/// Runs a few kernels when it is made, for another device or a later moment to agree with.
class KernelResults {
 public:
  explicit KernelResults(RawDevice& device);
  /// Also makes a round trip through a new buffer.
  void expect_same(RawDevice& device, std::string_view when) const;

 private:
  std::vector<Sample> samples_;
  std::vector<std::vector<Bytes>> results_;
};

}  // namespace tenon::conformance
