#include "validation/footprint.hpp"

#include <algorithm>
#include <cstdlib>

namespace tenon::detail::validation {
namespace {

constexpr int64_t kMostRuns = 1 << 24;

struct Step {
  int64_t bytes;
  int64_t count;

  auto operator<=>(const Step&) const = default;
};

/// The dimensions above size 1, finest first.
std::vector<Step> steps_of(const TenonTensor& tensor) {
  std::vector<Step> steps;
  for (int32_t d = 0; d < tensor.dl.ndim; ++d) {
    if (tensor.dl.shape[d] > 1) {
      steps.push_back({std::abs(tensor.dl.strides[d]) * element_bytes(tensor), tensor.dl.shape[d]});
    }
  }
  std::ranges::sort(steps);
  return steps;
}

}  // namespace

std::optional<Range> extent_of(const TenonTensor& tensor) {
  const auto first = static_cast<int64_t>(tensor.dl.byte_offset);
  Range range{first, 0};
  bool overflows = first < 0 || __builtin_add_overflow(first, element_bytes(tensor), &range.end);
  for (int32_t d = 0; d < tensor.dl.ndim; ++d) {
    int64_t reach = 0;
    overflows |= __builtin_mul_overflow(tensor.dl.shape[d] - 1, tensor.dl.strides[d], &reach);
    overflows |= __builtin_mul_overflow(reach, element_bytes(tensor), &reach);
    int64_t& edge = reach < 0 ? range.begin : range.end;
    overflows |= __builtin_add_overflow(edge, reach, &edge);
  }
  return overflows ? std::nullopt : std::optional(range);
}

std::optional<std::vector<Range>> runs_of(const TenonTensor& tensor) {
  const int64_t begin = extent_of(tensor).value_or(Range()).begin;
  std::vector<Range> runs = {{begin, begin + element_bytes(tensor)}};
  for (const auto [bytes, count] : steps_of(tensor)) {
    const int64_t known = std::ssize(runs);
    if (bytes == 0) {
      continue;
    }
    if (known == 1 && bytes == runs[0].size()) {
      runs[0].end = begin + bytes * count;
      continue;
    }
    if (count > kMostRuns / known) {
      return std::nullopt;
    }
    runs.resize(known * count);
    for (int64_t i = known; i < known * count; ++i) {
      runs[i] = {runs[i - known].begin + bytes, runs[i - known].end + bytes};
    }
  }
  if (!std::ranges::is_sorted(runs)) {
    std::ranges::sort(runs);
  }
  return runs;
}

bool overlaps_itself(const TenonTensor& tensor) {
  const std::vector<Step> steps = steps_of(tensor);
  if (!steps.empty() && steps[0].bytes == 0) {
    return true;
  }
  // Most tensors step over all that their smaller strides reach.
  int64_t reach = element_bytes(tensor);
  bool nested = true;
  for (const auto [bytes, count] : steps) {
    nested = nested && bytes >= reach;
    reach += bytes * (count - 1);
  }
  if (nested) {
    return false;
  }
  const std::vector<Range> runs = runs_of(tensor).value_or(std::vector<Range>());
  return std::ranges::adjacent_find(runs, [](Range a, Range b) { return a.end > b.begin; }) !=
         runs.end();
}

bool share_bytes(const TenonTensor& a, const TenonTensor& b, int64_t distance) {
  const Range all_of_a = extent_of(a).value_or(Range());
  const Range all_of_b = extent_of(b).value_or(Range());
  if (all_of_a.end <= all_of_b.begin + distance || all_of_b.end + distance <= all_of_a.begin) {
    return false;
  }
  const std::vector<Range> first = runs_of(a).value_or(std::vector<Range>());
  const std::vector<Range> second = runs_of(b).value_or(std::vector<Range>());
  for (size_t i = 0, j = 0; i < first.size() && j < second.size();) {
    if (first[i].end <= second[j].begin + distance) {
      ++i;
    } else if (second[j].end + distance <= first[i].begin) {
      ++j;
    } else {
      return true;
    }
  }
  return false;
}

bool is_row_major(const TenonTensor& tensor) {
  int64_t expected = 1;
  for (int32_t d = tensor.dl.ndim - 1; d >= 0; --d) {
    if (tensor.dl.shape[d] != 1 && tensor.dl.strides[d] != expected) {
      return false;
    }
    expected *= tensor.dl.shape[d];
  }
  return true;
}

bool has_no_gaps(const TenonTensor& tensor) {
  int64_t expected = element_bytes(tensor);
  for (const auto [bytes, count] : steps_of(tensor)) {
    if (bytes != expected) {
      return false;
    }
    expected *= count;
  }
  // No dimension runs backwards.
  return extent_of(tensor).value_or(Range()).begin == static_cast<int64_t>(tensor.dl.byte_offset);
}

bool are_identical(const TenonTensor& a, const TenonTensor& b, bool handles_are_addresses) {
  bool same =
      (handles_are_addresses ? tenon_data(&a) == tenon_data(&b)
                             : a.dl.data == b.dl.data && a.dl.byte_offset == b.dl.byte_offset) &&
      a.dtype == b.dtype && a.dl.ndim == b.dl.ndim;
  for (int32_t d = 0; same && d < a.dl.ndim; ++d) {
    same = a.dl.shape[d] == b.dl.shape[d] &&
           (a.dl.shape[d] == 1 || a.dl.strides[d] == b.dl.strides[d]);
  }
  return same;
}

}  // namespace tenon::detail::validation
