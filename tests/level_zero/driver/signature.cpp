#include "signature.hpp"

#include <algorithm>

#include "driver.hpp"

namespace emulator::ze {
namespace {

// The numbers of the SPIR-V specification.
enum Opcode {
  kEntryPoint = 15,
  kExecutionMode = 16,
  kCapability = 17,
  kTypeInt = 21,
  kTypeFloat = 22,
  kTypeArray = 28,
  kTypeStruct = 30,
  kTypePointer = 32,
  kConstant = 43,
  kFunction = 54,
  kFunctionParameter = 55,
  kVariable = 59
};
constexpr uint32_t kMagic = 0x07230203;
constexpr uint32_t kFloat64Capability = 10;
constexpr uint32_t kLocalSizeMode = 17;
constexpr uint32_t kWorkgroupStorage = 4;
constexpr uint32_t kCrossWorkgroupStorage = 5;

/// Any pointer but one to global memory stands for what it points to.
struct Type {
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  bool is_address = false;
};

uint64_t aligned(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

Signature signature_of(std::span<const uint32_t> module) {
  require(module.size() > 5 && module[0] == kMagic, "this is not SPIR-V");
  Signature signature = {.version = (module[1] & 0xff0000) | (module[1] >> 8 & 0xff)};
  std::map<uint32_t, Type> types;
  std::map<uint32_t, uint32_t> constants;
  uint32_t entry = 0;
  uint32_t function = 0;
  for (module = module.subspan(5); !module.empty(); module = module.subspan(module[0] >> 16)) {
    require(module[0] >> 16 > 0 && module[0] >> 16 <= module.size(), "the module is cut short");
    const std::span<const uint32_t> words = module.subspan(1, (module[0] >> 16) - 1);
    switch (module[0] & 0xffff) {
      case kEntryPoint:
        require(entry == 0, "this driver takes modules of one kernel");
        entry = words[1];
        signature.name = reinterpret_cast<const char*>(&words[2]);
        break;
      case kExecutionMode:
        signature.group_size = words[1] == kLocalSizeMode ? words[2] : signature.group_size;
        break;
      case kCapability:
        signature.needs_float64 |= words[0] == kFloat64Capability;
        break;
      case kTypeInt:
      case kTypeFloat:
        types[words[0]] = {words[1] / 8, words[1] / 8};
        break;
      case kTypeArray:
        types[words[0]] = {types[words[1]].bytes * constants[words[2]], types[words[1]].alignment};
        break;
      case kTypeStruct: {
        Type& whole = types[words[0]];
        for (const uint32_t member : words.subspan(1)) {
          whole.bytes = aligned(whole.bytes, types[member].alignment) + types[member].bytes;
          whole.alignment = std::max(whole.alignment, types[member].alignment);
        }
        whole.bytes = aligned(whole.bytes, whole.alignment);
        break;
      }
      case kTypePointer:
        types[words[0]] = words[1] == kCrossWorkgroupStorage ? Type{8, 8, true} : types[words[2]];
        break;
      case kConstant:
        constants[words[1]] = words[2];
        break;
      case kVariable:
        signature.local_bytes += words[2] == kWorkgroupStorage ? types[words[0]].bytes : 0;
        break;
      case kFunction:
        function = words[1];
        break;
      case kFunctionParameter:
        if (function == entry) {
          signature.parameters.push_back({types[words[0]].bytes, types[words[0]].is_address});
        }
        break;
    }
  }
  return signature;
}

}  // namespace emulator::ze
