// What single steps give: every op, cast and constant.
#include <fmt/format.h>

#include <cmath>

#include "dispatch/op.hpp"
#include "fused/trials.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

/// Compiling costs most for each kernel, and a failure prints all of a kernel's steps.
constexpr size_t kOpsInAKernel = 12;

const std::vector<Spread> kOpSpreads = {Spread::special, Spread::ordinary, Spread::wide,
                                        Spread::low_mean};

bool may_be_applied(const detail::Op& op, DType dtype) {
  const bool divides = op.id == TENON_OP_DIV || op.id == TENON_OP_FMOD;
  return op.has_kernels() && op.family == detail::Family::elementwise && op.attrs.empty() &&
         op.id != TENON_OP_COPY && detail::contains(op.dtypes, dtype) && !detail::is_half(dtype) &&
         (!divides || is_floating_point(dtype));
}

/// The ops' results have one dtype.
void add_ops(FusedTrials& trials, const FusedOffer& offer, DType dtype,
             std::span<const detail::Op* const> ops) {
  KernelWriter k(offer, fmt::format("{} to {} in {}", ops.front()->name, ops.back()->name, dtype));
  k.loop(kAllPairs, kElementwiseLoop);
  const int a = k.load(k.array(dtype));
  const int b = k.load(k.array(dtype));
  const int out = k.array(ops[0]->output_dtype(0, dtype));
  for (const detail::Op* op : ops) {
    std::vector<int> args = {a, b};
    args.resize(std::min<size_t>(op->inputs.size(), 2));
    if (op->id == TENON_OP_WHERE) {
      args.insert(args.begin(), k.load(k.array(kBool)));
    }
    k.append(out, k.apply(op->id, args));
  }
  k.finish(trials, kOpSpreads);
}

FusedTrials op_trials(const FusedOffer& offer, bool floats) {
  FusedTrials trials;
  for (const DType dtype : detail::kAllDTypes) {
    for (const bool keeps_dtype : {true, false}) {
      std::vector<const detail::Op*> ops = detail::all_ops();
      std::erase_if(ops, [&](const detail::Op* op) {
        return is_floating_point(dtype) != floats || !may_be_applied(*op, dtype) ||
               (op->output_dtype(0, dtype) == dtype) != keeps_dtype ||
               !offer.supports(op->id, dtype) ||
               (op->id == TENON_OP_WHERE && !offer.supports(TENON_OP_COPY, kBool));
      });
      for (size_t first = 0; first < ops.size(); first += kOpsInAKernel) {
        add_ops(trials, offer, dtype,
                std::span(ops).subspan(first, std::min(kOpsInAKernel, ops.size() - first)));
      }
    }
  }
  return trials;
}

}  // namespace

FusedTrials integer_op_trials(const FusedOffer& offer) { return op_trials(offer, false); }
FusedTrials float_op_trials(const FusedOffer& offer) { return op_trials(offer, true); }

FusedTrials power_trials(const FusedOffer& offer) {
  FusedTrials trials;
  for (const DType dtype : {kFloat32, kFloat64}) {
    KernelWriter k(offer, fmt::format("powers with constant exponents in {}", dtype));
    k.loop(kAllPairs, kElementwiseLoop);
    const int x = k.load(k.array(dtype));
    const int out = k.array(dtype);
    for (const double exponent : {0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 0.5, -0.5}) {
      k.append(out, k.apply(TENON_OP_POW, {x, k.constant(dtype, exponent)}));
    }
    k.finish(trials, kOpSpreads);
  }
  return trials;
}

FusedTrials cast_trials(const FusedOffer& offer) {
  FusedTrials trials;
  for (const DType from : detail::kAllDTypes) {
    std::vector<DType> targets;
    for (const DType to : detail::kAllDTypes) {
      const bool has_half = detail::is_half(from) || detail::is_half(to);
      if ((!has_half || from == to || from == kFloat32 || to == kFloat32) &&
          offer.supports(TENON_OP_COPY, to)) {
        targets.push_back(to);
      }
    }
    for (size_t next = 0; next < targets.size();) {
      KernelWriter k(offer, fmt::format("casts from {}", from));
      k.loop(kAllPairs, kElementwiseLoop);
      const int x = k.load(k.array(from));
      for (uint32_t used = 1; used < offer.target.max_operands && next < targets.size(); ++used) {
        const DType to = targets[next++];
        k.append(k.array(to), k.cast(x, to));
      }
      k.finish(trials, kOpSpreads);
    }
  }
  return trials;
}

