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

/// Keeps its plan and workspaces until it is destroyed, and waits for the stream then.
class RawCall {
 public:
  RawCall(DeviceState& device, const TenonKernel& kernel, DType dtype, detail::Attrs attrs);
  ~RawCall();
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;

  /// Prepares a plan the first time, and runs the kernel without waiting for it.
  Status launch(const HostOperands& operands, const Scene& scene);
  Status synchronize() const;
  /// Rejects writes around the workspaces.
  void check_workspaces();

 private:
  static TenonStatus provide_workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                                       uint64_t* offset);

  DeviceState& device_;
  const TenonKernel& kernel_;
  TenonCall call_;
  bool prepared_ = false;
  std::deque<std::pair<GuardedMemory, Placement>> workspaces_;
};

}  // namespace tenon::conformance
