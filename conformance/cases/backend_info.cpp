#include "cases/backend_info.hpp"

#include <fmt/ranges.h>

#include <set>

#include "dispatch/op.hpp"

namespace tenon::conformance {

std::vector<std::string> declarations(const BackendInfo& backend, int device) {
  constexpr std::pair<uint32_t, const char*> kOfDevices[] = {
      {TENON_NUMERICS_FLUSHES_SUBNORMALS, "flushed subnormals"},
      {TENON_NUMERICS_REDUCED_PRECISION, "reduced precision"},
      {TENON_NUMERICS_APPROXIMATE_FUNCTIONS, "approximate functions"},
      {TENON_NUMERICS_NARROW_INT64, "int64 in 32 bits"},
      {TENON_NUMERICS_OWN_GENERATOR, "its own generator"}};
  constexpr std::pair<uint32_t, const char*> kOfKernels[] = {
      {TENON_KERNEL_REDUCED_PRECISION, "reduced precision"},
      {TENON_KERNEL_NONDETERMINISTIC, "nondeterminism"}};

  std::vector<std::string> phrases;
  for (const auto& [flag, phrase] : kOfDevices) {
    if ((backend.devices[device].numerics & flag) != 0) {
      phrases.emplace_back(phrase);
    }
  }
  for (const auto& [flag, phrase] : kOfKernels) {
    std::set<std::string_view> names;
    for (const KernelDescription& kernel : backend.kernels) {
      const detail::Op* op = detail::find_op(kernel.op);
      if (op != nullptr && kernel.dtypes != 0 && (kernel.flags & flag) != 0) {
        names.insert(op->name);
      }
    }
    if (!names.empty()) {
      phrases.push_back(fmt::format("{} in entries of {}", phrase, fmt::join(names, ", ")));
    }
  }
  return phrases;
}

std::string describe_disabled(const std::vector<std::string>& disabled_kernels) {
  return disabled_kernels.empty() ? ""
                                  : fmt::format("TENON_DISABLE_KERNELS switches off {}",
                                                fmt::join(disabled_kernels, ", "));
}

}  // namespace tenon::conformance
