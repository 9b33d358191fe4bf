// A call of one kernel entry through the ABI, with nothing of core's dispatch in between.
#pragma once

#include <deque>

#include "checks/scene.hpp"
#include "dispatch/call.hpp"

namespace tenon::conformance {

struct Status {
  TenonStatus code = TENON_OK;
  std::string message;
};

/// Takes the plugin's message for a status that it has just returned.
Status taken(TenonStatus code);

/// "TENON_BAD_INDEX (the message)"
std::string describe(const Status& status);

/// Keeps its plan until it is destroyed.
class RawCall {
 public:
  RawCall(DeviceState& device, const TenonKernel& kernel, DType dtype, detail::Attrs attrs);
  /// Uses the plan and attributes of `owner`, which has run and outlives this, on another stream.
  RawCall(const RawCall& owner, TenonStream* stream);
  ~RawCall();
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;

  /// For later runs, whose plan stays. They must outlive those.
  void use_attrs(detail::Attrs attrs) { attrs_ = attrs; }

  /// Prepares a plan the first time, runs the kernel and waits. Rejects writes around workspaces.
  Status run(const HostOperands& operands, const Scene& scene);

  /// The two halves of a call, for rules that queue more work in between.
  Status launch(const HostOperands& operands, const Scene& scene);
  Status synchronize() const;
  /// Launches on tensors that no scene holds.
  Status launch(std::span<const Tensor> inputs, std::span<const Tensor> outputs);

 private:
  Status launch(std::span<const TenonTensor* const> operands, size_t inputs);
  void check_workspaces();
  static TenonStatus provide_workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                                       uint64_t* offset);

  DeviceState& device_;
  const TenonKernel& kernel_;
  const Op& op_;
  detail::Attrs attrs_;
  TenonCall call_;
  bool prepared_ = false;
  bool owns_plan_ = true;
  std::deque<std::pair<GuardedMemory, Placement>> workspaces_;
  std::vector<Tensor> bare_workspaces_;
};

}  // namespace tenon::conformance
