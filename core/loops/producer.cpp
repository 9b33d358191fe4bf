#include "loops/producer.hpp"

#include <algorithm>

namespace tenon::detail::loops {

std::optional<std::vector<Axis>> axes_of(const Access& write, size_t shared) {
  std::vector<Axis> axes;
  for (Statement* outer : std::span(*write.around).subspan(shared)) {
    if (const int64_t stride = write.at->coefficient(outer->var); stride != 0) {
      axes.push_back({outer, stride});
    }
  }
  std::ranges::stable_sort(axes, std::greater(), [](const Axis& axis) {
    return axis.loop->count == 1 ? 0 : std::abs(axis.stride);
  });
  int64_t finer = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->loop->count > 1 && std::abs(axis->stride) <= finer) {
      return std::nullopt;
    }
    finer += std::abs(axis->stride) * (axis->loop->count - 1);
  }
  return axes;
}

std::optional<std::vector<Index>> iterations_for(const Access& read, const Access& write,
                                                 const std::vector<Axis>& axes) {
  // Count from the lowest element, so that every stride is positive.
  Index rest = *read.at - *write.at;
  for (const auto& [outer, stride] : axes) {
    rest.add(outer->var, stride);
    rest.offset -= std::min<int64_t>(stride, 0) * (outer->count - 1);
  }
  std::vector<Index> iterations;
  for (const auto& [outer, stride] : axes) {
    Index& iteration = iterations.emplace_back();
    const int64_t step = std::abs(stride);
    if (outer->count == 1) {
      continue;
    }
    for (const auto& [var, coefficient] : rest.terms()) {
      iteration.add(var, coefficient % step == 0 ? coefficient / step : 0);
    }
    rest.add(iteration, -step);
    const int64_t low = range_of(rest, *read.around).low;
    iteration.offset = low / step - (low % step < 0 ? 1 : 0);
    rest.offset -= iteration.offset * step;
    const Range range = range_of(iteration, *read.around);
    if (range.low < 0 || range.high >= outer->count) {
      return std::nullopt;
    }
    if (stride < 0) {
      iteration = Index(outer->count - 1) - iteration;
    }
  }
  const Range left = range_of(rest, *read.around);
  return left.low == 0 && left.high == 0 ? std::optional(iterations) : std::nullopt;
}

size_t shared_length(const Path& a, const Path& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Statement* branch_to(const Access& access, size_t depth) {
  return depth < access.around->size() ? (*access.around)[depth] : access.store;
}

bool lies_between(const Access& access, const Path& path, size_t shared, const Statement* first,
                  const Statement* last) {
  return shared_length(*access.around, path) >= shared && first <= branch_to(access, shared) &&
         branch_to(access, shared) <= last;
}

void remove_statement(Nest& nest, Path around, const Statement* statement) {
  for (;; statement = around.back(), around.pop_back()) {
    std::vector<Statement>& body = around.empty() ? nest.body : around.back()->body;
    body.erase(body.begin() + (statement - body.data()));
    if (around.empty() || !body.empty()) {
      return;
    }
  }
}

Outcome check_local(const Nest& nest, ArrayId local) {
  const bool is_local = local >= 0 && local < std::ssize(nest.arrays) && nest.arrays[local].local;
  return is_local ? Outcome{} : refuse("array {} is not a local", local);
}

}  // namespace tenon::detail::loops
