#include "faults/draw_mutant.hpp"

#include <algorithm>

#include "cases/random.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::faults {
namespace {

using namespace conformance;
using detail::Family;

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
  if (spec.layout == Layout::absent) {
    return false;
  }
  switch (mutant.branch) {
    case Branch::transposed:
      return rank > 1 && (resizable || spec.shape.back() > 1);
    case Branch::zero_stride:
      return is_input;
    case Branch::scalar:
      return is_input && elementwise;
    case Branch::not_finite:
      return is_input && is_floating_point(spec.dtype) &&
             std::ranges::count(spreads_for(op, sample), Spread::sparse) != 0;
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
  switch (mutant.mistake) {
    case Mistake::slightly_wrong:
      return is_floating_point(sample.outputs[mutant.output].dtype) &&
             mutant.branch != Branch::not_finite && mutant.branch != Branch::single;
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
  std::erase_if(ops, [](const Op* op) { return !op->has_kernels(); });
  const Op& op = *random.pick(ops);
  while (true) {
    const DType dtype = random.pick(kAllDTypes);
    if (!detail::contains(op.dtypes, dtype)) {
      continue;
    }
    const Case sample = random.pick(parse_samples(op, dtype));
    Mutant mutant{
        .op = op.id,
        .dtype = static_cast<uint32_t>(dtype),
        .branch = static_cast<Branch>(random.between(0, static_cast<int>(Branch::inner_dim))),
        .operand =
            static_cast<uint32_t>(random.below(std::ssize(op.inputs) + std::ssize(op.outputs))),
        .mistake = static_cast<Mistake>(random.between(0, static_cast<int>(Mistake::failure))),
        .output = static_cast<uint32_t>(random.below(std::ssize(op.outputs)))};
    if (settle_branch(op, sample, mutant, random) && has_effect(op, sample, mutant)) {
      return mutant;
    }
  }
}

}  // namespace tenon::faults
