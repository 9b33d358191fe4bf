#include "device/block.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "device/fibre.hpp"

namespace emulator {
namespace {

struct Thread {
  Dim3 index;
  /// Null until it first waits. Until then it borrows the fibre of the thread before it, so a
  /// kernel that never waits is a plain loop.
  Fibre* fibre = nullptr;
  Site site;
  // Its side of an exchange.
  Exchange kind{};
  int operand = 0;
  int width = 0;
  uint64_t mask = 0;
  uint64_t value = 0;
  uint64_t result = 0;
};

/// Sets of lanes. One that is in none is running, or has ended.
struct Warp {
  Thread* lanes = nullptr;
  uint64_t present = 0;
  uint64_t ready = 0;
  uint64_t exchanging = 0;
  uint64_t at_barrier = 0;
};

constexpr uint64_t bit(int lane) { return uint64_t{1} << lane; }

template <class Body>
void for_each_lane(uint64_t lanes, Body body) {
  for (; lanes != 0; lanes &= lanes - 1) {
    body(std::countr_zero(lanes));
  }
}

bool is_same(Site a, Site b) {
  return a.line == b.line && (a.file == b.file || std::strcmp(a.file, b.file) == 0);
}

/// The lane that `lane` reads. One beyond its group of `width` lanes reads itself.
int source_of(int lane, const Thread& thread) {
  const int first = lane & -thread.width;
  const int end = first + thread.width;
  switch (thread.kind) {
    case Exchange::up:
      return lane - thread.operand < first ? lane : lane - thread.operand;
    case Exchange::down:
      return lane + thread.operand >= end ? lane : lane + thread.operand;
    case Exchange::butterfly:
      return (lane ^ thread.operand) >= end ? lane : lane ^ thread.operand;
    default:
      return first + (thread.operand & (thread.width - 1));
  }
}

class Scheduler {
 public:
  void prepare(const Launch& launch) {
    launch_ = &launch;
    reversed_ = is_reversed();
    const Dim3 size = launch.block;
    const int count = size.x * size.y * size.z;
    Thread* thread = threads_;
    for (unsigned z = 0; z < size.z; ++z) {
      for (unsigned y = 0; y < size.y; ++y) {
        for (unsigned x = 0; x < size.x; ++x) {
          (thread++)->index = {x, y, z};
        }
      }
    }
    warps_.clear();
    for (int first = 0; first < count; first += position.warp_size) {
      const int lanes = std::min(position.warp_size, count - first);
      warps_.push_back({.lanes = threads_ + first, .present = ~uint64_t{0} >> (64 - lanes)});
    }
    if (reversed_) {
      std::reverse(warps_.begin(), warps_.end());
    }
  }

  std::optional<Fault> run() {
    for (Warp& warp : warps_) {
      warp = {.lanes = warp.lanes, .present = warp.present, .ready = warp.present};
    }
    warp_ = warps_.data();
    barrier_site_.reset();
    votes_ = 0;
    running_ = &host_;
    switch_to(advance());
    if (fault_) {
      for (Fibre* fibre : fibres_) {
        fibre->abandon();
      }
      idle_ = fibres_;
      std::fill(std::begin(threads_), std::end(threads_), Thread());
    }
    return std::exchange(fault_, std::nullopt);
  }

  [[noreturn]] void end(Fault&& fault) {
    fault_ = std::move(fault);
    switch_to(nullptr);
    __builtin_unreachable();
  }

  int barrier(bool predicate, Site site) {
    if (barrier_site_ && !is_same(*barrier_site_, site)) {
      end({kLaunchFailure,
           "divergent barrier: threads wait at " + text(*barrier_site_) + " and at " + text(site)});
    }
    barrier_site_ = site;
    votes_ += predicate ? 1 : 0;
    thread_->site = site;
    wait(warp_->at_barrier);
    return last_votes_;
  }

  uint64_t exchange(Exchange kind, uint64_t mask, uint64_t value, int operand, int width,
                    Site site) {
    if (width <= 0 || width > position.warp_size || (width & (width - 1)) != 0) {
      trap(kLaunchFailure, "a shuffle whose width is no power of two within the warp", site);
    }
    if ((mask & bit(thread_ - warp_->lanes)) == 0) {
      trap(kLaunchFailure, "a mask that leaves out the calling lane", site);
    }
    Thread& self = *thread_;
    self.site = site;
    self.kind = kind;
    self.operand = operand;
    self.width = width;
    self.mask = mask;
    self.value = value;
    wait(warp_->exchanging);
    return self.result;
  }

  /// The life of a fibre: threads that have not started, for as long as those come next.
  void run_threads() {
    const Thread* next = nullptr;
    do {
      launch_->invoke(launch_->kernel, launch_->parameters);
      thread_->fibre = nullptr;
      next = advance();
    } while (next != nullptr && next->fibre == nullptr);
    idle_.push_back(running_);
    switch_to(next);
  }

