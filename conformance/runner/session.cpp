#include "runner/session.hpp"

#include <algorithm>
#include <ranges>

#include "runner/diagnose.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

constexpr Seconds kBetweenCheckpoints{30};
constexpr int kMostTimeoutsInARow = 12;
/// Each batch has workers of its own, so that memory does not grow with the time.
constexpr uint64_t kDrawnAtOnce = 2000;

}  // namespace

Session::Session(const ConformOptions& options, const Publisher& publisher, Report& report)
    : options_(options),
      publisher_(publisher),
      report_(report),
      pool_(options.jobs, Seconds(options.timeout)),
      resumes_(!options.resume.empty()),
      earlier_seconds_(report.seconds),
      next_checkpoint_(deadline_in(kBetweenCheckpoints)) {
  report_.ending = Ending::checkpoint;
  report_.running.clear();
  report_.missing_shards.clear();
}

void Session::count_timeouts(const Answer& answer) {
  if (answer.timed_out) {
    // Bars limit what one kernel costs, so it counts once for all its dtypes.
    timeouts_in_a_row_ += answer.hung.is_set() && answer.hung.entry == last_hung_.entry ? 0 : 1;
    last_hung_ = answer.hung;
  } else if (answer.outcome != Outcome::barred) {
    timeouts_in_a_row_ = 0;
  }
}

bool Session::note(const Case& c, const Answer& answer) {
  count_timeouts(answer);
  Record record = make_record(c, answer);
  std::string name = c.name;
  if (report_.plan.fuzz > 0) {
    record.typical = false;
    record.membership = record.failure ? record.membership : std::nullopt;
    if (!record.failure) {
      name = fmt::format("{}.fuzz_{}", name.substr(0, name.rfind('.')), name_of(record.grade));
    }
  }
  const bool failed = report_.add(name, std::move(record)).grade == Grade::failed &&
                      answer.outcome == Outcome::failed;
  if (failed) {
    failures_.try_emplace(name, &c, answer);
  }
  return failed;
}

std::optional<Ending> Session::reason_to_stop(bool failed) const {
  const double elapsed = Seconds(Clock::now() - started_).count();
  if (was_interrupted()) {
    return Ending::interrupted;
  }
  if (failed && options_.fail_fast) {
    return Ending::first_failure;
  }
  if (timeouts_in_a_row_ >= kMostTimeoutsInARow) {
    return Ending::hangs;
  }
  if (report_.plan.fuzz > 0 && elapsed >= report_.plan.fuzz) {
    return Ending::finished;
  }
  return options_.budget > 0 && elapsed >= options_.budget ? std::optional(Ending::budget)
                                                           : std::nullopt;
}

void Session::update_time() {
  report_.seconds = earlier_seconds_ + Seconds(Clock::now() - started_).count();
}

void Session::checkpoint_if_due() {
  if (Clock::now() >= next_checkpoint_) {
    update_time();
    publisher_.checkpoint(report_);
    next_checkpoint_ = deadline_in(kBetweenCheckpoints);
  }
}

void Session::run_batch(const Cases& cases, Progress& progress) {
  for (const Case* c : cases) {
    pool_.submit(*c);
  }
  // Results are taken in order, so that --fail-fast finds the same failure with any --jobs. Nor
  // does a budget cut a case short, or it would hide one that hangs.
  for (auto next = cases.begin(); next != cases.end() && stopped_ != Ending::first_failure;
       ++next) {
    const std::optional<Answer> answer =
        stopped_ ? pool_.take_if_done(**next) : pool_.wait_for(**next);
    const bool failed = answer && note(**next, *answer);
    if (!stopped_) {
      stopped_ = reason_to_stop(failed);
    }
    // After an interrupt, whoever read standard error may be gone.
    if (!stopped_) {
      progress.count(failed);
    }
    // One that had every case would pass for a run whose workers were seen to exit.
    if (!stopped_ && next + 1 != cases.end()) {
      checkpoint_if_due();
    }
  }
}

void Session::run(const Cases& cases) {
  Cases left;
  for (const Case* c : cases) {
    const auto old = resumes_ ? report_.records.find(c->name) : report_.records.end();
    if (old == report_.records.end() || old->second.grade == Grade::barred) {
      left.push_back(c);
    } else if (const std::shared_ptr<Failure>& failure = old->second.failure) {
      // The earlier run may have ended before it diagnosed this.
      Answer answer;
      answer.intermittent = failure->intermittent;
      answer.timed_out = old->second.message.starts_with(kTimeoutMessage);
      failures_.try_emplace(c->name, c, answer);
    }
  }
  if (!stopped_) {
    Progress progress(left.size());
    run_batch(left, progress);
  }
}

void Session::fuzz(const Fuzzer& fuzzer) {
  Progress progress(0);
  for (uint64_t first = 0; !stopped_; first += kDrawnAtOnce) {
    std::vector<Case>& batch = drawn_.emplace_back(kDrawnAtOnce);
    Cases cases;
    for (uint64_t i = 0; i < kDrawnAtOnce; ++i) {
      batch[i] = fuzzer.draw(first + i);
      cases.push_back(&batch[i]);
    }
    const size_t known = failures_.size();
    run_batch(cases, progress);
    end_workers();
    if (failures_.size() == known) {
      drawn_.pop_back();
    }
  }
}

void Session::end_workers() {
  if (stopped_ == Ending::interrupted) {
    for (const Case* c : pool_.running()) {
      report_.running.push_back(c->name);
    }
  }
  if (std::optional<std::string> message = pool_.finish()) {
    report_.add(kExitRecord, {.tier = Tier::runtime,
                              .subject = "exit",
                              .grade = Grade::failed,
                              .membership = Membership{Profile::runtime, false},
                              .message = std::move(*message),
                              .failure = std::make_shared<Failure>(Failure{.fatal = true})});
  }
  // Such a worker might have hung or crashed. One of its cases is left for a run that resumes,
  // whose worker then has to exit.
  for (const Cases& history : pool_.take_unseen_exits()) {
    stopped_ = Ending::interrupted;
    for (const Case* c : history | std::views::reverse) {
      const auto found = report_.records.find(c->name);
      if (found != report_.records.end() && !found->second.failure &&
          found->second.grade != Grade::barred) {
        report_.records.erase(found);
        break;
      }
    }
  }
}

void Session::diagnose() {
  const std::vector<Cause> causes = group_failures(report_);
  const size_t count = std::min(causes.size(), kShownCauses);
  const Clock::time_point end = deadline_in(Seconds(options_.shrink));
  Diagnostician diagnostician(report_.command, Seconds(options_.timeout), options_.artifacts);
  for (size_t i = 0; i < count && Clock::now() < end && !was_interrupted(); ++i) {
    const auto& [name, record] = *causes[i].failures.front();
    if (const auto found = failures_.find(name);
        found != failures_.end() && !record.failure->diagnosis) {
      // Most need little, so one may take half of what is left.
      const Seconds share = (end - Clock::now()) / (i + 1 < count ? 2 : 1);
      record.failure->diagnosis =
          diagnostician.diagnose(*found->second.first, found->second.second, deadline_in(share));
    }
  }
}

void Session::finish() {
  // With the workers gone, a device that takes one process at a time can be opened again.
  end_workers();
  const bool cut_short = stopped_ == Ending::interrupted ||
                         (stopped_ && (report_.plan.fuzz > 0 || report_.unreached() > 0));
  report_.ending = cut_short ? *stopped_ : Ending::finished;
  update_time();
  diagnose();
}

}  // namespace tenon::conformance
