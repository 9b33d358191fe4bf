#include <tenon/functions.hpp>

#include "collectives/exchange_trial.hpp"
#include "distributed/group.hpp"
#include "rules/stall.hpp"
#include "runtime/device_state.hpp"

namespace tenon::conformance {
namespace {

constexpr std::array kExchanges = {Exchange::all_reduce, Exchange::broadcast,
                                   Exchange::all_gather, Exchange::reduce_scatter,
                                   Exchange::all_to_all, Exchange::send};
constexpr std::array kExchangeNames = {"all_reduce",     "broadcast",  "all_gather",
                                       "reduce_scatter", "all_to_all", "send"};
constexpr std::array kReductionNames = {"sum", "product", "min", "max", "average"};

bool is_reduction(Exchange kind) {
  return kind == Exchange::all_reduce || kind == Exchange::reduce_scatter;
}

/// What each rank says, by rank, without a collective. It waits for one that has to time out first.
std::vector<std::string> hear_all(const Company& company, const std::string& own) {
  detail::Group& group = company.group.state();
  return group.wire.share(group.name + " conformance", group.ranks, own, "the check",
                          detail::Deadline(2 * group.options.timeout));
}

void check_exchange(const Company& company, const ExchangeSpec& spec) {
  ExchangeTrial trial(company, spec);
  trial.queue_input();
  trial.start();
  trial.wait();
  if (spec.payload == Payload::inexact) {
    const std::vector<std::string> outputs = hear_all(company, trial.output_bytes());
    if (outputs[company.group.rank()] != outputs[0]) {
      reject("COLL-2: the output's bits are not those of rank 0");
    }
  }
  trial.judge();
}

/// The input gets its values from work that is held back until after the collective has started.
void check_stream_order(const Company& company, const ExchangeSpec& spec) {
  if (!company.backend.has_callbacks) {
    throw Verdict{Outcome::skipped, "without stream_callback, no stream can be held back"};
  }
  ExchangeTrial trial(company, spec);
  company.device.synchronize();
  const detail::DeviceState& device = company.device.state();
  Stall stall;
  device.check(device.plugin.device.stream_callback(
                   device.handle, device.current_stream().handle,
                   [](void* held) { static_cast<Stall*>(held)->hold(); }, &stall),
               "stalling a stream");
  try {
    trial.queue_input();
    trial.start();
    stall.release_soon();
    trial.wait();
  } catch (...) {
    stall.release();
    device.current_stream().drain();
    throw;
  }
  company.device.synchronize();
  try {
    trial.judge();
  } catch (const Verdict& verdict) {
    reject("COLL-4: behind work that writes its input, {}", verdict.message);
  }
}

/// Two groups whose collectives start in one order on some ranks, and in the other on the rest.
void check_independence(const Company& company) {
  const distributed::ProcessGroup& all = company.group;
  std::vector<int> reversed;
  for (int rank = all.size(); rank-- > 0;) {
    reversed.push_back(rank);
  }
  std::vector<distributed::ProcessGroup> groups = {*all.new_group(reversed)};
  if (const auto ends = all.new_group({0, all.size() - 1})) {
    groups.push_back(*ends);
  }
  if (all.rank() == 0) {
    std::ranges::reverse(groups);
  }
  std::list<ExchangeTrial> trials;
  for (const Exchange kind : {Exchange::all_gather, Exchange::all_reduce}) {
    for (const distributed::ProcessGroup& group : groups) {
      const uint64_t seed = company.seed + group.ranks()[0] + 1;
      trials.emplace_back(Company{group, company.device, company.backend, seed},
                          ExchangeSpec{kind});
      trials.back().queue_input();
      trials.back().start();
    }
  }
  int64_t by_plugin = 0;
  for (const distributed::ProcessGroup& group : groups) {
    distributed::destroy_process_group(group);
    by_plugin += group.route_counts().plugin;
  }
  try {
    for (const ExchangeTrial& trial : trials) {
      trial.wait();
      trial.judge();
    }
  } catch (const Verdict& verdict) {
    reject("COLL-5: with two communicators, {}", verdict.message);
  }
  if (by_plugin == 0 && company.backend.has_extension(TENON_COLLECTIVES_NAME)) {
    throw Verdict{Outcome::skipped, std::string(kWentThroughHost)};
  }
}

/// Rank 0 starts an all-reduce that no other rank joins.
void check_abort(const Company& company) {
  distributed::Options options = company.group.options();
  const Timeout soon = std::min(options.timeout / 2, Timeout(5));
  // Without streams, only the time-out can end it.
  options.timeout = company.backend.asynchronous ? options.timeout : soon;
  detail::PluginRoute route(options, company.group.rank(), company.group.size());
  const StreamGuard beside{Stream(company.device)};
  const Tensor operand = zeros({8}, host_device()).to(company.device);
  const detail::Collective alone{.name = "all_reduce",
                                 .kind = TENON_COLLECTIVE_ALL_REDUCE,
                                 .op = distributed::ReduceOp::SUM,
                                 .inputs = {operand},
                                 .outputs = {operand}};
  if (route.offer(alone).empty() ||
      !route.connect(company.device, [&](const auto& own) { return hear_all(company, own); })) {
    throw Verdict{Outcome::skipped,
                  "the plugin does not take a sum of float32 between these ranks"};
  }
  bool ended = true;
  const detail::PackedBuffer buffer({operand}, false);
  if (company.group.rank() == 0) {
    try {
      route.run(alone, buffer, buffer);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a `run` that waits has timed out
    }
    pause_briefly();
    route.abort();
    const Event end = detail::mark_current_stream(operand);
    for (const detail::Deadline limit(soon); !(ended = end.query()) && !limit.has_passed();) {
      pause_briefly();
    }
  }
  hear_all(company, "");
  if (company.group.rank() != 0) {
    route.abort();
  }
  try {
    current_stream(company.device).synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rule allows a failure
  }
  route.disconnect();
  if (!ended) {
    reject("COLL-6: {} s after abort, the queued collective had not ended", soon.count());
  }
}

}  // namespace

std::string RankCase::name() const {
  return fmt::format("runtime.COLL_{}.{}", rule.back(), aspect);
}

std::vector<RankCase> rank_cases(const BackendInfo& backend) {
  using distributed::ReduceOp;
  std::vector<RankCase> cases;
  const auto add = [&](const ExchangeSpec& spec, std::string_view variation, bool stalls = false) {
    if (!detail::contains(backend.device().dtypes, spec.dtype)) {
      return;
    }
    const std::string reduction =
        is_reduction(spec.kind) ? fmt::format(".{}", kReductionNames[static_cast<int>(spec.op)])
                                : "";
    cases.push_back({stalls ? "COLL-4" : (is_reduction(spec.kind) ? "COLL-2" : "COLL-1"),
                     fmt::format("{}{}.{}.{}", kExchangeNames[static_cast<int>(spec.kind)],
                                 reduction, spec.dtype, variation),
                     spec.dtype,
                     [spec, stalls](const Company& company) {
                       (stalls ? check_stream_order : check_exchange)(company, spec);
                     },
                     spec.kind != Exchange::send && spec.rows > 0});
  };
  for (const Exchange kind : kExchanges) {
    for (const DType dtype : detail::kAllDTypes) {
      for (const Layout layout :
           {Layout::contiguous, Layout::transposed, Layout::stepped, Layout::reversed}) {
        add({kind, dtype, layout}, name_of(layout));
      }
      for (const ReduceOp op : {ReduceOp::PRODUCT, ReduceOp::MIN, ReduceOp::MAX, ReduceOp::AVG}) {
        if (is_reduction(kind) && (op != ReduceOp::AVG || is_floating_point(dtype))) {
          add({kind, dtype, Layout::contiguous, op}, "contiguous");
        }
        if (is_reduction(kind) && is_floating_point(dtype) &&
            (op == ReduceOp::MIN || op == ReduceOp::MAX)) {
          add({.kind = kind, .dtype = dtype, .op = op, .payload = Payload::with_nan}, "nan");
        }
      }
      if (kind == Exchange::all_reduce && is_floating_point(dtype)) {
        add({.kind = kind, .dtype = dtype, .rows = 41, .payload = Payload::inexact}, "rounded");
      }
    }
    add({.kind = kind, .rows = 0}, "empty");
    add({.kind = kind, .rows = 1, .columns = 1}, "one");
    add({.kind = kind, .rows = 7, .columns = 30011}, "large");
    if (backend.asynchronous) {
      add({kind}, "stalled", true);
    }
  }
  cases.push_back({"COLL-5", "two_groups", std::nullopt, check_independence});
  if (backend.has_extension(TENON_COLLECTIVES_NAME)) {
    cases.push_back({"COLL-6", "abort", std::nullopt, check_abort});
  }
  return cases;
}

}  // namespace tenon::conformance
