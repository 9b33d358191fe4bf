// Ops that pass over a line several times, as softmax and the norms do. A team of threads holds the
// line in registers, so that it is read once. A longer one is read again, backwards and forwards by
// turns, which starts each pass with what is still in registers and in the cache.
#pragma once

#include "base/collectives.hpp"
#include "base/launch.hpp"
#include "lines/line.hpp"

namespace tenon::gpu {

constexpr int kLargestTeam = 512;
/// The packs of one operand that a thread holds.
constexpr int kHeld = 4;

struct Teams {
  int threads;
  /// With more than 1, a block's teams are interleaved, as their lines are in memory.
  int across;
  int64_t chunks;  ///< of kHeld packs for each thread, in a line
  int64_t count;

  template <int n>
  Teams(const TenonCall& call, const Lines<n>& lines) : across(1), count(lines.count) {
    const int64_t wanted = ceil_power_of_two(ceil_div(lines.packs, kHeld));
    if (lines.neighbours >= 4) {
      const int most = count < 2 * kWarp * call.device->multiprocessors ? kWarp / 2 : kWarp;
      across = static_cast<int>(smaller<int64_t>(ceil_power_of_two(lines.neighbours), most));
      threads = static_cast<int>(smaller<int64_t>(wanted, kLargestTeam / across));
      across = larger(across, kBlock / threads);
    } else {
      // Two threads use a whole sector.
      threads = static_cast<int>(
          smaller<int64_t>(larger(wanted, smaller<int64_t>(lines.packs, 2)), kLargestTeam));
    }
    chunks = ceil_div(lines.packs, kHeld * threads);
  }

  Grid grid() const {
    const int block = larger(threads * across, kBlock / 2);
    return {whole_grid(ceil_div(count, block / threads)), static_cast<unsigned>(block)};
  }
};

template <class T>
struct Held {
  Line<T> line;
  Pack<T, kWidth<T>> pieces[kHeld] = {};
};

template <class W>
struct Pair {
  W first;
  W second;

  GPU_FUNCTION Pair operator+(Pair other) const {
    return {first + other.first, second + other.second};
  }
};

/// A thread's view of its team. All the threads of a block must make the same calls.
class Team {
 public:
  GPU_FUNCTION explicit Team(const Teams& teams) : teams_(teams) {
    const unsigned faster = teams.across > 1 ? teams.across : teams.threads;
    const unsigned low = threadIdx.x & (faster - 1);
    const unsigned high = threadIdx.x / faster;
    member_ = static_cast<int>(teams.across > 1 ? high : low);
    number_ = own_block() * (blockDim.x / teams.threads) + (teams.across > 1 ? low : high);
  }

  /// Of its line. A team past the last line takes that one, and visits none of it.
  GPU_FUNCTION int64_t number() const { return smaller(number_, teams_.count - 1); }

  /// The one thread that writes what there is one of for each line.
  GPU_FUNCTION bool leads() const { return member_ == 0 && number_ < teams_.count; }

  template <class V, class Combine>
  GPU_FUNCTION V reduce(V value, Combine combine) const {
    return teams_.across > 1 ? interleaved_reduce<kLargestTeam>(value, combine, teams_.across)
                             : group_reduce(value, combine, teams_.threads);
  }

  /// Calls `body(start, pack, other packs...)` for each of the thread's packs.
  template <class Body, class... Operands>
  GPU_FUNCTION void sweep(Body body, Operands&... operands) {
    pass<true>(body, operands...);
  }

  /// The same, over the operands of the last sweep.
  template <class Body, class... Operands>
  GPU_FUNCTION void sweep_again(Body body, Operands&... operands) {
    goes_back_ = !goes_back_;
    pass<false>(body, operands...);
  }

 private:
  template <bool is_first, class Body, class T, class... Others>
  GPU_FUNCTION void pass(Body body, Held<T>& held, Others&... others) const {
    const int64_t length = number_ < teams_.count ? held.line.length : -kWidth<T>;
    const int apart = teams_.threads * kWidth<T>;
    const int own = member_ * kWidth<T> - held.line.shift();
#pragma unroll 1
    for (int64_t done = 0; done < teams_.chunks; ++done) {
      const int64_t first = (goes_back_ ? teams_.chunks - 1 - done : done) * kHeld * apart + own;
      if (is_first || done > 0) {
#pragma unroll
        for (int u = 0; u < kHeld; ++u) {
          if (const int64_t start = first + u * apart; start < length) {
            held.pieces[u] = held.line.load(start);
            ((others.pieces[u] = others.line.load(start)), ...);
          }
        }
      }
#pragma unroll
      for (int u = 0; u < kHeld; ++u) {
        if (const int64_t start = first + u * apart; start < length) {
          body(start, held.pieces[u], others.pieces[u]...);
        }
      }
    }
  }

  const Teams& teams_;
  bool goes_back_ = false;
  int member_;
  int64_t number_;
};

}  // namespace tenon::gpu
