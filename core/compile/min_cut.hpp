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
    // Dinic's method, measuring from the sink, as the last search is then the answer.
    std::vector<int32_t> distances = distances_to_sink();
    for (; distances[kSource] >= 0; distances = distances_to_sink()) {
      fill_shortest_paths(distances);
    }
    std::vector<bool> reaches_sink;
    for (const int32_t distance : distances) {
      reaches_sink.push_back(distance >= 0);
    }
    return reaches_sink;
  }

 private:
  /// Arcs 2i and 2i + 1 are each other's reverse.
  struct Arc {
    int32_t to;
    int64_t room;
  };

  /// Along arcs that have room, or -1.
  std::vector<int32_t> distances_to_sink() const {
    std::vector<int32_t> distances(leaving_.size(), -1);
    std::vector<int32_t> found = {kSink};
    distances[kSink] = 0;
    for (size_t next = 0; next < found.size(); ++next) {
      for (const size_t arc : leaving_[found[next]]) {
        const int32_t before = arcs_[arc].to;
        if (distances[before] < 0 && arcs_[arc ^ 1].room > 0) {
          distances[before] = distances[found[next]] + 1;
          found.push_back(before);
        }
      }
    }
    return distances;
  }

  void fill_shortest_paths(const std::vector<int32_t>& distances) {
    // For each vertex, how many of its arcs are known to lead nowhere.
    std::vector<size_t> spent(leaving_.size(), 0);
    std::vector<size_t> path;
    while (spent[kSource] < leaving_[kSource].size()) {
      const int32_t at = path.empty() ? kSource : arcs_[path.back()].to;
      if (at == kSink) {
        push_along(path);
        path.clear();
      } else if (spent[at] == leaving_[at].size()) {
        ++spent[arcs_[path.back() ^ 1].to];
        path.pop_back();
      } else if (const size_t arc = leaving_[at][spent[at]];
                 arcs_[arc].room > 0 && distances[arcs_[arc].to] == distances[at] - 1) {
        path.push_back(arc);
      } else {
        ++spent[at];
      }
    }
  }

  void push_along(const std::vector<size_t>& path) {
    int64_t flow = kUnlimited;
    for (const size_t arc : path) {
      flow = std::min(flow, arcs_[arc].room);
    }
    for (const size_t arc : path) {
      arcs_[arc].room -= flow;
      arcs_[arc ^ 1].room += flow;
    }
  }

  std::vector<Arc> arcs_;
  std::vector<std::vector<size_t>> leaving_;
};

}  // namespace tenon::detail
