#include "collectives/conform_ranks.hpp"

#include <unistd.h>

#include <csignal>

#include "collectives/rank_case.hpp"
#include "distributed/group.hpp"
#include "reports/terminal.hpp"
#include "runner/child_roles.hpp"
#include "runner/diagnose.hpp"

namespace tenon::conformance {
namespace {

/// A rank has no worker process that could die in its place, so it says where it was.
struct LastWords {
  static void say(std::string_view what) {
    for (const std::string_view part : {std::string_view(place.data()), what}) {
      std::ignore = write(STDERR_FILENO, part.data(), part.size());
    }
  }

  static void start() {
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
      std::signal(signal, [](int) {
        say(": it crashed\n");
        _exit(1);
      });
    }
    std::signal(SIGALRM, [](int) {
      say(": it hangs (COLL-6)\n");
      _exit(1);
    });
  }

  static void enter(int rank, std::string_view name, double timeout) {
    *fmt::format_to_n(place.data(), place.size() - 1, "FAILED {} on rank {}", name, rank).out =
        '\0';
    alarm(static_cast<unsigned>(std::min(4 * timeout + 10, 1e9)));
  }

  static inline std::array<char, 256> place{};
};

void refuse_options_of_one_process(const ConformOptions& options) {
  const Plan& plan = options.plan;
  if (plan.profile || plan.shards > 1 || plan.fuzz > 0 || !plan.selection.tiers.empty() ||
      !options.resume.empty() || !options.rerun_failed.empty() || !options.export_to.empty() ||
      options.budget > 0 || !options.gtest_flags.empty()) {
    detail::fail<SetupError>(
        "under mpiexec, conform checks collectives. It takes --op, --dtype, --case, --list, "
        "--seed, --timeout, --fail-fast and the options of reports.");
  }
}

std::vector<RankCase> chosen_rank_cases(const BackendInfo& backend, const Selection& selection) {
  std::vector<RankCase> cases = rank_cases(backend);
  const auto keep = [&](const auto& wanted, const auto& matches) {
    for (const auto& one : wanted) {
      if (std::ranges::none_of(cases, [&](const RankCase& c) { return matches(c, one); })) {
        detail::fail<SetupError>("no case of the collectives matches {}", one);
      }
    }
    std::erase_if(cases, [&](const RankCase& c) {
      return !wanted.empty() &&
             std::ranges::none_of(wanted, [&](const auto& one) { return matches(c, one); });
    });
  };
  keep(selection.subjects, [](const RankCase& c, const std::string& subject) {
    return c.rule == subject || c.aspect.starts_with(subject + '.');
  });
  keep(selection.dtypes, [](const RankCase& c, DType dtype) { return c.dtype == dtype; });
  keep(selection.names,
       [](const RankCase& c, const std::string& name) { return c.name() == name; });
  return cases;
}

/// The first byte of what a rank says of a case. A later one outweighs an earlier.
enum RankFinding : char { kRankPassed, kRankUsedHost, kRankSkipped, kRankFailed, kRankThrew };

std::string run_rank_case(const RankCase& c, const Company& company) {
  try {
    const int64_t staged = company.group.route_counts().host;
    c.check(company);
    const bool fell_back = company.backend.has_extension(TENON_COLLECTIVES_NAME) &&
                           company.group.route_counts().host > staged && c.is_for_plugin;
    return fell_back ? static_cast<char>(kRankUsedHost) + std::string(kWentThroughHost)
                     : std::string(1, kRankPassed);
  } catch (const Verdict& verdict) {
    return static_cast<char>(verdict.outcome == Outcome::failed ? kRankFailed : kRankSkipped) +
           verdict.message;
  } catch (const std::exception& error) {
    return static_cast<char>(kRankThrew) + std::string(error.what());
  }
}

Record record_of_ranks(const RankCase& c, const std::vector<std::string>& findings) {
  constexpr std::array kGrades = {Grade::passed, Grade::host, Grade::skipped, Grade::failed,
                                  Grade::failed};
  const auto worst =
      std::ranges::max_element(findings, {}, [](const auto& said) { return said[0]; });
  Record record{.tier = Tier::runtime, .subject = c.rule, .grade = kGrades.at((*worst)[0])};
  record.message = worst->substr(1);
  record.route = record.grade == Grade::host ? Route::host : Route::native;
  if (record.grade == Grade::failed) {
    record.failure = std::make_shared<Failure>(Failure{
        .operands = fmt::format("on rank {} of {}\n", worst - findings.begin(), findings.size())});
  }
  return record;
}

}  // namespace

