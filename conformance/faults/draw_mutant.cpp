#include "faults/draw_mutant.hpp"

#include <algorithm>

#include "cases/random.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::faults {
namespace {

using namespace conformance;
using detail::Family;

bool has_spread(const Op& op, const Case& sample, Spread spread) {
  return std::ranges::count(spreads_for(op, sample), spread) != 0;
}

/// Whether the op has one right result if the input holds the value.
bool may_hold(const Op& op, const Case& sample, const OperandSpec& spec, Sentinel sentinel) {
  const bool is_signed = spec.dtype != kBool && spec.dtype != kUInt8;
  if (spec.domain == Domain::index || spec.domain == Domain::offsets || spec.dtype == kBool) {
    return sentinel == Sentinel::zero;
  }
  if (sentinel >= Sentinel::lowest) {
    const bool is_zero = !is_signed && sentinel == Sentinel::lowest;
    return has_spread(op, sample, Spread::sparse) && !(is_zero && spec.domain == Domain::nonzero);
  }
  return spec.domain == Domain::any && (is_signed || sentinel == Sentinel::zero);
}

/// Whether two calls of the op can differ in what the cache's key leaves out, and in nothing else.
bool settle_cache(const Op& op, const Case& sample, Mutant& mutant, Random& random) {
  mutant.number = random.below(2);
  switch (mutant.branch) {
    case Branch::cached_shape:
      return op.family == Family::elementwise || op.family == Family::along_dim;
    case Branch::cached_batch:
      // Of other ops, only the samples say what shapes there are.
      return op.family != Family::other || op.inputs.empty();
    case Branch::cached_attribute: {
      if (op.attrs.empty()) {
        return false;
      }
      mutant.operand = random.below(std::ssize(op.attrs));
      // These are tied to the operands' shapes.
      const detail::AttrParameter& attr = op.attrs[mutant.operand];
      const bool indexes =
          std::ranges::count(sample.inputs, Domain::index, &OperandSpec::domain) != 0;
      return attr.name != "groups" && !(attr.name == "dim" && indexes) &&
             !(op.needs_output && (attr.type == "ints" || attr.name == "ceil_mode"));
    }
    case Branch::cached_contents:
      return mutant.operand < op.inputs.size();
    case Branch::cached_dtype:
      mutant.number = random.below(mutant.dtype + 1);
      return mutant.number < mutant.dtype &&
             detail::contains(op.dtypes, static_cast<DType>(mutant.number));
    case Branch::cache_full:
      mutant.number = int64_t{1} << random.between(1, 4);
      return true;
    default:
      return true;
  }
}

/// Fills in what the branch needs. False if no call of the op can take it.
bool settle_branch(const Op& op, const Case& sample, Mutant& mutant, Random& random) {
  const bool is_input = mutant.operand < op.inputs.size();
  const OperandSpec& spec =
      is_input ? sample.inputs[mutant.operand] : sample.outputs[mutant.operand - op.inputs.size()];
  const bool elementwise = op.family == Family::elementwise;
  // Of other ops, only the samples say what shapes there are.
  const bool resizable = op.family != Family::other || op.inputs.empty() || is_matrix_product(op);
  const size_t rank = is_input || op.needs_output ? spec.shape.size() : resizable ? 3 : 0;
  // The operand that a kernel sizes its work by.
  const bool is_main = mutant.operand == 0 || elementwise || (is_matrix_product(op) && rank > 1);
  const auto power_of_two = [&](int low, int high) {
    mutant.number = int64_t{1} << random.between(low, high);
    mutant.path = static_cast<Path>(random.below(3));
    return is_main;
  };
  if (spec.layout == conformance::Layout::absent) {
    return false;
  }
  if (mutant.branch >= Branch::cached_strides) {
    return settle_cache(op, sample, mutant, random);
  }
  switch (mutant.branch) {
    case Branch::sentinel:
      mutant.number = random.below(4);
      return is_input && may_hold(op, sample, spec, static_cast<Sentinel>(mutant.number));
    case Branch::only_sentinels:
      mutant.number = static_cast<int64_t>(random.one_in(2) ? Sentinel::lowest : Sentinel::highest);
      return is_input && spec.domain != Domain::index && has_spread(op, sample, Spread::lowest);
    case Branch::long_sum:
      mutant.number = int64_t{1} << random.between(2, 8);
      return mutant.operand == 0 && sample.dtype != kBool &&
             (op.id == TENON_OP_REDUCE || op.id == TENON_OP_SCAN || op.id == TENON_OP_MATMUL);
    case Branch::transposed:
      return rank > 1 && (resizable || spec.shape.back() > 1);
    case Branch::zero_stride:
      return is_input;
    case Branch::scalar:
      return is_input && elementwise;
    case Branch::not_finite:
      return is_input && is_floating_point(spec.dtype) && has_spread(op, sample, Spread::sparse);
    case Branch::tail:
    case Branch::multiple:
      return power_of_two(1, resizable ? 8 : 5);
    case Branch::larger:
      return power_of_two(4, resizable ? 15 : 12);
    case Branch::longer_rows:
      return power_of_two(2, resizable ? 8 : 5);
    case Branch::single:
      return resizable;
    case Branch::higher_rank:
      mutant.number = random.between(2, elementwise ? 15 : 4);
      return rank > 2 && op.family != Family::other;
    case Branch::in_place:
      return is_input && spec.dtype == sample.outputs[0].dtype &&
             (elementwise || (op.in_place_inputs >> mutant.operand & 1) != 0);
    case Branch::attribute: {
      if (op.attrs.empty()) {
        return false;
      }
      mutant.operand = random.below(std::ssize(op.attrs));
      const std::string_view type = op.attrs[mutant.operand].type;
      // Bools are not summed or multiplied.
      mutant.number = type == "bool" ? random.below(2)
                                     : random.between(sample.dtype == kBool ? TENON_COMBINE_MAX : 0,
                                                      TENON_COMBINE_MIN);
      return type == "bool" || type == "combiner";
    }
    case Branch::last_dim:
    case Branch::inner_dim:
      return op.family == Family::along_dim;
    default:
      return true;
  }
}

/// Whether the mistake can change anything.
bool has_effect(const Op& op, const Case& sample, const Mutant& mutant) {
  // An input that is also the output is meant to change, and may have been right already.
  const bool in_place = mutant.branch == Branch::in_place;
  // Such a call may have only results that are zero or not finite, or a single one.
  const bool may_be_idle = mutant.branch == Branch::not_finite || mutant.branch == Branch::single ||
                           mutant.branch == Branch::sentinel ||
                           mutant.branch == Branch::only_sentinels;
  switch (mutant.mistake) {
    case Mistake::dirty_accumulator:
    case Mistake::shared_accumulator:
      return op.accuracy >= detail::Accuracy::accumulated && op.family != Family::elementwise &&
             sample.outputs[mutant.output].dtype != kBool && !may_be_idle;
    case Mistake::narrow_accumulator:
      return mutant.branch == Branch::long_sum;
    case Mistake::slightly_wrong:
      return is_floating_point(sample.outputs[mutant.output].dtype) && !may_be_idle;
    case Mistake::changed_input:
      return !op.inputs.empty() && !in_place &&
             !(mutant.branch == Branch::scalar && op.inputs.size() == 1);
    case Mistake::unwritten_last:
      return !in_place;
    default:
      return true;
  }
}

}  // namespace

