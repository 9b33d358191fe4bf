// One call of a fused kernel, in guarded memory.
#pragma once

#include "fused/compiled.hpp"
#include "fused/ranges.hpp"

namespace tenon::conformance {

/// A kernel's operands on the device, each between guard bands in a buffer of its own. An output
/// that the kernel does not load is poisoned.
class FusedCall {
 public:
  /// With a `shift` of 0 the operands have the device's alignment. With others they start at odd
  /// elements, each at another.
  FusedCall(RawDevice& device, const FusedKernel& kernel, const Arrays& arrays, int shift);
  /// Waits for the device's streams.
  ~FusedCall() { device_.drain(); }
  FusedCall(const FusedCall&) = delete;
  FusedCall& operator=(const FusedCall&) = delete;

  /// These three queue work, and do not wait.
  void write(TenonStream* stream);
  Status launch(const TenonCompileTable& table, void* handle, TenonStream* stream) {
    return launch_->run(table, handle, stream);
  }
  void read(TenonStream* stream);

  /// After `read` has finished: the buffers' bytes, and the first thing that is wrong with them.
  std::vector<Bytes> buffers() const;
  std::string flaw(std::span<const PermittedStore> stores) const;
  /// Copies what the kernel stored into the schedule's arrays.
  void take_results(std::span<const PermittedStore> stores, Arrays& arrays) const;

 private:
  struct Operand {
    int32_t array;
    int64_t length;
    int64_t first;  ///< the element of the buffer at which it starts
    HostArray sent;
    bool is_poisoned;
    void* buffer;
    ByteView received;
  };

  std::string wrong_element(const PermittedStore& store) const;
  std::string stray_write(uint32_t operand, std::span<const PermittedStore> stores) const;

  RawDevice& device_;
  uint32_t input_count_;
  std::vector<Operand> operands_;
  std::optional<FusedLaunch> launch_;
};

}  // namespace tenon::conformance
