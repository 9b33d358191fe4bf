// The bulk of one operation: bytes that go straight from one rank's memory to another's.
#pragma once

#include <tenon/tensor.hpp>

#include "distributed/wire.hpp"

namespace tenon::detail {

/// Between two ranks, sends and receives match in the order in which they were started, and must
/// have the same lengths. Empty ones are left out.
class Transfers {
 public:
  explicit Transfers(Wire& wire);
  /// Gives up what is unfinished. The tensors that it keeps then live for good.
  ~Transfers();
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;

  /// What the other ranks must be told, to send to this one.
  int tag() const { return tag_; }
  /// Every tensor whose memory is sent or received has to be kept.
  void keep(const Tensor& tensor) { kept_.push_back(tensor); }

  void send(const void* bytes, int64_t count, int to, int its_tag);
  void receive(void* bytes, int64_t count, int from);

  /// How many have been started.
  size_t started() const { return first_ + requests_.size(); }
  /// The ranks that the first `count` are still waiting for.
  std::vector<int> awaited(size_t count);
  void wait(size_t count, std::string_view what, const Deadline& deadline);
  /// Says that no other rank will send with the tag any more.
  void finish() { finished_ = true; }

 private:
  struct Request {
    Mpi::Handle handle;
    int peer;
    bool receives;
    bool done = false;
  };

  Wire& wire_;
  int tag_;
  bool finished_ = false;
  size_t first_ = 0;
  std::deque<Request> requests_;
  std::vector<Tensor> kept_;
};

}  // namespace tenon::detail
