#include "runner/worker_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "cases/wire.hpp"
#include "runner/child_roles.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

/// Few enough that they fit the socket's buffer, so that sending never waits for a hung worker.
constexpr size_t kCasesInFlight = 4;

int default_jobs() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(CPU_COUNT(&allowed), 8) : 1;
}

}  // namespace

WorkerPool::WorkerPool(int jobs, Seconds timeout)
    : timeout_(timeout), workers_(jobs > 0 ? jobs : default_jobs()) {
  // Workers share the processors, so their idle OpenMP threads must not spin.
  setenv("OMP_WAIT_POLICY", "passive", 0);
}

void WorkerPool::feed(Worker& worker) {
  while (!waiting_.empty() && worker.cases.size() < kCasesInFlight) {
    const Case& next = *waiting_.front();
    // A case that opens and closes the device itself has a process to itself.
    if (worker.for_closed_device && (*worker.for_closed_device || next.needs_closed_device)) {
      if (!worker.cases.empty()) {
        return;
      }
      retire(worker);
    }
    if (!worker.process) {
      worker.process = std::make_unique<ChildProcess>(std::vector<std::string>{kWorkerRole});
      worker.history = std::make_shared<History::element_type>();
    }
    if (worker.cases.empty()) {
      worker.deadline = deadline_in(timeout_);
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
    abandon(worker,
            "the worker " + worker.process->finish(timeout_).value_or("exited") + " (ABI-3)");
    return;
  }
  while (const std::optional<std::string> line =
             worker.cases.empty() ? std::nullopt : channel.take_line()) {
    try {
      record(worker, deserialise<Result>(*line));
    } catch (const Error&) {
      abandon(worker, "the worker's answer was garbled: the plugin wrote to a file of the host's");
      return;
    }
    worker.cases.pop_front();
    worker.deadline = deadline_in(timeout_);
  }
}

void WorkerPool::record(Worker& worker, Result result) {
  const Case* c = worker.cases.front();
  if (result.outcome == Outcome::failed) {
    before_failure_.try_emplace(c, worker.history, std::ssize(*worker.history));
  }
  worker.history->push_back(c);
  done_[c] = std::move(result);
}

std::vector<const Case*> WorkerPool::ran_before(const Case& c) const {
  const auto& [history, length] = before_failure_.at(&c);
  return {history->begin(), history->begin() + length};
}

void WorkerPool::abandon(Worker& worker, std::string message, bool timed_out) {
  record(worker,
         {.outcome = Outcome::failed, .message = std::move(message), .timed_out = timed_out});
  waiting_.insert(waiting_.begin(), worker.cases.begin() + 1, worker.cases.end());
  worker = {};
}

void WorkerPool::retire(Worker& worker) {
  if (worker.process && worker.cases.empty()) {
    if (const std::optional<std::string> failure = worker.process->finish(timeout_)) {
      exit_failure_ = fmt::format("after its last case, a worker {}", *failure);
    }
  }
  worker = {};
}

Result WorkerPool::wait_for(const Case& c) {
  while (!done_.contains(&c)) {
    std::vector<Worker*> busy;
    std::vector<const Channel*> channels;
    Clock::time_point deadline = Clock::time_point::max();
    for (Worker& worker : workers_) {
      feed(worker);
      if (!worker.cases.empty()) {
        busy.push_back(&worker);
        channels.push_back(&worker.process->channel());
        deadline = std::min(deadline, worker.deadline);
      }
    }
    if (busy.empty()) {
      submit(c);
      continue;
    }
    const std::vector<bool> ready = wait_for_input(channels, deadline);
    for (size_t i = 0; i < busy.size(); ++i) {
      if (ready[i]) {
        collect(*busy[i]);
      } else if (Clock::now() >= busy[i]->deadline) {
        abandon(*busy[i], fmt::format("no result within the time-out of {:g} s", timeout_.count()),
                /*timed_out=*/true);
      }
    }
  }
  return std::move(done_.extract(&c).mapped());
}

std::optional<std::string> WorkerPool::finish() {
  for (Worker& worker : workers_) {
    retire(worker);
  }
  return exit_failure_;
}

}  // namespace tenon::conformance