FusedTrials constant_trials(const FusedOffer& offer) {
  FusedTrials trials;
  for (const DType dtype : detail::kAllDTypes) {
    if (detail::is_half(dtype)) {
      continue;
    }
    const HostArray values =
        draw_array(offer, {dtype, kAllPairs}, Spread::special, 0, Random(offer.seed, "constants"));
    KernelWriter k(offer, fmt::format("constants in {}", dtype));
    const int out = k.array(dtype);
    std::vector<std::string> seen;
    for (int64_t i = 0; i < kSpecials; ++i) {
      if (std::ranges::count(seen, values.show(i)) == 0) {
        seen.push_back(values.show(i));
        k.append(out, k.constant(dtype, values.at(i)));
      }
    }
    k.finish(trials);
  }
  for (const DType dtype : {kInt32, kInt64}) {
    const bool is_wide = dtype == kInt64 && (offer.numerics & TENON_NUMERICS_NARROW_INT64) == 0;
    const int64_t far = is_wide ? (int64_t{1} << 53) + 1 : (1 << 24) + 1;
    KernelWriter k(offer, fmt::format("positions in {}", dtype));
    const int out = k.array(dtype);
    k.loop(5, TENON_LOOP_PARALLEL);
    k.loop(37, kElementwiseLoop);
    k.append(out, k.position(dtype, k.dense()));
    k.append(out, k.position(dtype, {{far, -3}, -far}));
    k.append(out, k.position(dtype, {{0, far}, 7}));
    k.finish(trials);
  }
  return trials;
}

FusedTrials contraction_trials(const FusedOffer& offer) {
  FusedTrials trials;
  for (const DType dtype : {kFloat32, kFloat64}) {
    KernelWriter k(offer, fmt::format("steps that a compiler may not merge, in {}", dtype));
    k.loop(259, kElementwiseLoop);
    const int a = k.load(k.array(dtype));
    const int b = k.load(k.array(dtype));
    const int c = k.load(k.array(dtype));
    const int out = k.array(dtype);
    const auto binary = [&](uint32_t op, int x, int y) { return k.apply(op, {x, y}); };
    // No product has a second use, which would keep some compilers from contracting it.
    k.append(out, binary(TENON_OP_ADD, binary(TENON_OP_MUL, a, b), c));
    k.append(out, binary(TENON_OP_SUB, b, binary(TENON_OP_MUL, a, c)));
    k.append(out, binary(TENON_OP_SUB, binary(TENON_OP_ADD, a, b), a));
    k.append(out, binary(TENON_OP_SUB, a, a));
    k.append(out, binary(TENON_OP_ADD, a, k.constant(dtype, 0.0)));
    k.append(out, binary(TENON_OP_MUL, a, k.constant(dtype, 0.0)));
    if (offer.supports(TENON_OP_DIV, dtype)) {
      k.append(out, binary(TENON_OP_DIV, a, k.constant(dtype, 3.0)));
    }
    k.finish(trials, {Spread::ordinary, Spread::singular});
  }
  return trials;
}

FusedTrials sibling_trials(const FusedOffer& offer) {
  struct Sibling {
    const char* change;
    DType dtype = kFloat32;
    double factor = 0.75;
    uint32_t op = TENON_OP_SUB;
    bool swapped = false;
    uint32_t combiner = TENON_COMBINE_SUM;
    int64_t length = 19;
    int64_t stride = 2;
    int64_t offset = 0;
  };
  constexpr Sibling kSiblings[] = {
      {.change = "nothing"},
      {.change = "a constant's last bit", .factor = 0.75 + 0x1p-24},
      {.change = "a constant", .factor = 0.0},
      {.change = "the sign of a zero", .factor = -0.0},
      {.change = "the dtype", .dtype = kFloat64},
      {.change = "an op", .op = TENON_OP_ADD},
      {.change = "the order of arguments", .swapped = true},
      {.change = "the combiner", .combiner = TENON_COMBINE_MAX},
      {.change = "a loop's length", .length = 20},
      {.change = "a stride", .stride = 1},
      {.change = "an offset", .offset = 1},
      {.change = "nothing at all"},
  };
  FusedTrials trials;
  for (const Sibling& s : kSiblings) {
    KernelWriter k(offer, fmt::format("one that differs from the first in {}", s.change));
    const int x = k.array(s.dtype);
    const int out = k.array(s.dtype);
    k.loop(3, TENON_LOOP_PARALLEL);
    // This gives the operands the same lengths in all of them.
    const int last = k.load(x, {{0}, 200});
    const int row = k.loop(s.length, TENON_LOOP_VECTOR);
    const int a = k.load(x, {{50, s.stride}, s.offset});
    const int scaled = k.apply(TENON_OP_MUL, {a, k.constant(s.dtype, s.factor)});
    k.store(out, scaled, {{20, 1}, 0});
    const int term = k.apply(s.op, {s.swapped ? last : a, s.swapped ? a : last});
    const int total = k.reduce(s.combiner, term, row);
    k.end();
    k.store(out, total, {{1}, 60});
    k.finish(trials);
  }
  return trials;
}

}  // namespace tenon::conformance
