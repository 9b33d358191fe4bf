#include "distributed/transfers.hpp"

#include <tenon/distributed.hpp>

namespace tenon::detail {
namespace {

/// Every MPI has these tags, and counts bytes in an int.
constexpr int kLastTag = 32767;
constexpr int64_t kLongestTransfer = int64_t{1} << 30;

}  // namespace

Transfers::Transfers(Wire& wire) : wire_(wire) {
  const std::scoped_lock lock(wire.mutex_);
  if (!wire.free_tags_.empty()) {
    tag_ = wire.free_tags_.back();
    wire.free_tags_.pop_back();
  } else if (wire.next_tag_ <= kLastTag) {
    tag_ = wire.next_tag_++;
  } else {
    fail<distributed::DistError>("{} transfers are under way or have failed: MPI has no more tags",
                                 kLastTag);
  }
}

Transfers::~Transfers() {
  const std::scoped_lock lock(wire_.mutex_);
  if (finished_) {
    wire_.free_tags_.push_back(tag_);
  }
  for (Request& request : requests_) {
    if (request.receives && !request.done && !wire_.closed_) {
      wire_.mpi_->cancel(request.handle);
    }
  }
  if (!requests_.empty()) {
    wire_.abandoned_.push_back(std::make_shared<std::vector<Tensor>>(std::move(kept_)));
  }
}

void Transfers::send(const void* bytes, int64_t count, int to, int its_tag) {
  const std::scoped_lock lock(wire_.mutex_);
  wire_.check_usable();
  for (int64_t at = 0; at < count; at += kLongestTransfer) {
    const auto length = static_cast<int>(std::min(count - at, kLongestTransfer));
    requests_.push_back(
        {wire_.mpi_->send(static_cast<const char*>(bytes) + at, length, to, its_tag), to, false});
  }
}

void Transfers::receive(void* bytes, int64_t count, int from) {
  const std::scoped_lock lock(wire_.mutex_);
  wire_.check_usable();
  for (int64_t at = 0; at < count; at += kLongestTransfer) {
    const auto length = static_cast<int>(std::min(count - at, kLongestTransfer));
    requests_.push_back(
        {wire_.mpi_->receive(static_cast<char*>(bytes) + at, length, from, tag_), from, true});
  }
}

std::vector<int> Transfers::awaited(size_t count) {
  std::vector<int> peers;
  const std::scoped_lock lock(wire_.mutex_);
  wire_.check_usable();
  for (size_t i = first_; i < count; ++i) {
    Request& request = requests_[i - first_];
    request.done = request.done || wire_.mpi_->is_done(request.handle);
    if (!request.done && std::ranges::count(peers, request.peer) == 0) {
      peers.push_back(request.peer);
    }
  }
  for (; !requests_.empty() && requests_.front().done; ++first_) {
    requests_.pop_front();
  }
  return peers;
}

void Transfers::wait(size_t count, std::string_view what, const Deadline& deadline) {
  // MPI moves a long message only while both sides poll, so pauses start again with each that ends.
  size_t seen = first_;
  Backoff backoff;
  for (std::vector<int> peers; !(peers = awaited(count)).empty(); backoff.pause()) {
    if (std::exchange(seen, first_) != first_) {
      backoff.reset();
    }
    wire_.poll();
    wire_.check_on(peers, what, deadline);
  }
}

}  // namespace tenon::detail