bool is_one_of_many_ranks() {
  const std::optional<detail::Launcher> launcher = detail::find_launcher();
  return launcher && launcher->size != 1;
}

int conform_as_rank(const ConformOptions& options) {
  refuse_options_of_one_process(options);
  const Timeout timeout(options.timeout);
  BackendInfo backend = require_selected(timeout);
  if (!detail::selected_backend().has_index) {
    backend.selected =
        distributed::get_node_local_rank().value_or(0) % static_cast<int>(backend.devices.size());
  }
  const std::vector<RankCase> cases = chosen_rank_cases(backend, options.plan.selection);
  const Device device = default_device().with_index(backend.selected);
  const DeviceGuard on_device(device);

  // The verdicts travel outside the group under test, and wait for a rank that times out in it.
  const distributed::ProcessGroup world =
      distributed::init_process_group({3 * timeout + Timeout(10)});
  if (world.size() == 1) {
    detail::fail<SetupError>("a launcher has started conform, but with no other rank");
  }
  detail::Group& control = world.state();
  control.agree("conform", fmt::format("conform on {}, with {} cases and the seed {}", backend.name,
                                       cases.size(), options.plan.selection.seed));
  const auto hear = [&](const std::string& own) {
    return control.wire.share("findings", control.ranks, own, "conform",
                              detail::Deadline(control.options.timeout));
  };
  const bool speaks = world.rank() == 0;
  if (options.list) {
    for (const RankCase& c : speaks ? std::span(cases) : std::span<const RankCase>()) {
      fmt::print("{}\n", c.name());
    }
    return 0;
  }

  const Publisher publisher(speaks ? options.reports : ReportOptions(), {});
  Plan plan = options.plan;
  plan.selection.tiers = {Tier::runtime};
  Report report = start_report(backend, plan);
  report.planned = std::ssize(cases);
  report.command =
      fmt::format("{} conform --seed {}",
                  tenon_command(fmt::format("mpiexec -n {} ", world.size())), plan.selection.seed);
  report.ending = Ending::finished;
  publisher.apply_waivers(report);
  if (speaks) {
    print_heading(report);
    fmt::print("Collectives on {} ranks, {}\n", world.size(),
               backend.has_extension(TENON_COLLECTIVES_NAME)
                   ? "by the plugin's " TENON_COLLECTIVES_NAME
                   : "through the host, as the plugin has no " TENON_COLLECTIVES_NAME);
    std::fflush(stdout);
  }

  // Cases that never reach the extension must not let one that declines everything pass.
  const bool checks_extension = backend.has_extension(TENON_COLLECTIVES_NAME) &&
                                std::ranges::any_of(cases, &RankCase::is_for_plugin);
  LastWords::start();
  const Clock::time_point started = Clock::now();
  std::optional<distributed::ProcessGroup> group;
  for (const RankCase& c : cases) {
    LastWords::enter(world.rank(), c.name(), options.timeout);
    if (!group) {
      group = world.new_group(world.ranks(), distributed::Options{timeout});
    }
    const auto findings = hear(run_rank_case(c, {*group, device, backend, plan.selection.seed}));
    if (std::ranges::any_of(findings, [](const auto& said) { return said[0] == kRankThrew; })) {
      distributed::destroy_process_group(std::exchange(group, std::nullopt));
    }
    Record record = record_of_ranks(c, findings);
    record.checked_device = c.is_for_plugin || !checks_extension;
    report.add(c.name(), std::move(record));
    if (options.fail_fast &&
        hear(report.records.at(c.name()).grade == Grade::failed ? "stop" : "")[0] == "stop") {
      report.ending = report.unreached() > 0 ? Ending::first_failure : Ending::finished;
      break;
    }
  }
  report.seconds = Seconds(Clock::now() - started).count();
  LastWords::enter(world.rank(), kExitRecord, options.timeout);
  const int own = speaks ? publisher.publish(report) : 0;
  std::fflush(stdout);
  const int status = std::stoi(hear(std::to_string(own))[0]);
  distributed::destroy_process_group();
  control.wire.leave_at_any_exit();
  return status;
}

}  // namespace tenon::conformance
