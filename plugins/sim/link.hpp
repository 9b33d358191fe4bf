// The link between the simulated GPUs of one machine's processes: memory that they all map.
#pragma once

#include <tenon/extensions/collectives.h>

#include <atomic>
#include <chrono>
#include <cstddef>

namespace tenon::sim {

/// Each rank has a slot that it writes and all read, between barriers.
class Link {
 public:
  /// All ranks make it together. It declines if they share no memory.
  explicit Link(const TenonRendezvous& rendezvous);
  ~Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  std::byte* slot(int of) const;
  /// Throws once any rank has aborted, or the time is up.
  void barrier();
  void abort();

  const int rank;
  const int size;
  const int64_t slot_bytes;

 private:
  struct Control {
    std::atomic<uint64_t> arrivals;
    std::atomic<bool> aborted;
  };

  size_t mapped_bytes() const;

  const std::chrono::duration<double> timeout_;
  Control* control_ = nullptr;
  uint64_t barriers_ = 0;
};

}  // namespace tenon::sim
