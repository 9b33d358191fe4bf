#include "link.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <tenon/sdk/status.hpp>
#include <thread>
#include <vector>

namespace tenon::sim {
namespace {

constexpr size_t kControlBytes = 64;

int64_t chosen_slot_bytes(const TenonRendezvous& rendezvous) {
  const char* const given = rendezvous.option(&rendezvous, "slot_bytes");
  const std::string_view text = given != nullptr ? given : "262144";
  int64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bytes);
  if (error != std::errc() || end != text.end() || bytes < 8 || bytes > 1 << 30 || bytes % 8 != 0) {
    throw sdk::Failure(TENON_FAILED, "slot_bytes is " + std::string(text) +
                                         ", and must be a multiple of 8, from 8 to 2^30");
  }
  return bytes;
}

template <class T>
std::vector<T> gathered(const TenonRendezvous& rendezvous, const T& own) {
  std::vector<T> all(rendezvous.size);
  sdk::check(rendezvous.all_gather(&rendezvous, &own, all.data(), sizeof own));
  return all;
}

/// Rank 0 makes it, and removes its name once all have opened it: nothing outlives the ranks.
struct SharedFile {
  ~SharedFile() {
    if (descriptor >= 0) {
      close(descriptor);
    }
    if (made != nullptr) {
      unlink(made);
    }
  }

  int descriptor = -1;
  const char* made = nullptr;
};

}  // namespace

Link::Link(const TenonRendezvous& rendezvous)
    : rank(rendezvous.rank),
      size(rendezvous.size),
      slot_bytes(chosen_slot_bytes(rendezvous)),
      timeout_(rendezvous.timeout_seconds) {
  struct Offer {
    int64_t slot_bytes;
    char path[40] = "/dev/shm/tenon-sim-XXXXXX";
  } own{slot_bytes};
  SharedFile file;
  if (rank == 0) {
    file.descriptor = mkostemp(own.path, O_CLOEXEC);
    file.made = file.descriptor >= 0 ? own.path : nullptr;
  }
  const bool has_room =
      rank != 0 || posix_fallocate(file.descriptor, 0, static_cast<off_t>(mapped_bytes())) == 0;
  const std::vector<Offer> offers = gathered(rendezvous, own);
  if (std::ranges::count(offers, slot_bytes, &Offer::slot_bytes) != size) {
    throw sdk::Failure(TENON_FAILED, "the ranks disagree on slot_bytes");
  }
  if (rank != 0) {
    file.descriptor = open(offers[0].path, O_RDWR | O_CLOEXEC);
  }
  if (std::ranges::count(gathered<char>(rendezvous, has_room && file.descriptor >= 0), 0) > 0) {
    throw sdk::Failure(TENON_DECLINED, "its ranks share no memory in /dev/shm");
  }
  void* const memory =
      mmap(nullptr, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
  if (memory == MAP_FAILED) {
    throw std::bad_alloc();
  }
  control_ = static_cast<Control*>(memory);
}

Link::~Link() { munmap(control_, mapped_bytes()); }

size_t Link::mapped_bytes() const { return kControlBytes + size * slot_bytes; }

std::byte* Link::slot(int of) const {
  return reinterpret_cast<std::byte*>(control_) + kControlBytes + of * slot_bytes;
}

void Link::barrier() {
  using namespace std::chrono;
  const uint64_t everyone = ++barriers_ * size;
  const auto start = steady_clock::now();
  for (++control_->arrivals; control_->arrivals < everyone;) {
    const auto waited = steady_clock::now() - start;
    if (control_->aborted || waited > timeout_) {
      abort();
      throw sdk::Failure(TENON_FAILED, "another rank has given up, or has not come in time");
    }
    if (waited < 200us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<nanoseconds>(waited / 8, 2ms));
    }
  }
}

void Link::abort() { control_->aborted = true; }

}  // namespace tenon::sim