Mutant draw_mutant(uint64_t seed, uint64_t number) {
  Random random(seed, "mutant", number);
  std::vector<const Op*> ops = detail::all_ops();
  // The branches assume the sizes and the elementwise bounds of the other ops.
  std::erase_if(ops, [](const Op* op) { return !op->has_kernels() || op->optional; });
  // Few ops have some of the branches, which would then hardly ever be drawn.
  const auto branch = static_cast<Branch>(random.between(0, static_cast<int>(Branch::cache_full)));
  while (true) {
    const Op& op = *random.pick(ops);
    const DType dtype = random.pick(detail::kAllDTypes);
    if (!detail::contains(op.dtypes, dtype)) {
      continue;
    }
    const Case sample = random.pick(parse_samples(op, dtype));
    Mutant mutant{
        .op = op.id,
        .dtype = static_cast<uint32_t>(dtype),
        .branch = branch,
        .operand =
            static_cast<uint32_t>(random.below(std::ssize(op.inputs) + std::ssize(op.outputs))),
        .mistake = branch == Branch::long_sum && !random.one_in(4)
                       ? Mistake::narrow_accumulator
                       : static_cast<Mistake>(random.below(static_cast<int>(Mistake::none))),
        .output = static_cast<uint32_t>(random.below(std::ssize(op.outputs)))};
    if (settle_branch(op, sample, mutant, random) && has_effect(op, sample, mutant)) {
      return mutant;
    }
  }
}

}  // namespace tenon::faults
