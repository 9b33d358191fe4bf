#include "runner/worker_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cases/wire.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

/// Few enough that they fit the socket's buffer, so that sending never waits for a hung worker.
constexpr size_t kCasesInFlight = 4;
/// A kernel that always hangs would otherwise cost a time-out in each of thousands of cases.
constexpr int kHangsBeforeBar = 3;

int default_jobs() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(CPU_COUNT(&allowed), 8) : 1;
}

}  // namespace

WorkerPool::WorkerPool(int jobs, Seconds timeout, std::vector<std::string> role)
    : timeout_(timeout), role_(std::move(role)), workers_(jobs > 0 ? jobs : default_jobs()) {
  // Workers share the processors, so their idle OpenMP threads must not spin.
  setenv("OMP_WAIT_POLICY", "passive", 0);
}

Seconds WorkerPool::timeout_of(const Case& c) const {
  const bool is_model = c.tier != Tier::runtime && !c.is_of_op();
  return timeout_ * (is_model ? 5 : std::min<int64_t>(1 + (c.largest_operand() >> 20), 8));
}

bool WorkerPool::runs_a_giant() const {
  return std::ranges::any_of(workers_, [](const Worker& worker) {
    return std::ranges::any_of(worker.cases, &Case::is_giant);
  });
}

void WorkerPool::bar_hung_kernels(const Worker& worker) const {
  for (const auto& [kernel, count] : hangs_) {
    if (worker.process && count >= kHangsBeforeBar) {
      worker.process->whereabouts().bar(kernel);
    }
  }
}

void WorkerPool::feed(Worker& worker) {
  while (!waiting_.empty() && worker.cases.size() < kCasesInFlight) {
    const Case& next = *waiting_.front();
    // There may be memory for only one.
    if (next.is_giant() && runs_a_giant()) {
      return;
    }
    // A case that opens and closes the device itself has a process to itself.
    if (worker.for_closed_device && (*worker.for_closed_device || next.needs_closed_device)) {
      if (!worker.cases.empty()) {
        return;
      }
      retire(worker);
    }
    if (!worker.process) {
      worker.process = std::make_unique<ChildProcess>(role_);
      bar_hung_kernels(worker);
      worker.history = std::make_shared<Cases>();
    }
    if (worker.cases.empty()) {
      worker.deadline = deadline_in(timeout_of(next));
    }
    worker.for_closed_device = next.needs_closed_device;
    worker.process->channel().send(serialise(next));
    worker.cases.push_back(&next);
    waiting_.pop_front();
  }
}

void WorkerPool::collect(Worker& worker) {
  Channel& channel = worker.process->channel();
  if (!channel.receive()) {
    const std::string how = worker.process->finish(timeout_).value_or("exited");
    if (was_interrupted()) {
      // That cut the wait short, so `how` may be wrong. The case is left for a run that resumes.
      worker = {};
      return;
    }
    abandon(worker, {.message = fmt::format("the worker {} {} (ABI-3)", how,
                                            worker.process->whereabouts().describe()),
                     .crashed = true});
    return;
  }
  while (const std::optional<std::string> line =
             worker.cases.empty() ? std::nullopt : channel.take_line()) {
    try {
      record(worker, deserialise<Result>(*line));
    } catch (const Error&) {
      abandon(
          worker,
          {.message = "the worker's answer was garbled: the plugin wrote to a file of the host's",
           .crashed = true});
      return;
    }
    if (!worker.cases.empty()) {
      worker.deadline = deadline_in(timeout_of(*worker.cases.front()));
    }
  }
}

void WorkerPool::time_out(Worker& worker) {
  const Case& c = *worker.cases.front();
  const Whereabouts& where = worker.process->whereabouts();
  // Of the many kernels that a call through core queues, the last need not be the one that hangs.
  const KernelKey hung =
      where.is_in_kernel() || c.tier == Tier::kernel ? where.last_kernel.load() : KernelKey{};
  if (hung.is_set()) {
    ++hangs_[hung];
  }
  abandon(worker, {.message = fmt::format("{} of {:g} s: the worker was {}", kTimeoutMessage,
                                          timeout_of(c).count(), where.describe()),
                   .timed_out = true});
  done_.at(&c).hung = hung;
  for (const Worker& other : workers_) {
    bar_hung_kernels(other);
  }
}

void WorkerPool::record(Worker& worker, Result result) {
  const Case* c = worker.cases.front();
  worker.cases.pop_front();
  done_[c] = {std::move(result), {worker.history, std::ssize(*worker.history)}};
  worker.history->push_back(c);
}

void WorkerPool::abandon(Worker& worker, Result result) {
  result.outcome = Outcome::failed;
  result.kernels = worker.process->whereabouts().kernels_called();
  record(worker, std::move(result));
  waiting_.insert(waiting_.begin(), worker.cases.begin(), worker.cases.end());
  worker = {};
}

void WorkerPool::retire(Worker& worker) {
  if (worker.process && worker.cases.empty()) {
    const std::optional<std::string> failure = worker.process->finish(timeout_);
    if (failure && was_interrupted()) {
      unseen_exits_.push_back(*worker.history);
    } else if (failure) {
      exit_failure_ = fmt::format("after its last case, a worker {}", *failure);
    }
  }
  worker = {};
}

std::optional<Answer> WorkerPool::take_if_done(const Case& c) {
  auto done = done_.extract(&c);
  return done ? std::optional(std::move(done.mapped())) : std::nullopt;
}

std::optional<Answer> WorkerPool::wait_for(const Case& c, Clock::time_point until) {
  for (bool last = false; !last && !done_.contains(&c);) {
    // The last round starts nothing, and takes only the answers that have already come.
    last = was_interrupted() || Clock::now() >= until;
    std::vector<Worker*> busy;
    std::vector<const Channel*> channels;
    Clock::time_point deadline = last ? Clock::now() : until;
    for (Worker& worker : workers_) {
      if (!last) {
        feed(worker);
      }
      if (!worker.cases.empty()) {
        busy.push_back(&worker);
        channels.push_back(&worker.process->channel());
        deadline = std::min(deadline, worker.deadline);
      }
    }
    const std::vector<bool> ready = wait_for_input(channels, deadline);
    for (size_t i = 0; i < busy.size(); ++i) {
      if (ready[i]) {
        collect(*busy[i]);
      } else if (Clock::now() >= busy[i]->deadline && !was_interrupted()) {
        time_out(*busy[i]);
      }
    }
  }
  return take_if_done(c);
}

Cases WorkerPool::running() {
  Cases cases;
  for (Worker& worker : workers_) {
    // The first that is not answered, of what has come so far.
    while (!worker.cases.empty() && wait_for_input({&worker.process->channel()}, Clock::now())[0]) {
      collect(worker);
    }
    if (!worker.cases.empty()) {
      cases.push_back(worker.cases.front());
    }
  }
  return cases;
}

std::optional<std::string> WorkerPool::finish() {
  for (Worker& worker : workers_) {
    retire(worker);
  }
  waiting_.clear();
  done_.clear();
  return std::exchange(exit_failure_, std::nullopt);
}

}  // namespace tenon::conformance
