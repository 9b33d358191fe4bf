// The forms that a kernel's loops take, at the lengths where a plugin changes its method.
#include <fmt/ranges.h>

#include <cmath>

#include "fused/trials.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

struct Loop {
  int64_t count;
  uint32_t flags = 0;
};

constexpr Loop across(int64_t count) { return {count, TENON_LOOP_PARALLEL}; }
constexpr Loop elementwise(int64_t count) { return {count, kElementwiseLoop}; }
constexpr Loop lanes(int64_t count) { return {count, TENON_LOOP_VECTOR}; }
constexpr Loop in_turn(int64_t count) { return {count}; }

/// Opens the loops, and returns the first that is not PARALLEL.
int open_loops(KernelWriter& k, const std::vector<Loop>& loops) {
  int first = -1;
  for (const Loop& loop : loops) {
    const int step = k.loop(loop.count, loop.flags);
    first = first < 0 && (loop.flags & TENON_LOOP_PARALLEL) == 0 ? step : first;
  }
  return first;
}

void end_serial_loops(KernelWriter& k, const std::vector<Loop>& loops) {
  for (const Loop& loop : loops) {
    if ((loop.flags & TENON_LOOP_PARALLEL) == 0) {
      k.end();
    }
  }
}

std::string titled(std::string_view what, DType dtype, const std::vector<Loop>& loops) {
  Shape counts;
  for (const Loop& loop : loops) {
    counts.push_back(loop.count);
  }
  return fmt::format("{} of {} over {}", what, dtype, counts);
}

/// out = a * b + a, through float32 for a 16-bit float. Without strides, an operand is dense.
void add_map(FusedTrials& trials, const FusedOffer& offer, DType dtype,
             const std::vector<Loop>& loops, std::array<Shape, 3> strides = {}) {
  KernelWriter k(offer, titled("a map", dtype, loops));
  open_loops(k, loops);
  const auto walk = [&](size_t i) { return strides[i].empty() ? k.dense() : Walk{strides[i]}; };
  const int a = k.cast(k.load(k.array(dtype), walk(0)), detail::widened(dtype));
  const int b = k.cast(k.load(k.array(dtype), walk(1)), detail::widened(dtype));
  const int result = k.apply(TENON_OP_ADD, {k.apply(TENON_OP_MUL, {a, b}), a});
  k.store(k.array(dtype), k.cast(result, dtype), walk(2));
  k.finish(trials);
}

/// Each combiner, over all loops that are not PARALLEL.
void add_reductions(FusedTrials& trials, const FusedOffer& offer, DType dtype,
                    const std::vector<Loop>& loops, const Shape& strides = {},
                    const std::vector<Spread>& spreads = {Spread::ordinary}) {
  KernelWriter k(offer, titled("reductions", dtype, loops));
  const int over = open_loops(k, loops);
  const Walk walk = strides.empty() ? k.dense() : Walk{strides};
  const int x = k.load(k.array(dtype), walk);
  std::vector<int> totals = {k.reduce(TENON_COMBINE_MAX, x, over),
                             k.reduce(TENON_COMBINE_MIN, x, over)};
  if (dtype != kBool) {
    totals.push_back(k.reduce(TENON_COMBINE_SUM, x, over));
    const int factor = k.load(k.array(dtype, Spread::near_one), walk);
    totals.push_back(k.reduce(TENON_COMBINE_PROD, factor, over));
  }
  end_serial_loops(k, loops);
  const int out = k.array(dtype);
  for (const int total : totals) {
    k.append(out, total);
  }
  k.finish(trials, spreads);
}

/// Three passes over each row, as in a softmax. `recalls`: the later ones recall and do not load.
void add_passes(FusedTrials& trials, const FusedOffer& offer, DType dtype, int64_t rows,
                int64_t length, bool recalls, bool in_place = false) {
  KernelWriter k(offer, titled("three passes", dtype, {across(rows), lanes(length)}));
  const int x = k.array(dtype);
  const int out = in_place ? x : k.array(dtype);
  if (rows > 1) {
    k.loop(rows, TENON_LOOP_PARALLEL);
  }
  int pass = k.loop(length, TENON_LOOP_VECTOR);
  const int loaded = k.load(x);
  const int top = k.reduce(TENON_COMBINE_MAX, loaded, pass);
  k.end();
  const auto shifted = [&] {
    const int below = k.apply(TENON_OP_SUB, {recalls ? k.recall(loaded) : k.load(x), top});
    return offer.supports(TENON_OP_EXP, dtype) && is_floating_point(dtype)
               ? k.apply(TENON_OP_EXP, {below})
               : below;
  };
  pass = k.loop(length, TENON_LOOP_VECTOR);
  const int term = shifted();
  const int sum = k.reduce(TENON_COMBINE_SUM, term, pass);
  k.end();
  k.append(k.array(dtype), k.apply(TENON_OP_ADD, {sum, top}));
  k.loop(length, TENON_LOOP_VECTOR);
  k.store(out, k.apply(TENON_OP_MUL, {recalls ? k.recall(term) : shifted(), sum}), k.dense());
  k.finish(trials);
}

