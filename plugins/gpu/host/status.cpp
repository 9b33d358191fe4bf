#include "base/status.hpp"

#include <string>
#include <tenon/sdk/status.hpp>

#include "host/vendor.hpp"

namespace tenon::gpu {

void fail(TenonStatus status, const char* cause) { throw sdk::Failure(status, cause); }

void fail_with_error(Error error, const char* action) {
  forget_error();
  const std::string cause = std::string(vendor::kPluginName) + action + " failed with " +
                            GPU_API(GetErrorName)(error) + ": " + GPU_API(GetErrorString)(error);
  if (vendor::is_sticky(error)) {
    throw sdk::Failure(TENON_DEVICE_LOST, cause + ". Only a new process can use the device again");
  }
  throw sdk::Failure(vendor::is_out_of_memory(error) ? TENON_OUT_OF_MEMORY : TENON_FAILED, cause);
}

TenonStatus declined(const char* reason) { return sdk::host->fail(TENON_DECLINED, reason); }

}  // namespace tenon::gpu
