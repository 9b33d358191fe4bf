#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace tenon::conformance {

/// SplitMix64. Unlike the standard distributions, it draws the same numbers with every library.
class Random {
 public:
  /// Each `purpose` has a sequence of its own, so that one choice does not move another.
  Random(uint64_t seed, std::string_view purpose, uint64_t number = 0) : state_(seed) {
    for (const char letter : purpose) {
      state_ = bits() ^ static_cast<uint8_t>(letter);
    }
    state_ = bits() ^ number;
  }

  uint64_t bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  double uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
  }
  auto pick(const auto& choices) { return choices[below(std::ssize(choices))]; }

 private:
  uint64_t state_;
};

}  // namespace tenon::conformance
