#include "distributed/wire.hpp"

#include <fmt/ranges.h>
#include <tenon/plugin.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <tenon/distributed.hpp>

#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

using distributed::DistError;
using distributed::DistTimeoutError;

/// A letter is its body, its channel, that one's length in two bytes, and this.
constexpr char kWireVersion = 1;
constexpr int kLetterTag = 0;
constexpr std::string_view kGoodbye = "goodbye";
/// It holds until the rank's next letter.
constexpr std::string_view kResting = "resting";
/// What a rank sent before its goodbye may still be arriving for so long.
constexpr std::chrono::seconds kAfterGoodbye{1};

pid_t joining_process = 0;

}  // namespace

std::string name_ranks(std::span<const int> ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(ranks, ", "));
}

Wire& Wire::open(Timeout timeout) {
  static std::mutex opening;
  static auto* const wire = new Wire;
  static std::exception_ptr failure;
  static bool tried = false;
  const std::scoped_lock lock(opening);
  if (!std::exchange(tried, true)) {
    try {
      const std::optional<Launcher> launcher = find_launcher();
      if (launcher && launcher->size != 1) {
        wire->join(*launcher, timeout);
      } else if (environment("WORLD_SIZE").value_or("1") != "1") {
        // Or each of them would train alone.
        fail<SetupError>(
            "WORLD_SIZE is {}, but no MPI launcher has started this process with others. Use "
            "mpiexec -n {}.",
            *environment("WORLD_SIZE"), *environment("WORLD_SIZE"));
      }
    } catch (...) {
      // MPI can be started only once.
      failure = std::current_exception();
    }
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
  const std::scoped_lock using_it(wire->mutex_);
  wire->check_usable();
  wire->exit_timeout_ = std::max(wire->exit_timeout_, timeout);
  return *wire;
}

void Wire::join(const Launcher& launcher, Timeout timeout) {
  mpi_ = std::make_unique<Mpi>();
  // Starting and finishing block, and belong on one thread.
  const Future<bool> started;
  std::thread([this, started] {
    try {
      mpi_->start();
      started.set_result(true);
      may_finish_.wait();
      mpi_->finish();
    } catch (...) {
      if (!started.done()) {
        started.set_exception(std::current_exception());
      }
    }
    finished_.set_result(true);
  }).detach();
  if (!started.wait_for(timeout)) {
    fail<DistTimeoutError>("starting MPI timed out after {} s: another rank has not joined",
                           timeout.count());
  }
  started.value();
  if (launcher.size && launcher.size != mpi_->size) {
    fail<SetupError>(
        "{} says that the job has {} ranks, but {} finds {}: it is not the launcher's library. "
        "Set TENON_MPI_LIBRARY to that.",
        launcher.variable, *launcher.size, mpi_->path, mpi_->size);
  }
  log_line(TENON_LOG_INFO, fmt::format("rank {} of {}, with {}", rank(), size(), mpi_->path));
  peers_.resize(size());
  joining_process = getpid();
  if (!mpi_->started_by_program) {
    // A rank that fails exits without finishing MPI, which makes the launcher end the job.
    on_exit(
        [](int status, void* self) {
          Wire& wire = *static_cast<Wire*>(self);
          if ((status == 0 || wire.always_leaves_) && getpid() == joining_process) {
            wire.leave();
          }
        },
        this);
  }
}

void Wire::leave() noexcept {
  try {
    for (int to = 0; to < size(); ++to) {
      post(to, kGoodbye, {});
    }
    const Deadline patient(exit_timeout_);
    const Deadline impatient(kAfterGoodbye);
    for (const Backoff backoff;; backoff.pause()) {
      const bool busy = poll();
      const std::scoped_lock lock(mutex_);
      std::vector<int> awaited;
      bool hopeless = false;
      for (int other = 0; other < size(); ++other) {
        if (!peers_[other].left) {
          awaited.push_back(other);
          hopeless |= !peers_[other].rests && patient.has_passed();
          hopeless |= peers_[other].suspected && impatient.has_passed();
        }
      }
      closed_ = hopeless || (awaited.empty() && (!busy || impatient.has_passed()));
      if (closed_ && !awaited.empty()) {
        fail("rank {} exits without waiting any longer for {}", rank(), name_ranks(awaited));
      }
      if (closed_) {
        break;
      }
    }
    may_finish_.set_result(true);
    finished_.wait_for(exit_timeout_);
  } catch (const std::exception& error) {
    log_line(TENON_LOG_ERROR, error.what());
  }
}

void Wire::end_use() noexcept {
  if (--uses_ > 0) {
    return;
  }
  try {
    for (int to = 0; to < size(); ++to) {
      post(to, kResting, {});
    }
    // Nothing polls after this.
    const Deadline deadline(kAfterGoodbye);
    for (const Backoff backoff; poll() && is_sending(kResting) && !deadline.has_passed();) {
      backoff.pause();
    }
  } catch (const std::exception& error) {
    log_line(TENON_LOG_DEBUG, error.what());
  }
}

void Wire::check_usable() const {
  if (closed_) {
    fail<DistError>("this rank has left the job, as its process is exiting");
  }
}

void Wire::post(int to, std::string_view channel, std::string body) {
  if (body.size() > kLongestLetter) {
    fail<ValueError>("a message of {} bytes is too long: the limit is 2 GiB", body.size());
  }
  if (mpi_ && getpid() != joining_process) {
    fail<DistError>("a forked process cannot speak for its parent's rank");
  }
  body.append(channel);
  body.append(
      {static_cast<char>(channel.size()), static_cast<char>(channel.size() >> 8), kWireVersion});
  std::list<Parcel> parcel;
  Parcel& made = parcel.emplace_back(to, std::move(body));
  const std::scoped_lock lock(mutex_);
  check_usable();
  if (to == rank()) {
    deliver(made);
    return;
  }
  made.request = mpi_->send(made.bytes.data(), static_cast<int>(made.bytes.size()), to, kLetterTag);
  outgoing_.splice(outgoing_.end(), parcel);
}

void Wire::deliver(Parcel& parcel) {
  std::string& bytes = parcel.bytes;
  const auto from_end = [&](size_t i) -> size_t { return static_cast<uint8_t>(bytes.end()[-i]); };
  if (bytes.size() < 3 || bytes.back() != kWireVersion ||
      (from_end(3) | from_end(2) << 8) > bytes.size() - 3) {
    fail<DistError>("rank {} runs a version of Tenon with other messages", parcel.peer);
  }
  const size_t length = from_end(3) | from_end(2) << 8;
  const std::string channel = bytes.substr(bytes.size() - 3 - length, length);
  bytes.resize(bytes.size() - 3 - length);
  peers_[parcel.peer].suspected = false;
  peers_[parcel.peer].rests = channel == kResting;
  if (channel == kGoodbye) {
    peers_[parcel.peer].left = moment_now();
  } else if (channel != kResting) {
    mailboxes_[channel].push_back({parcel.peer, std::move(bytes)});
  }
}

bool Wire::poll() {
  const std::scoped_lock lock(mutex_);
  check_usable();
  if (!mpi_) {
    return false;
  }
  while (const std::optional<Mpi::Waiting> waiting = mpi_->probe(kLetterTag)) {
    Parcel& parcel = incoming_.emplace_back(waiting->source, std::string(waiting->bytes, '\0'));
    parcel.request = mpi_->receive(parcel.bytes.data(), waiting->bytes, parcel.peer, kLetterTag);
  }
  std::vector<int> held_up;
  for (auto next = incoming_.begin(); next != incoming_.end();) {
    if (std::ranges::count(held_up, next->peer) > 0 || !mpi_->is_done(next->request)) {
      held_up.push_back(next++->peer);
      continue;
    }
    Parcel parcel = std::move(*next);
    next = incoming_.erase(next);
    deliver(parcel);
  }
  outgoing_.remove_if([this](Parcel& parcel) { return mpi_->is_done(parcel.request); });
  return !incoming_.empty() || !outgoing_.empty();
}

std::optional<Letter> Wire::take(std::string_view channel, int from) {
  const std::scoped_lock lock(mutex_);
  const auto mailbox = mailboxes_.find(channel);
  if (mailbox == mailboxes_.end()) {
    return std::nullopt;
  }
  std::deque<Letter>& letters = mailbox->second;
  const auto found =
      from == kAnyRank ? letters.begin() : std::ranges::find(letters, from, &Letter::from);
  if (found == letters.end()) {
    return std::nullopt;
  }
  Letter letter = std::move(*found);
  letters.erase(found);
  if (letters.empty()) {
    mailboxes_.erase(mailbox);
  }
  return letter;
}

std::vector<int> Wire::all_ranks() const {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::vector<std::string> Wire::share(std::string_view channel, std::span<const int> ranks,
                                     const std::string& body, std::string_view what,
                                     const Deadline& deadline) {
  for (const int to : ranks) {
    post(to, channel, body);
  }
  std::map<int, std::string> arrived;
  std::vector<int> awaited(ranks.begin(), ranks.end());
  for (const Backoff backoff;; backoff.pause()) {
    // This rank's own letters have to get out too, before it stops polling.
    poll();
    std::erase_if(awaited, [&](int from) {
      std::optional<Letter> letter = take(channel, from);
      return letter && arrived.emplace(from, std::move(letter->body)).second;
    });
    if (awaited.empty() && !is_sending(channel)) {
      break;
    }
    check_on(awaited.empty() ? ranks : awaited, what, deadline);
  }
  std::vector<std::string> bodies;
  for (const int from : ranks) {
    bodies.push_back(std::move(arrived[from]));
  }
  return bodies;
}

bool Wire::is_sending(std::string_view channel) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(outgoing_, [&](const Parcel& parcel) {
    return std::string_view(parcel.bytes).substr(0, parcel.bytes.size() - 3).ends_with(channel);
  });
}

bool Wire::has_left(int rank) {
  const std::scoped_lock lock(mutex_);
  return peers_[rank].left && moment_now() > *peers_[rank].left + kAfterGoodbye;
}

bool Wire::is_closed() {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

void Wire::suspect(int rank) {
  const std::scoped_lock lock(mutex_);
  peers_[rank].suspected = true;
}

void Wire::check_on(std::span<const int> awaited, std::string_view what, const Deadline& deadline) {
  for (const int other : awaited) {
    if (has_left(other)) {
      fail<DistError>("{} on rank {}: rank {} has exited", what, rank(), other);
    }
  }
  if (moment_now() > deadline.start + kLongWait) {
    check_for_interrupt();
  }
  if (deadline.has_passed()) {
    for (const int other : awaited) {
      suspect(other);
    }
    fail<DistTimeoutError>("{} on rank {} timed out after {} s, waiting for {}", what, rank(),
                           deadline.timeout.count(), name_ranks(awaited));
  }
}

}  // namespace tenon::detail
