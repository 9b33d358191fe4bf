// The last route: the whole op runs on the host. It is counted, and can be forbidden.
#include <map>
#include <mutex>
#include <set>
#include <tenon/fallback.hpp>

#include "dispatch/declared_op.hpp"
#include "dispatch/determinism.hpp"
#include "dispatch/job.hpp"
#include "dispatch/observer.hpp"
#include "dispatch/transfer.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/log.hpp"
#include "runtime/plugin.hpp"

namespace tenon {
namespace detail {
namespace {

struct Fallbacks {
  ProcessMutex mutex;
  std::map<std::string_view, int64_t> counts;
  std::set<std::pair<std::string_view, std::string_view>> warned;
};

Fallbacks& fallbacks() {
  static auto* const instance = new Fallbacks;
  return *instance;
}

std::string why(const Job& job) {
  const Op& op = job.call.op;
  if (avoids_a_kernel(job)) {
    return fmt::format(
        "use_deterministic_algorithms is on, and {}'s {} kernel for {} is not deterministic",
        job.device.plugin.name, op.name, job.dtype);
  }
  const bool has_kernel = !job.device.kernels(op.id, job.dtype).empty();
  return fmt::format(
      "{} has no {} kernel for {}{}{}{}", job.device.plugin.name, op.name, job.dtype,
      has_kernel ? " that takes this call" : "",
      op.kind == OpKind::fused ? ", nor the primitives to decompose it" : "",
      job.device.source.disabled_kernels.empty() ? "" : " (TENON_DISABLE_KERNELS is set)");
}

}  // namespace

void admit_fallback(std::string_view op, const DeviceState& device,
                    const std::function<std::string()>& reason) {
  const FallbackPolicy policy = fallback_policy();
  if (policy == FallbackPolicy::error) {
    fail("{}: {}, and TENON_FALLBACK=error forbids running it on the host", op, reason());
  }
  const std::scoped_lock lock(fallbacks().mutex);
  ++fallbacks().counts[op];
  if (policy == FallbackPolicy::warn && fallbacks().warned.emplace(op, device.plugin.name).second) {
    log_line(
        TENON_LOG_WARNING,
        fmt::format("{} runs on the host: {}. TENON_FALLBACK=allow silences this.", op, reason()));
  }
}

void refuse_vendor_op(const Job& job) {
  const std::string reason = take_message(TENON_DECLINED);
  fail("{}: {}{}{}", job.call.op.name, why(job), reason.empty() ? "" : ": ", reason);
}

void run_on_host(const Job& job) {
  if (&job.device == &host_device().state()) {
    fail("{}: {}", job.call.op.name, why(job));
  }
  admit_fallback(job.call.op.name, job.device, [&] { return why(job); });
  const Call& call = job.call;
  DeviceState& host = host_device().state();
  const bool shares_memory = job.device.is_host_addressable();
  job.device.current_stream().synchronize();

  Operands on_host(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && !is_number(call.in(i))) {
      on_host.replace_input(i, seen_from_host(call.in(i)));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& output = call.out(i);
    on_host.replace_output(
        i, shares_memory ? seen_from_host(output)
                         : allocate_in_order_of(output, host, output.dtype(), output.sizes()));
  }
  route({on_host.call(), host, job.dtype, job.in_place && shares_memory});
  if (!shares_memory) {
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      transfer(call.out(i), on_host.out(i));
    }
  }
}

}  // namespace detail

std::map<std::string, int64_t> fallback_counts() {
  const std::scoped_lock lock(detail::fallbacks().mutex);
  return {detail::fallbacks().counts.begin(), detail::fallbacks().counts.end()};
}

}  // namespace tenon
