#include "program/written_memory.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kMostRunsOfAView = 1 << 14;
constexpr size_t kMostComparedPairwise = 64;

void add_run(std::map<int64_t, int64_t>& runs, int64_t start, int64_t end) {
  auto next = runs.upper_bound(start);
  if (next != runs.begin() && std::prev(next)->second >= start) {
    start = (--next)->first;
  }
  for (; next != runs.end() && next->first <= end; next = runs.erase(next)) {
    end = std::max(end, next->second);
  }
  runs.emplace(start, end);
}

}  // namespace

View whole_view(const Graph& graph, BufferId buffer) {
  const Buffer& array = graph.buffers[buffer];
  return {buffer, array.dtype, array.shape, contiguous_strides(array.shape), 0};
}

template <class Visit>
bool WrittenMemory::for_each_run(const View& view, Visit visit) {
  const int64_t width = element_size(view.dtype);
  int64_t start = (view.offset + reach(view.sizes, view.strides).low) * width;
  int64_t length = width;
  Dims counts;
  Dims steps;
  const Dims order = memory_order(view.sizes, view.strides);
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t size = view.sizes[order[i]];
    const int64_t step = size == 1 ? 0 : std::abs(view.strides[order[i]]) * width;
    if (step <= length) {
      length += (size - 1) * step;
    } else {
      counts.push_back(size);
      steps.push_back(step);
    }
  }
  const int64_t total = product(counts);
  if (total > std::min(kMostRunsOfAView, runs_left_)) {
    return false;
  }
  runs_left_ -= total;
  Dims index(counts.size(), 0);
  for (int64_t run = 0; run < total; ++run) {
    visit(start, start + length);
    for (size_t d = 0; d < counts.size(); ++d) {
      start += steps[d];
      if (++index[d] < counts[d]) {
        break;
      }
      start -= std::exchange(index[d], 0) * steps[d];
    }
  }
  return true;
}

bool WrittenMemory::tile_the_buffer(const std::vector<View>& views) const {
  if (views.empty() || views.size() > kMostComparedPairwise) {
    return false;
  }
  int64_t bytes = 0;
  for (const View& view : views) {
    bytes += product(view.sizes) * element_size(view.dtype);
  }
  bool tiles = bytes == graph_.buffers[views[0].buffer].bytes();
  for (size_t i = 0; i < views.size() && tiles; ++i) {
    for (size_t j = 0; j < i && tiles; ++j) {
      tiles = !may_overlap(views[i], views[j]);
    }
  }
  return tiles;
}

void WrittenMemory::write(const View& view) {
  Writes& writes = writes_[view.buffer];
  if (product(view.sizes) * element_size(view.dtype) == graph_.buffers[view.buffer].bytes()) {
    writes = {.is_whole = true};
  } else if (!writes.is_whole) {
    writes.recent.push_back(view);
  }
}

void WrittenMemory::read(const View& view) {
  if (graph_.buffers[view.buffer].role != Buffer::Role::temporary || product(view.sizes) == 0) {
    return;
  }
  Writes& writes = writes_[view.buffer];
  if (writes.is_whole || (!writes.recent.empty() && writes.recent.back() == view)) {
    return;
  }
  if (tile_the_buffer(writes.recent)) {
    writes = {.is_whole = true};
    return;
  }
  bool is_known = true;
  for (const View& earlier : std::exchange(writes.recent, {})) {
    is_known = is_known && for_each_run(earlier, [&](int64_t start, int64_t end) {
                 add_run(writes.runs, start, end);
               });
  }
  if (is_known && writes.runs.size() == 1 && writes.runs.begin()->first == 0 &&
      writes.runs.begin()->second == graph_.buffers[view.buffer].bytes()) {
    writes = {.is_whole = true};
    return;
  }
  const auto expect_written = [&](int64_t start, int64_t end) {
    const auto next = writes.runs.upper_bound(start);
    if (next == writes.runs.begin() || std::prev(next)->second < end) {
      fail("it reads memory of buffer {} that nothing has written, as empty() gives", view.buffer);
    }
  };
  if (is_known && writes.runs.empty()) {
    expect_written(0, 1);
  }
  if (!is_known || !for_each_run(view, expect_written)) {
    writes = {.is_whole = true};
    in_doubt_.insert(view.buffer);
  }
}

}  // namespace tenon::detail
