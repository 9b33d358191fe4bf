#include "base/call.hpp"

#include <cstring>
#include <tenon/sdk/dtypes.hpp>

namespace tenon::gpu {

uint64_t element_bits(const TenonAttr& value, uint32_t dtype) {
  return sdk::dispatch(dtype, [&]<class T>(T) {
    const T element =
        value.kind == TENON_ATTR_FLOAT ? sdk::convert<T>(value.as.f) : sdk::convert<T>(value.as.i);
    uint64_t bits = 0;
    std::memcpy(&bits, &element, sizeof element);
    return bits;
  });
}

void* workspace_bytes(const TenonCall& call, uint64_t bytes) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  sdk::check(call.workspace(&call, bytes, &buffer, &offset));
  return static_cast<char*>(buffer) + offset;
}

}  // namespace tenon::gpu
