// This process's one connection to the job: letters on named channels, and transfers of bytes.
// It has no thread of its own. Whoever waits, polls.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "distributed/mpi_library.hpp"
#include "distributed/patience.hpp"

namespace tenon::detail {

struct Letter {
  int from;
  std::string body;
};

/// Ranks here are those of the whole job. Any thread may call it.
class Wire {
 public:
  static constexpr int kAnyRank = -1;
  static constexpr uint64_t kLongestLetter = (uint64_t{1} << 31) - 4096;

  /// Joins the job on the first call. It is left as the process exits, after waiting for the other
  /// ranks: for as long as the longest `timeout`, and without a limit for those that rest.
  static Wire& open(Timeout timeout);

  int rank() const { return mpi_ ? mpi_->rank : 0; }
  int size() const { return mpi_ ? mpi_->size : 1; }

  /// Does not wait. One rank's letters to another arrive in order.
  void post(int to, std::string_view channel, std::string body);
  /// Moves letters along, and returns whether any is still on its way.
  bool poll();
  /// The oldest letter that a poll has brought.
  std::optional<Letter> take(std::string_view channel, int from = kAnyRank);
  /// Posts `body` to each of `ranks`, and gives one letter from each. `what` is for an error.
  std::vector<std::string> share(std::string_view channel, std::span<const int> ranks,
                                 const std::string& body, std::string_view what,
                                 const Deadline& deadline);
  /// 0, 1, ..., size() - 1
  std::vector<int> all_ranks() const;

  /// Throws if one of `awaited` has exited, or the deadline has passed.
  void check_on(std::span<const int> awaited, std::string_view what, const Deadline& deadline);
  bool has_left(int rank);
  /// Whether this process has.
  bool is_closed();
  /// The process will not wait long for this rank as it exits, unless it hears from it again.
  void suspect(int rank);
  /// The world's group and RPC each count as a use. A rank whose uses have all ended rests: however
  /// long it works on alone, it has not stalled.
  void begin_use() { ++uses_; }
  void end_use() noexcept;
  /// For a program whose ranks all exit with one status, which then need not make a launcher step
  /// in.
  void leave_at_any_exit() { always_leaves_ = true; }

 private:
  friend class Transfers;

  struct Parcel {
    int peer;
    std::string bytes;
    Mpi::Handle request = 0;
  };
  struct Peer {
    std::optional<Moment> left;
    bool suspected = false;
    bool rests = false;
  };

  Wire() = default;
  void join(const Launcher& launcher, Timeout timeout);
  void leave() noexcept;
  bool is_sending(std::string_view channel);
  /// These need `mutex_`.
  void deliver(Parcel& parcel);
  void check_usable() const;

  std::unique_ptr<Mpi> mpi_;
  std::mutex mutex_;
  std::atomic<int> uses_ = 0;
  bool closed_ = false;
  bool always_leaves_ = false;
  Timeout exit_timeout_{0};
  Future<bool> may_finish_;
  Future<bool> finished_;
  std::vector<Peer> peers_{1};
  std::list<Parcel> outgoing_;
  std::list<Parcel> incoming_;
  std::map<std::string, std::deque<Letter>, std::less<>> mailboxes_;
  /// The tags of transfers. The receiver chooses one, and gives it back once all has arrived.
  std::vector<int> free_tags_;
  int next_tag_ = 1;
  /// Memory that MPI may still use, since a transfer was given up.
  std::vector<std::shared_ptr<void>> abandoned_;
};

/// "rank 1", "ranks 1, 2"
std::string name_ranks(std::span<const int> ranks);

}  // namespace tenon::detail
