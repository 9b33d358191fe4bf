#include "fused/runtime_compiler.hpp"

#include <algorithm>
#include <memory>
#include <mutex>
#include <tenon/sdk/status.hpp>
#include <vector>

#include "fused/text.hpp"
#include "host/shared_library.hpp"

namespace tenon::gpu {
namespace {

/// The two libraries have the same functions under their own prefixes. A result of 0 is success,
/// and a program is a pointer.
class RuntimeCompiler : public SharedLibrary {
 public:
  RuntimeCompiler(const std::string& file, std::string prefix)
      : SharedLibrary(file), prefix_(std::move(prefix)) {}

  /// The image is what Get`product` gives.
  std::string compile(const std::string& source, const std::vector<std::string>& options,
                      const std::string& product) {
    const auto create = function<int(void**, const char*, const char*, int, const char* const*,
                                     const char* const*)>("CreateProgram");
    const auto build = function<int(void*, int, const char* const*)>("CompileProgram");
    const auto destroy = function<int(void**)>("DestroyProgram");
    void* program = nullptr;
    check(create(&program, source.c_str(), "tenon_fused.cu", 0, nullptr, nullptr), "CreateProgram");
    const std::unique_ptr<void*, int (*)(void**)> owner(&program, destroy);
    std::vector<const char*> words;
    for (const std::string& option : options) {
      words.push_back(option.c_str());
    }
    if (const int result = build(program, static_cast<int>(words.size()), words.data())) {
      check(result, "CompileProgram", fetch(program, "ProgramLog"));
    }
    return fetch(program, product);
  }

  /// NVRTC's, in ascending order.
  std::vector<int> capabilities() {
    int count = 0;
    check(function<int(int*)>("GetNumSupportedArchs")(&count), "GetNumSupportedArchs");
    std::vector<int> all(count);
    check(function<int(int*)>("GetSupportedArchs")(all.data()), "GetSupportedArchs");
    return all;
  }

 private:
  template <class Signature>
  Signature* function(const std::string& name) {
    const std::lock_guard lock(mutex_);
    void* address = find((prefix_ + name).c_str());
    if (address == nullptr) {
      throw sdk::Failure(TENON_DECLINED, prefix_ + " cannot be used: " + problem());
    }
    return reinterpret_cast<Signature*>(address);
  }

  std::string fetch(void* program, const std::string& what) {
    size_t size = 0;
    check(function<int(void*, size_t*)>("Get" + what + "Size")(program, &size), "Get" + what);
    std::string bytes(size, '\0');
    if (size > 0) {
      check(function<int(void*, char*)>("Get" + what)(program, bytes.data()), "Get" + what);
    }
    return bytes;
  }

  void check(int result, const std::string& action, const std::string& log = {}) {
    // ERROR_BUILTIN_OPERATION_FAILURE: a second library, which the first loads, is not installed.
    constexpr int kLacksBuiltins = 7;
    if (result != 0) {
      throw sdk::Failure(result == kLacksBuiltins ? TENON_DECLINED : TENON_FAILED,
                         filled("$0$1 failed with $2$3$4", prefix_, action,
                                function<const char*(int)>("GetErrorString")(result),
                                log.empty() ? "" : ":\n", log));
    }
  }

  std::string prefix_;
  std::mutex mutex_;
};

/// Early versions of ROCm 5 have hiprtc in the runtime's own library.
RuntimeCompiler* load_hiprtc(int hip_major) {
  auto own = std::make_unique<RuntimeCompiler>(filled("libhiprtc.so.$0", hip_major), "hiprtc");
  return own->problem().empty() || hip_major > 5
             ? own.release()
             : new RuntimeCompiler(filled("libamdhip64.so.$0", hip_major), "hiprtc");
}

}  // namespace

std::string compile_with_nvrtc(const std::string& source, int cuda_major, int capability) {
  static auto& nvrtc = *new RuntimeCompiler(filled("libnvrtc.so.$0", cuda_major), "nvrtc");
  const std::vector<int> known = nvrtc.capabilities();
  const auto later = std::upper_bound(known.begin(), known.end(), capability);
  if (later == known.begin()) {
    throw sdk::Failure(TENON_DECLINED, filled("nvrtc no longer compiles for sm_$0", capability));
  }
  const bool is_known = later[-1] == capability;
  return nvrtc.compile(
      source,
      {filled("--gpu-architecture=$0_$1", is_known ? "sm" : "compute", later[-1]), "--std=c++17",
       "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"},
      is_known ? "CUBIN" : "PTX");
}

std::string compile_with_hiprtc(const std::string& source, int hip_major,
                                const std::string& architecture) {
  static RuntimeCompiler& hiprtc = *load_hiprtc(hip_major);
  return hiprtc.compile(
      source, {"--gpu-architecture=" + architecture, "-std=c++17", "-O3", "-ffp-contract=off"},
      "Code");
}

}  // namespace tenon::gpu
