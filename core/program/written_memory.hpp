// Which bytes of a graph's temporaries have been written so far, so that no run shows what memory
// held before.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace tenon::detail {

/// All of a buffer, in its own dtype and shape.
View whole_view(const Graph& graph, BufferId buffer);

/// The views are in bounds, and no write overlaps itself.
class WrittenMemory {
 public:
  explicit WrittenMemory(const Graph& graph) : graph_(graph) {}

  void write(const View& view);
  /// Throws Error if a byte of it has not been written.
  void read(const View& view);
  /// The buffers whose layouts were too intricate to follow. They must start as zeros.
  const std::set<BufferId>& in_doubt() const { return in_doubt_; }

 private:
  struct Writes {
    bool is_whole = false;
    /// Those that are not among the runs yet.
    std::vector<View> recent;
    /// From the start of each run of written bytes to its end. No two touch.
    std::map<int64_t, int64_t> runs;
  };

  bool tile_the_buffer(const std::vector<View>& views) const;
  /// Calls `visit` with the start and end of each run of bytes. False if they are too many.
  template <class Visit>
  bool for_each_run(const View& view, Visit visit);

  const Graph& graph_;
  std::map<BufferId, Writes> writes_;
  std::set<BufferId> in_doubt_;
  int64_t runs_left_ = 1 << 20;
};

}  // namespace tenon::detail