 private:
  void wait(uint64_t& lanes) {
    const Thread* self = thread_;
    lanes |= bit(self - warp_->lanes);
    thread_->fibre = running_;
    if (const Thread* next = advance(); next != self) {
      switch_to(next);
    }
  }

  /// Makes the next thread the current one. Null if all have ended.
  const Thread* advance() {
    if (warp_->ready == 0 && !find_ready_warp()) {
      return nullptr;
    }
    const uint64_t ready = warp_->ready;
    const int lane = reversed_ ? 63 - std::countl_zero(ready) : std::countr_zero(ready);
    warp_->ready &= ~bit(lane);
    thread_ = warp_->lanes + lane;
    position.thread = thread_->index;
    return thread_;
  }

  bool find_ready_warp() {
    while (warp_->ready == 0) {
      if (warp_->exchanging != 0) {
        settle_exchange(*warp_);
      } else if (warp_ != &warps_.back()) {
        ++warp_;
      } else if (barrier_site_) {
        for (Warp& warp : warps_) {
          warp.ready = std::exchange(warp.at_barrier, 0);
        }
        barrier_site_.reset();
        last_votes_ = std::exchange(votes_, 0);
        warp_ = warps_.data();
      } else {
        return false;
      }
    }
    return true;
  }

  /// No lane of `warp` can run. Releases one group of those that exchange.
  void settle_exchange(Warp& warp) {
    uint64_t missing = 0;
    const Thread* leader = nullptr;
    for (uint64_t untried = warp.exchanging; untried != 0;) {
      leader = warp.lanes + std::countr_zero(untried);
      uint64_t group = 0;
      for_each_lane(untried & leader->mask, [&](int lane) {
        const Thread& other = warp.lanes[lane];
        const bool joins = other.mask == leader->mask && is_same(other.site, leader->site);
        group |= joins ? bit(lane) : 0;
      });
      missing = (warp.exchanging | warp.at_barrier) & leader->mask & ~group;
      if (missing == 0 || kPlatform.vendor == Vendor::hip) {
        deliver(warp, group);
        return;
      }
      untried &= ~group;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): some lane is exchanging
    end({kLaunchFailure, "divergent warp: the mask at " + text(leader->site) +
                             " names a lane that waits at " +
                             text(warp.lanes[std::countr_zero(missing)].site)});
  }

  static void deliver(Warp& warp, uint64_t group) {
    uint64_t ballot = 0;
    if (warp.lanes[std::countr_zero(group)].kind == Exchange::ballot) {
      for_each_lane(group,
                    [&](int lane) { ballot |= warp.lanes[lane].value != 0 ? bit(lane) : 0; });
    }
    for_each_lane(group, [&](int lane) {
      Thread& thread = warp.lanes[lane];
      if (thread.kind == Exchange::ballot) {
        thread.result = ballot;
        return;
      }
      const int source = source_of(lane, thread);
      const bool is_there = source >= 0 && source < 64 && (group & bit(source)) != 0;
      thread.result = is_there ? warp.lanes[source].value : ~uint64_t{0};
    });
    warp.exchanging &= ~group;
    warp.ready = group;
  }

  /// Null is the host thread.
  void switch_to(const Thread* next) {
    Fibre* target = next == nullptr ? &host_ : next->fibre;
    if (target == nullptr) {
      target = fresh_fibre();
    }
    std::exchange(running_, target)->switch_to(*target);
  }

  Fibre* fresh_fibre();

  const Launch* launch_ = nullptr;
  bool reversed_ = false;
  Thread threads_[kMaxBlockThreads];
  /// In the order in which they run.
  std::vector<Warp> warps_;
  Warp* warp_ = nullptr;
  Thread* thread_ = nullptr;

  std::optional<Site> barrier_site_;
  int votes_ = 0;
  int last_votes_ = 0;
  std::optional<Fault> fault_;

  Fibre host_;
  Fibre* running_ = nullptr;
  std::vector<Fibre*> fibres_;
  std::vector<Fibre*> idle_;
};

// Never destroyed: kernels still run while the process exits.
Scheduler& scheduler = *new Scheduler;

Fibre* Scheduler::fresh_fibre() {
  if (idle_.empty()) {
    idle_.push_back(fibres_.emplace_back(Fibre::with_stack()));
  }
  Fibre* fibre = idle_.back();
  idle_.pop_back();
  fibre->restart([] { scheduler.run_threads(); });
  return fibre;
}

}  // namespace

void prepare_blocks(const Launch& launch) { scheduler.prepare(launch); }

std::optional<Fault> run_block() { return scheduler.run(); }

void end_block(Fault fault) { scheduler.end(std::move(fault)); }

int barrier(bool predicate, Site site) { return scheduler.barrier(predicate, site); }

uint64_t exchange(Exchange kind, uint64_t mask, uint64_t value, int operand, int width, Site site) {
  return scheduler.exchange(kind, mask, value, operand, width, site);
}

}  // namespace emulator
