// One call of a kernel, from the host's promises to the end of its work.
#pragma once

#include <span>

#include "dispatch/op.hpp"
#include "validation/ledger.hpp"

namespace tenon::detail::validation {

/// A wrapped entry's `user_data`.
struct KernelEntry {
  Ledger& ledger;
  const TenonKernel& kernel;
  const Op& op;
};

enum class Phase : uint8_t { prepare, run };

/// Checks all that <tenon/plugin.h> promises a kernel, but for its plan, and returns the buffers
/// that the call uses. Needs the ledger's lock.
Resources check_promises(const KernelEntry& entry, const TenonCall& call, Phase phase);

class KernelCall {
 public:
  using Function = std::function<TenonStatus(const TenonCall*)>;
  using Workspace = std::function<Status(uint64_t bytes, void** buffer, uint64_t* offset)>;

  /// Throws if the host has broken a promise.
  KernelCall(const KernelEntry& kernel_entry, const TenonCall& given, Phase phase);

  /// Calls one of the kernel's functions with `made`, and `workspace` for the host's.
  Status invoke(const Function& function, TenonCall made, const Workspace& workspace) const;
  /// The host's own, checked. It adds to `used`.
  Workspace host_workspace();

  /// These need the stream's turn. They are the layer's own waits, of which the host knows nothing.
  Status wait() const;
  /// Returns whether all went well; otherwise the host's next synchronisation reports it.
  bool wait_for_earlier_work() const;
  /// Runs `launch`, waits for what it queued, and returns the failure of either.
  Status complete(const std::function<Status()>& launch) const;

  /// "add(a: float32 [2, 3], ...) -> ..."
  std::string describe() const;

  const KernelEntry& entry;
  Ledger& ledger;
  /// As the plugin is to see it.
  TenonCall call;
  const DeviceRecord* device = nullptr;
  std::shared_ptr<StreamRecord> stream;
  Resources used;

 private:
  void wait_by_event() const;

  const TenonCall& given_;
};

inline std::span<const TenonTensor* const> inputs_of(const TenonCall& call) {
  return {call.inputs, call.input_count};
}

inline std::span<const TenonTensor* const> outputs_of(const TenonCall& call) {
  return {call.outputs, call.output_count};
}

inline bool is_scalar(const TenonTensor& tensor) {
  return (tensor.flags & TENON_TENSOR_SCALAR) != 0;
}

inline IntArrayRef shape_of(const TenonTensor& tensor) {
  return {tensor.dl.shape, static_cast<size_t>(tensor.dl.ndim)};
}

inline IntArrayRef strides_of(const TenonTensor& tensor) {
  return {tensor.dl.strides, static_cast<size_t>(tensor.dl.ndim)};
}

}  // namespace tenon::detail::validation
