#include "fusion/group.hpp"

#include <algorithm>

namespace tenon::detail {
namespace {

using Access = FusedGroup::Access;

bool is_reduced(const FusedGroup& group, size_t dim) { return (group.reduced >> dim & 1) != 0; }

void erase_dim(FusedGroup& group, size_t dim) {
  group.sizes.erase(dim);
  const uint32_t below = (1U << dim) - 1;
  group.reduced = (group.reduced & below) | (group.reduced >> 1 & ~below);
  for (Access& access : group.accesses) {
    access.strides.erase(dim);
  }
}

/// Drops dimensions of size 1, and makes one of two wherever every access allows.
void simplify(FusedGroup& group) {
  for (size_t d = group.sizes.size(); d-- > 0;) {
    if (group.sizes[d] == 1) {
      erase_dim(group, d);
    }
  }
  const auto continues = [&](size_t outer, size_t inner) {
    return outer != inner && is_reduced(group, outer) == is_reduced(group, inner) &&
           std::ranges::all_of(group.accesses, [&](const Access& access) {
             return access.strides[outer] == access.strides[inner] * group.sizes[inner];
           });
  };
  for (size_t outer = group.sizes.size(); outer-- > 0;) {
    for (size_t inner = 0; inner < group.sizes.size(); ++inner) {
      if (continues(outer, inner)) {
        group.sizes[inner] *= group.sizes[outer];
        erase_dim(group, outer);
        break;
      }
    }
  }
}

/// A dimension of the common box: a factor of a dimension of each group, or of only one.
struct Factor {
  int64_t size;
  /// For each group: its dimension or -1, and how many of that one's steps a step here is.
  std::array<int32_t, 2> dim;
  std::array<int64_t, 2> scale;
};

/// The dimensions in which the access moves, or else those in which it does not, innermost first.
std::vector<int32_t> dims_by_stride(const FusedGroup& group, const Access& access, bool moving) {
  std::vector<int32_t> dims;
  for (int32_t d = 0; d < std::ssize(group.sizes); ++d) {
    if ((access.strides[d] != 0) == moving) {
      dims.push_back(d);
    }
  }
  const auto fills_the_box = [](const Access& other) {
    return std::ranges::count(other.strides, 0) == 0;
  };
  const auto widest = std::ranges::find_if(group.accesses, fills_the_box);
  const Dims& strides = moving || widest == group.accesses.end() ? access.strides : widest->strides;
  std::ranges::stable_sort(dims, {}, [&](int32_t d) { return std::abs(strides[d]); });
  return dims;
}

using Pair = std::array<const FusedGroup*, 2>;

/// Factors two lists of dimensions alike. False if their sizes do not allow that.
bool add_factors(const Pair& groups, const std::array<std::vector<int32_t>, 2>& dims,
                 std::vector<Factor>& factors) {
  std::array<size_t, 2> next{};
  std::array<int64_t, 2> scale = {1, 1};
  while (next[0] < dims[0].size() && next[1] < dims[1].size()) {
    const std::array dim = {dims[0][next[0]], dims[1][next[1]]};
    const std::array left = {groups[0]->sizes[dim[0]] / scale[0],
                             groups[1]->sizes[dim[1]] / scale[1]};
    const int64_t size = std::min(left[0], left[1]);
    if (std::max(left[0], left[1]) % size != 0) {
      return false;
    }
    factors.push_back({size, dim, scale});
    for (size_t side = 0; side < 2; ++side) {
      scale[side] = left[side] == size ? 1 : scale[side] * size;
      next[side] += left[side] == size ? 1 : 0;
    }
  }
  return next[0] == dims[0].size() && next[1] == dims[1].size();
}

/// The box in which the two accesses are one.
std::optional<std::vector<Factor>> common_box(const Pair& groups, const Access& a,
                                              const Access& b) {
  std::vector<Factor> factors;
  if (!add_factors(groups,
                   {dims_by_stride(*groups[0], a, true), dims_by_stride(*groups[1], b, true)},
                   factors)) {
    return std::nullopt;
  }
  for (const Factor& factor : factors) {
    if (a.strides[factor.dim[0]] * factor.scale[0] != b.strides[factor.dim[1]] * factor.scale[1]) {
      return std::nullopt;
    }
  }
  const std::array rest = {dims_by_stride(*groups[0], a, false),
                           dims_by_stride(*groups[1], b, false)};
  if (!rest[0].empty() && !rest[1].empty()) {
    if (!add_factors(groups, rest, factors)) {
      return std::nullopt;
    }
  } else {
    for (const int32_t d : rest[0]) {
      factors.push_back({groups[0]->sizes[d], {d, -1}, {1, 0}});
    }
    for (const int32_t d : rest[1]) {
      factors.push_back({groups[1]->sizes[d], {-1, d}, {0, 1}});
    }
  }
  return factors.size() <= kMaxRank ? std::optional(std::move(factors)) : std::nullopt;
}

/// One of the two groups over the common box. `absent` gets the dimensions that it lacks.
FusedGroup over_box(const FusedGroup& group, size_t side, const std::vector<Factor>& factors,
                    uint32_t& absent) {
  FusedGroup made{.accesses = group.accesses};
  for (size_t d = 0; d < factors.size(); ++d) {
    const int32_t dim = factors[d].dim[side];
    made.sizes.push_back(factors[d].size);
    absent |= dim < 0 ? 1U << d : 0;
    made.reduced |= dim >= 0 && is_reduced(group, dim) ? 1U << d : 0;
  }
  for (Access& access : made.accesses) {
    const Dims before = std::exchange(access.strides, Dims());
    for (const Factor& factor : factors) {
      const int32_t dim = factor.dim[side];
      access.strides.push_back(dim < 0 ? 0 : before[dim] * factor.scale[side]);
    }
  }
  return made;
}

bool shares_buffer(const Access& a, const Access& b) {
  return a.buffer == b.buffer && a.slot != FusedGroup::kCount && b.slot != FusedGroup::kCount;
}

/// Whether running the two index by index is as running one node after the other.
bool keeps_order(const Access& a, const Access& b) {
  if (!shares_buffer(a, b) || (!a.writes() && !b.writes())) {
    return true;
  }
  if (!a.is_same_place(b)) {
    return !may_overlap(*a.view, *b.view);
  }
  // A line's value must not be replaced while its indices still read the old one.
  const auto [early, late] = a.node < b.node ? std::pair(&a, &b) : std::pair(&b, &a);
  return early->writes() || early->per_line == late->per_line;
}

FusedGroup together(FusedGroup a, const FusedGroup& b) {
  a.reduced |= b.reduced;
  a.accesses.insert(a.accesses.end(), b.accesses.begin(), b.accesses.end());
  std::ranges::stable_sort(a.accesses, {}, &Access::node);
  simplify(a);
  return a;
}

std::optional<FusedGroup> joined_at(const Pair& groups, const Access& a, const Access& b) {
  const auto factors = common_box(groups, a, b);
  if (!factors) {
    return std::nullopt;
  }
  std::array<uint32_t, 2> absent{};
  std::array both = {over_box(*groups[0], 0, *factors, absent[0]),
                     over_box(*groups[1], 1, *factors, absent[1])};
  const uint32_t reduced = both[0].reduced | both[1].reduced;
  for (size_t side = 0; side < 2; ++side) {
    if ((both[side].reduced != 0 && both[side].reduced != reduced) ||
        (absent[side] != 0 && absent[side] != reduced)) {
      return std::nullopt;
    }
    for (Access& access : both[side].accesses) {
      access.per_line = access.per_line || absent[side] != 0;
    }
  }
  for (const Access& first : both[0].accesses) {
    for (const Access& second : both[1].accesses) {
      if (!keeps_order(first, second)) {
        return std::nullopt;
      }
    }
  }
  return together(std::move(both[0]), both[1]);
}

}  // namespace

FusedGroup FusedGroup::of(const GraphCall& node, uint32_t index) {
  const View& output = node.outputs[0];
  FusedGroup group{.sizes = output.sizes};
  for (int32_t slot = 0; slot < std::ssize(node.inputs); ++slot) {
    if (const auto* view = std::get_if<View>(&node.inputs[slot])) {
      group.accesses.push_back(
          {index, slot, view->buffer, view->offset, view->strides, false, view});
    }
  }
  if (node.op->id == TENON_OP_IOTA) {
    group.accesses.push_back({index, kCount, 0, 0, contiguous_strides(output.sizes)});
  }
  group.accesses.push_back(
      {index, kWrite, output.buffer, output.offset, output.strides, false, &output});
  if (node.op->id == TENON_OP_REDUCE) {
    const int64_t dim = std::get<int64_t>(node.attrs[0]);
    group.sizes = std::get<View>(node.inputs[0]).sizes;
    group.reduced = 1U << dim;
    group.accesses.back().strides[dim] = 0;
  }
  simplify(group);
  return group;
}

std::optional<FusedGroup> joined(const FusedGroup& a, const FusedGroup& b) {
  // The access that spans most of the box says most about how the two line up.
  constexpr size_t kMostTries = 4;
  std::vector<std::tuple<int64_t, const Access*, const Access*>> links;
  for (const Access& first : a.accesses) {
    int64_t spanned = 1;
    for (size_t d = 0; d < a.sizes.size(); ++d) {
      spanned *= first.strides[d] != 0 ? a.sizes[d] : 1;
    }
    for (const Access& second : b.accesses) {
      if (shares_buffer(first, second) && first.offset == second.offset) {
        links.emplace_back(2 * spanned + (first.writes() || second.writes() ? 1 : 0), &first,
                           &second);
      }
    }
  }
  std::ranges::stable_sort(links, std::greater(), [](const auto& it) { return std::get<0>(it); });
  links.resize(std::min(links.size(), kMostTries));
  for (const auto& [rank, first, second] : links) {
    if (auto group = joined_at({&a, &b}, *first, *second)) {
      return group;
    }
  }
  return std::nullopt;
}

std::optional<FusedGroup> joined_reductions(const FusedGroup& first, const FusedGroup& second) {
  const Pair groups = {&first, &second};
  const Access& made = first.accesses.back();
  const Access& read = second.accesses.front();
  const auto factors = made.offset == read.offset && std::ranges::count(read.strides, 0) == 0
                           ? common_box(groups, made, read)
                           : std::nullopt;
  if (!factors || first.reduced == 0 || second.reduced == 0) {
    return std::nullopt;
  }
  uint32_t absent = 0;
  FusedGroup inner = over_box(first, 0, *factors, absent);
  FusedGroup outer = over_box(second, 1, *factors, absent);
  for (Access& access : outer.accesses) {
    access.per_line = true;
  }
  // The results in between are never stored, and now vary only as the last one does.
  for (FusedGroup* group : {&inner, &outer}) {
    for (Access& access : group->accesses) {
      if (access.per_line || access.writes()) {
        access.strides = outer.accesses.back().strides;
      }
    }
  }
  if (!keeps_order(inner.accesses.front(), outer.accesses.back())) {
    return std::nullopt;
  }
  return together(std::move(inner), outer);
}

}  // namespace tenon::detail
