// Scratch memory for a call on a RawDevice.
#pragma once

#include "rules/raw_device.hpp"
#include "runtime/host_services.hpp"

namespace tenon::conformance {

/// Each launch gets the buffers of the one before, so one on a stalled stream allocates nothing.
class Workspaces {
 public:
  explicit Workspaces(RawDevice& device) : device_(device) {}

  void start_launch() { used_ = 0; }

  /// As TenonCall::workspace.
  TenonStatus provide(uint64_t bytes, void** buffer, uint64_t* offset) {
    buffers_.resize(std::max(buffers_.size(), used_ + 1));
    auto& [kept, size] = buffers_[used_++];
    try {
      if (kept == nullptr || size < bytes) {
        kept = device_.allocate(kUInt8, {std::max<int64_t>(static_cast<int64_t>(bytes), 1)});
        size = bytes;
      }
    } catch (const Verdict& verdict) {
      return detail::host_services.fail(TENON_OUT_OF_MEMORY, verdict.message.c_str());
    }
    *buffer = kept;
    *offset = 0;
    return TENON_OK;
  }

 private:
  RawDevice& device_;
  std::vector<std::pair<void*, uint64_t>> buffers_;
  size_t used_ = 0;
};

}  // namespace tenon::conformance
