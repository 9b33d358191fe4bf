// The modes of a thread, and the settings of the process.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <memory>
#include <tenon/autocast.hpp>
#include <tenon/autograd.hpp>
#include <tenon/determinism.hpp>
#include <tenon/fallback.hpp>

#include "autograd/tangents.hpp"
#include "bindings.hpp"
#include "tensor/thread_state.hpp"

namespace tenon::python {
namespace {

/// A C++ guard that lasts from Python's __enter__ to its __exit__.
struct Scope {
  std::shared_ptr<void> guard;
};

constexpr std::array<std::string_view, 3> kPolicyNames = {"allow", "warn", "error"};

void set_policy(std::string_view name) {
  const auto* const found = std::ranges::find(kPolicyNames, name);
  if (found == kPolicyNames.end()) {
    throw nb::value_error(R"(set_fallback_policy: expected "allow", "warn" or "error")");
  }
  set_fallback_policy(static_cast<FallbackPolicy>(found - kPolicyNames.begin()));
}

void add_modes(nb::module_& module) {
  nb::class_<Scope>(module, "_Scope").def("close", [](Scope& scope) { scope.guard.reset(); });
  module.def("_inference_scope",
             [](bool enabled) { return Scope{std::make_shared<InferenceMode>(enabled)}; });
  module.def("_autocast_scope", [](DType dtype, bool enabled, bool cache_enabled) {
    return Scope{std::make_shared<AutocastGuard>(dtype, enabled, cache_enabled)};
  });
  module.def("_autocast_dtype", autocast_dtype);
  module.def("_set_grad_enabled", detail::set_grad_mode);
  module.def("is_grad_enabled", is_grad_enabled,
             "Whether ops on this thread are recorded for backward.");
  module.def("is_inference_mode_enabled", is_inference_mode_enabled,
             "Whether this thread is in inference mode.");
}

void add_settings(nb::module_& module) {
  module.def("get_num_threads", get_num_threads,
             "How many threads plugins may use on the host. It starts at TENON_NUM_THREADS.");
  module.def("set_num_threads", set_num_threads, "count"_a,
             "Sets how many threads plugins may use on the host.");
  module.def(
      "get_fallback_policy", [] { return kPolicyNames[static_cast<size_t>(fallback_policy())]; },
      "What happens when an op would run on the host. It starts at TENON_FALLBACK.");
  module.def("set_fallback_policy", set_policy, "policy"_a,
             R"(Sets what happens when an op would run on the host: "allow", "warn" or "error".)");
  module.def("get_float32_matmul_precision", get_float32_matmul_precision,
             R"("highest", "high" or "medium".)");
  module.def("set_float32_matmul_precision", set_float32_matmul_precision, "precision"_a,
             R"("high" and "medium" admit kernels that round float32 factors, as TF32 does.)");
  module.def("fallback_counts", fallback_counts,
             "How many calls of each op have run on the host in place of their device.");
}

const Bindings bindings([](nb::module_& module) {
  add_modes(module);
  add_settings(module);
});

}  // namespace
}  // namespace tenon::python
