// Ops that pass over a line several times, as softmax and the norms do. A team of threads holds the
// line in registers, so that it is read once. A longer one is read again, backwards and forwards by
// turns, which starts each pass with what is still in registers and in the cache.
#pragma once

#include "base/collectives.hpp"
#include "base/launch.hpp"
#include "lines/line.hpp"

namespace tenon::gpu {

constexpr int kLargestTeam = 512;
/// For the launch bounds of a kernel that holds one operand: a block computes while another loads.
template <class T>
constexpr int kBlocksAtOnce = sizeof(T) < 8 ? 2 : 1;
/// The packs of one operand that a thread holds.
constexpr int kHeld = 4;

struct Teams {
  int threads;
  /// With more than 1, a block's teams are interleaved, as their lines are in memory.
  int across;
  int in_block;    ///< how many teams
  int log_faster;  ///< of whichever of `threads` and `across` neighbouring threads count through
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
    in_block = larger(across, kBlock / 2 / threads);
    log_faster = __builtin_ctz(across > 1 ? across : threads);
    chunks = ceil_div(lines.packs, kHeld * threads);
  }

  Grid grid() const {
    return {whole_grid(ceil_div(count, in_block)), static_cast<unsigned>(in_block * threads)};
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

/// A thread's view of its team, and of the team's line in each of `n` operands of type T. All the
/// threads of a block must make the same calls.
template <class T, int n>
class Team {
 public:
  GPU_FUNCTION Team(const Lines<n>& lines, const Teams& teams) : lines_(lines), teams_(teams) {
    const unsigned low = threadIdx.x & ((1U << teams.log_faster) - 1);
    const unsigned high = threadIdx.x >> teams.log_faster;
    member_ = static_cast<int>(teams.across > 1 ? high : low);
    number_ = own_block() * teams.in_block + (teams.across > 1 ? low : high);
    place_ = lines.offsets(number());
    shift_ = lines.template shift<T>(place_);
  }

  /// Of its line. A team past the last line takes that one, and visits none of it.
  GPU_FUNCTION int64_t number() const { return smaller(number_, teams_.count - 1); }

  GPU_FUNCTION Line<T> line(int operand) const {
    return lines_.template line<T>(place_, operand, shift_);
  }

  /// An operand that all lines share.
  GPU_FUNCTION Line<T> line(const Vector<T>& vector) const {
    return {vector.first, vector.stride, lines_.length, shift_};
  }

  /// Of an operand that has one element for each line.
  GPU_FUNCTION Wide<T>& statistic(int operand) const {
    return *lines_.template first<Wide<T>>(place_, operand);
  }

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
  template <bool is_first, class Body, class... Others>
  GPU_FUNCTION void pass(Body body, Held<T>& held, Others&... others) const {
    const int64_t length = number_ < teams_.count ? lines_.length : -kWidth<T>;
    const int apart = teams_.threads * kWidth<T>;
    const int own = member_ * kWidth<T> - shift_;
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

  const Lines<n>& lines_;
  const Teams& teams_;
  typename Lines<n>::Place place_;
  int shift_;
  bool goes_back_ = false;
  int member_;
  int64_t number_;
};

}  // namespace tenon::gpu