/// Each column's elements, less their sum.
void add_centred_columns(FusedTrials& trials, const FusedOffer& offer, int64_t rows,
                         int64_t columns, bool in_place) {
  KernelWriter k(offer, titled("centred columns", kFloat32, {lanes(columns), in_turn(rows)}));
  const int x = k.array(kFloat32);
  const Walk walk{{1, columns}};
  k.loop(columns, kElementwiseLoop);
  const int down = k.loop(rows);
  const int sum = k.reduce(TENON_COMBINE_SUM, k.load(x, walk), down);
  k.end();
  k.loop(rows);
  k.store(in_place ? x : k.array(kFloat32), k.apply(TENON_OP_SUB, {k.load(x, walk), sum}), walk);
  k.finish(trials);
}

}  // namespace

FusedTrials tail_trials(const FusedOffer& offer) {
  FusedTrials trials;
  add_map(trials, offer, kFloat32, {});
  for (const int64_t count : {3, 17, 64, 1023, 1028, 4099}) {
    add_map(trials, offer, kFloat32, {elementwise(count)});
  }
  for (const DType dtype : {kUInt8, kInt16, kFloat16, kBFloat16, kFloat64}) {
    add_map(trials, offer, dtype, {elementwise(dtype == kFloat16 ? 132 : 131)});
  }
  // The tail of each row borders on a gap.
  add_map(trials, offer, kFloat32, {across(5), elementwise(37)}, {{{}, {}, {40, 1}}});
  add_map(trials, offer, kFloat32, {across(67), lanes(12)}, {{{}, {}, {16, 1}}});
  return trials;
}

FusedTrials stride_trials(const FusedOffer& offer) {
  FusedTrials trials;
  const std::vector<Loop> plane = {across(13), elementwise(36)};
  add_map(trials, offer, kFloat32, plane, {{{1, 13}, {0, 1}, {}}});
  add_map(trials, offer, kFloat32, plane, {{{-36, -1}, {1, 0}, {36, -1}}});
  add_map(trials, offer, kBFloat16, plane, {{{110, 3}, {0, 0}, {1, 14}}});
  add_map(trials, offer, kInt8, plane, {{{1, 1}, {72, -2}, {73, 2}}});
  add_map(trials, offer, kInt64, plane, {{{37, 1}, {-40, 1}, {38, 1}}});
  add_map(trials, offer, kFloat32, {across(2), across(3), across(2), across(5), elementwise(7)},
          {{{1, 2, 6, 12, 60}, {0, 7, 0, -21, 1}, {}}});
  // Without a VECTOR loop, and without a PARALLEL one.
  add_map(trials, offer, kFloat32, {across(9), in_turn(5)}, {{{1, 9}, {}, {}}});
  add_map(trials, offer, kFloat32, {in_turn(3), lanes(21)}, {{{1, 3}, {}, {}}});
  return trials;
}

