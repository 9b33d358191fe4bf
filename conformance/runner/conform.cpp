#include "runner/conform.hpp"

#include <utility>

#include "cases/doubtful_entries.hpp"
#include "reports/files.hpp"
#include "reports/formats.hpp"
#include "runner/diagnose.hpp"
#include "runner/google_test.hpp"
#include "runner/operand_files.hpp"
#include "runner/planning.hpp"
#include "runner/session.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

std::string rerun_command(const ConformOptions& options) {
  std::string command = tenon_command() + " conform";
  if (options.plan.selection.seed != 0) {
    command += fmt::format(" --seed {}", options.plan.selection.seed);
  }
  if (options.timeout != kDefaultTimeout) {
    command += fmt::format(" --timeout {}", options.timeout);
  }
  return command;
}

void list_cases(const Cases& cases) {
  for (const Case* c : cases) {
    fmt::print("{}\n", c->name);
  }
}

void export_cases(Cases cases, const ConformOptions& options) {
  std::erase_if(cases, [](const Case* c) { return !has_operands(*c); });
  if (cases.empty()) {
    fail<SetupError>("--export: the filters leave no case of the kernel or op tier");
  }
  require_writable_folder(options.export_to);
  WorkerPool pool(options.jobs, Seconds(options.timeout), {kExporterRole, options.export_to});
  for (const Case* c : cases) {
    pool.submit(*c);
  }
  int64_t written = 0;
  for (const Case* c : cases) {
    const Answer answer = *pool.wait_for(*c);
    if (answer.outcome == Outcome::failed) {
      fail<SetupError>("cannot export {}: {}", c->name, answer.message);
    }
    written += answer.outcome == Outcome::passed ? 1 : 0;
  }
  pool.finish();
  fmt::print("Exported {} to {}. Left out: {} that do not apply\n", counted(written, "case"),
             printable(options.export_to), std::ssize(cases) - written);
}

/// The report that --resume goes on with, whose plan the options then have.
std::optional<Report> load_earlier_run(ConformOptions& options) {
  if (options.resume.empty()) {
    return std::nullopt;
  }
  Report earlier = read_report(options.resume);
  if (earlier.plan.fuzz > 0) {
    fail<SetupError>("cannot resume {}: it is of --fuzz, which has no end to reach",
                     options.resume);
  }
  options.plan = earlier.plan;
  if (options.reports.json.empty()) {
    options.reports.json = options.resume;
  }
  return earlier;
}

int fuzz(const ConformOptions& options, const BackendInfo& backend, const Publisher& publisher,
         Report& report) {
  const Fuzzer fuzzer(backend, options.plan.selection);
  Session session(options, publisher, report);
  catch_interrupts();
  print_heading(report);
  session.fuzz(fuzzer);
  session.finish();
  return publisher.publish(report);
}

}  // namespace

int conform(ConformOptions options) {
  if (options.plan.fuzz > 0 && !options.gtest_flags.empty()) {
    fail<SetupError>("{}: GoogleTest does not see the cases of --fuzz", options.gtest_flags[0]);
  }
  const GoogleTestFlags google_test = initialise_google_test(options.gtest_flags);
  options.fail_fast |= google_test.fail_fast;
  std::optional<Report> earlier = load_earlier_run(options);
  const Publisher publisher(options.reports, {options.resume, options.rerun_failed});
  if (!options.artifacts.empty()) {
    require_writable_folder(options.artifacts);
  }

  const BackendInfo backend = require_selected(Seconds(options.timeout));
  warn_of_doubts(backend);
  if (!options.rerun_failed.empty()) {
    const Rerun rerun = plan_of_failures(backend, options.rerun_failed);
    options.plan = rerun.plan;
    options.jobs = rerun.in_one_worker ? 1 : options.jobs;
  }
  Report report = start_report(backend, options.plan);
  std::vector<Case> cases =
      options.plan.fuzz > 0 ? std::vector<Case>() : plan_cases(backend, report);
  if (earlier) {
    if (const std::optional<std::string> cause = mismatch(*earlier, report)) {
      fail<SetupError>("cannot resume {} with this run: {}", options.resume, *cause);
    }
    report = std::move(*earlier);
  }
  report.command = rerun_command(options);
  publisher.apply_waivers(report);
  if (options.plan.fuzz > 0) {
    return fuzz(options, backend, publisher, report);
  }
  if (options.budget > 0) {
    most_telling_first(cases);
  }
  if (options.list || google_test.lists) {
    run_as_google_tests(cases, list_cases, report);
    return 0;
  }
  if (!options.export_to.empty()) {
    run_as_google_tests(cases, [&](const Cases& chosen) { export_cases(chosen, options); }, report);
    return 0;
  }

  Session session(options, publisher, report);
  bool started = false;
  const auto run = [&](const Cases& chosen) {
    if (!std::exchange(started, true)) {
      catch_interrupts();
      print_heading(report);
    }
    session.run(chosen);
  };
  run_as_google_tests(cases, run, report);
  session.finish();
  return publisher.publish(report);
}

}  // namespace tenon::conformance
