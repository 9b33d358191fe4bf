#include "dispatch/determinism.hpp"

#include <mutex>
#include <set>
#include <tenon/determinism.hpp>

#include "dispatch/launch.hpp"
#include "runtime/forking.hpp"
#include "runtime/log.hpp"

namespace tenon {
namespace detail {
namespace {

constexpr std::array<std::string_view, 3> kPrecisions = {"highest", "high", "medium"};
std::atomic<size_t> matmul_precision = 0;

std::atomic<bool> deterministic = false;
std::atomic<bool> only_warns = false;
/// Set during run_with_warning.
thread_local bool tolerates = false;
thread_local bool has_tolerated = false;

void warn_once(const Job& job) {
  static ProcessMutex mutex;
  static auto* const warned = new std::set<std::pair<const Op*, std::string_view>>;
  const std::scoped_lock lock(mutex);
  if (warned->emplace(&job.call.op, job.device.plugin.name).second) {
    log_line(TENON_LOG_WARNING,
             fmt::format("{} is not deterministic on {}, and runs there all the same, since "
                         "use_deterministic_algorithms has warn_only",
                         job.call.op.name, job.device.plugin.name));
  }
}

}  // namespace

bool lacks_consent(const TenonKernel& kernel) {
  if ((kernel.flags & TENON_KERNEL_REDUCED_PRECISION) != 0 && matmul_precision == 0) {
    note_decline();
    return true;
  }
  if ((kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0 || !deterministic) {
    return false;
  }
  if (tolerates) {
    has_tolerated = true;
    return false;
  }
  note_decline();
  return true;
}

bool avoids_a_kernel(const Job& job) {
  const auto has_one = [&](DType dtype) {
    return std::ranges::any_of(job.device.kernels(job.call.op.id, dtype), [](const auto* kernel) {
      return (kernel->flags & TENON_KERNEL_NONDETERMINISTIC) != 0;
    });
  };
  return deterministic && (has_one(job.dtype) || has_one(widened(job.dtype)));
}

bool run_with_warning(const Job& job, bool (*run)(const Job&)) {
  if (!deterministic || !only_warns || tolerates) {
    return false;
  }
  const ScopedValue tolerating(tolerates, true);
  has_tolerated = false;
  if (!run(job)) {
    return false;
  }
  if (has_tolerated) {
    warn_once(job);
  }
  return true;
}

}  // namespace detail

void use_deterministic_algorithms(bool mode, bool warn_only) {
  detail::only_warns = warn_only;
  detail::deterministic = mode;
}

bool are_deterministic_algorithms_enabled() { return detail::deterministic; }

bool is_deterministic_algorithms_warn_only_enabled() { return detail::only_warns; }

void set_float32_matmul_precision(std::string_view precision) {
  const auto* const found = std::ranges::find(detail::kPrecisions, precision);
  if (found == detail::kPrecisions.end()) {
    detail::fail(
        R"(set_float32_matmul_precision: expected "highest", "high" or "medium", not "{}")",
        precision);
  }
  detail::matmul_precision = found - detail::kPrecisions.begin();
}

std::string_view get_float32_matmul_precision() {
  return detail::kPrecisions[detail::matmul_precision];
}

}  // namespace tenon
