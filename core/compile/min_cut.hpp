#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tenon::detail {

/// A network whose flow goes from vertex 0 to vertex 1.
class FlowNetwork {
 public:
  static constexpr int32_t kSource = 0;
  static constexpr int32_t kSink = 1;
  static constexpr int64_t kUnlimited = INT64_MAX / 4;

  explicit FlowNetwork(size_t vertices) : leaving_(vertices) {}

  void connect(int32_t from, int32_t to, int64_t capacity) {
    leaving_[from].push_back(arcs_.size());
    arcs_.push_back({to, capacity});
    leaving_[to].push_back(arcs_.size());
    arcs_.push_back({from, 0});
  }

  /// For each vertex, whether it is on the sink's side of the least cut that is nearest the sink.
  /// Some cut must have a limit.
  std::vector<bool> cut() {
    // Edmonds and Karp's method, searching backwards, as the last search is then the answer.
    for (;;) {
      std::vector<bool> reaches_sink(leaving_.size(), false);
      std::vector<size_t> onward(leaving_.size());
      std::vector<int32_t> found = {kSink};
      reaches_sink[kSink] = true;
      for (size_t next = 0; next < found.size() && !reaches_sink[kSource]; ++next) {
        for (const size_t arc : leaving_[found[next]]) {
          const int32_t before = arcs_[arc].to;
          if (!reaches_sink[before] && arcs_[arc ^ 1].room > 0) {
            reaches_sink[before] = true;
            onward[before] = arc ^ 1;
            found.push_back(before);
          }
        }
      }
      if (!reaches_sink[kSource]) {
        return reaches_sink;
      }
      push_along(onward);
    }
  }

 private:
  /// Arcs 2i and 2i + 1 are each other's reverse.
  struct Arc {
    int32_t to;
    int64_t room;
  };

  void push_along(const std::vector<size_t>& onward) {
    int64_t flow = kUnlimited;
    for (int32_t at = kSource; at != kSink; at = arcs_[onward[at]].to) {
      flow = std::min(flow, arcs_[onward[at]].room);
    }
    for (int32_t at = kSource; at != kSink; at = arcs_[onward[at]].to) {
      arcs_[onward[at]].room -= flow;
      arcs_[onward[at] ^ 1].room += flow;
    }
  }

  std::vector<Arc> arcs_;
  std::vector<std::vector<size_t>> leaving_;
};

}  // namespace tenon::detail