FusedTrials reduction_trials(const FusedOffer& offer) {
  // The last three show an accumulator that starts from the wrong value.
  const std::vector<Spread> spreads = {Spread::ordinary, Spread::coarse,   Spread::sparse,
                                       Spread::lone_nan, Spread::low_mean, Spread::lowest,
                                       Spread::highest};
  FusedTrials trials;
  for (const DType dtype : detail::kAllDTypes) {
    if (!detail::is_half(dtype)) {
      add_reductions(trials, offer, dtype, {across(7), lanes(67)}, {}, spreads);
    }
  }
  for (const DType dtype : {kBool, kInt64, kFloat32}) {
    add_reductions(trials, offer, dtype, {elementwise(35), in_turn(11)}, {1, 35}, spreads);
    add_reductions(trials, offer, dtype, {across(2), lanes(1301)}, {}, spreads);
  }
  add_reductions(trials, offer, kFloat32, {across(70), lanes(3)}, {}, spreads);
  add_reductions(trials, offer, kFloat32, {lanes(4100)}, {}, spreads);
  add_reductions(trials, offer, kFloat32, {across(3), in_turn(5), lanes(20)}, {20, 60, 1}, spreads);
  add_reductions(trials, offer, kFloat64, {across(2), elementwise(9), in_turn(3), in_turn(4)},
                 {9, 1, 18, -54});
  // More rows than a grid has blocks, or than its second dimension can count.
  add_reductions(trials, offer, kInt8, {across(521), lanes(257)});
  add_reductions(trials, offer, kBool, {across(65537), lanes(5)}, {}, {Spread::sparse});
  add_passes(trials, offer, kFloat32, 5, 300, false);
  add_centred_columns(trials, offer, 9, 21, false);

  KernelWriter k(offer, "a reduction of reductions");
  k.loop(3, TENON_LOOP_PARALLEL);
  const int outer = k.loop(4);
  const int inner = k.loop(270, TENON_LOOP_VECTOR);
  const int top = k.reduce(TENON_COMBINE_MAX, k.load(k.array(kFloat32)), inner);
  k.end();
  const int sum = k.reduce(TENON_COMBINE_SUM, top, outer);
  k.end();
  k.append(k.array(kFloat32), sum);
  k.finish(trials);
  return trials;
}

FusedTrials recall_trials(const FusedOffer& offer) {
  FusedTrials trials;
  add_passes(trials, offer, kFloat32, 37, 5, true);
  add_passes(trials, offer, kFloat32, 9, 100, true);
  add_passes(trials, offer, kFloat32, 3, 1031, true);
  add_passes(trials, offer, kFloat64, 1, 260, true);
  add_passes(trials, offer, kInt16, 4, 77, true);
  return trials;
}

FusedTrials in_place_trials(const FusedOffer& offer) {
  FusedTrials trials;
  for (const int64_t count : {67, 1028}) {
    KernelWriter k(offer, titled("an update", kFloat32, {elementwise(count)}));
    const int first = k.array(kFloat32);
    const int second = k.array(kFloat32);
    k.loop(count, kElementwiseLoop);
    const int a = k.load(first);
    const int b = k.load(second);
    // This half of the output is only read.
    const int c = k.load(second, k.dense(count));
    k.store(first, k.apply(TENON_OP_ADD, {b, c}), k.dense());
    k.store(second, k.apply(TENON_OP_MUL, {a, b}), k.dense());
    k.finish(trials);
  }
  add_passes(trials, offer, kFloat32, 6, 45, false, true);
  add_centred_columns(trials, offer, 5, 19, true);
  for (const int64_t length : {10, 300}) {
    // Every lane needs the old value, which one of them replaces.
    KernelWriter k(offer, titled("a running value", kFloat32, {across(5), lanes(length)}));
    const int state = k.array(kFloat32);
    k.loop(5, TENON_LOOP_PARALLEL);
    const int old = k.load(state);
    k.store(state, k.apply(TENON_OP_MUL, {old, old}), k.dense());
    k.loop(length, TENON_LOOP_VECTOR);
    const int x = k.load(k.array(kFloat32));
    k.append(k.array(kFloat32), k.apply(TENON_OP_ADD, {x, old}));
    k.finish(trials);
  }
  return trials;
}

FusedTrials limit_trials(const FusedOffer& offer) {
  FusedTrials trials;
  KernelWriter k(offer, "the most operands");
  k.loop(68, kElementwiseLoop);
  int sum = k.load(k.array(kFloat32));
  for (uint32_t used = 2; used < std::min(offer.target.max_operands, 256U); ++used) {
    sum = k.apply(TENON_OP_ADD, {sum, k.load(k.array(kFloat32))});
  }
  k.append(k.array(kFloat32), sum);
  k.finish(trials);
  // It recalls two values of four bytes.
  if (const int64_t length = std::min(offer.target.max_recalled_bytes, 1U << 20) / 8; length > 1) {
    add_passes(trials, offer, kFloat32, 2, length, true);
  }
  return trials;
}

FusedTrials typical_trials(const FusedOffer& offer, int64_t elements) {
  const int64_t side = static_cast<int64_t>(std::sqrt(elements)) / 4 * 4;
  FusedTrials trials;
  add_map(trials, offer, kFloat32, {elementwise(elements)});
  add_map(trials, offer, kBFloat16, {across(side + 1), elementwise(side)}, {{{}, {0, 1}, {}}});
  add_passes(trials, offer, kFloat32, side + 1, side, offer.target.max_recalled_bytes >= 8 * side);
  add_centred_columns(trials, offer, 4, elements / 4, false);
  return trials;
}

}  // namespace tenon::conformance
