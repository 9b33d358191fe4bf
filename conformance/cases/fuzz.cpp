// A case whose size, layouts, values and mode are all drawn at once.
#include <algorithm>

#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

/// Moves the entries of strides, paddings and dilations. The op refuses some of the results.
void vary_lists(const Op& op, Case& c, Random& random) {
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    const std::string_view name = op.attrs[i].name;
    if (!op.needs_output && (name == "stride" || name == "padding" || name == "dilation")) {
      for (char& letter : c.attrs[i]) {
        if (letter >= '0' && letter <= '9' && random.one_in(3)) {
          letter = static_cast<char>('0' + random.between(name == "padding" ? 0 : 1, 3));
        }
      }
    }
  }
}

Case drawn(const Variations& cases, Random& random) {
  const Op& op = cases.op;
  const Scope& scope = cases.scope;
  Case c = drawn_size(op, random.pick(cases.samples), random);
  if (op.has_kernels()) {
    vary_lists(op, c, random);
    c = scope.tier == Tier::kernel || random.one_in(2) ? with_given_outputs(std::move(c)) : c;
  }
  if (const std::vector<Spread> spreads = spreads_for(op, c);
      !spreads.empty() && random.one_in(2)) {
    c = with_values(op, std::move(c), random.pick(spreads));
  }
  if (c.inputs.empty()) {
    return c;
  }
  const size_t chosen = random.below(std::ssize(c.inputs));
  OperandSpec& input = c.inputs[chosen];
  if (is_converted(op, chosen)) {
    input.dtype = random.pick(detail::kAllDTypes);
  }
  const auto allows = [&](uint32_t flag) {
    return op.has_kernels() && op.family == Family::elementwise && random.one_in(4) &&
           (scope.tier == Tier::op || (scope.kernel.flags & flag) != 0);
  };
  if (c.inputs.size() > 1 && has_call_dtype(op, c, chosen) && allows(TENON_KERNEL_SCALARS)) {
    input.layout = Layout::number;
  } else if (input.dtype == c.outputs[0].dtype && allows(TENON_KERNEL_IN_PLACE)) {
    c.outputs[0].layout = Layout::in_place;
    c.outputs[0].shares = static_cast<int>(chosen);
  }
  return c;
}

}  // namespace

Case draw_case(const Scope& scope, uint64_t number) {
  std::optional<Case> made;
  const Variations cases(scope, Level::full, [&](Case c) { made = std::move(c); });
  const std::string name = fmt::format("fuzz{}", number);
  Random random(scope.seed, scope.prefix, number);
  for (int attempt = 0; attempt < 100 && !made; ++attempt) {
    const Case c = drawn(cases, random);
    // Fast paths want every operand plain.
    if (c.outputs[0].layout == Layout::in_place || random.one_in(3)) {
      cases.add(name, c);
    } else {
      cases.add_mixed(name, c);
    }
  }
  if (made) {
    return *made;
  }
  // The entry takes no call of its op at all. The check will find this one inapplicable.
  Case c = cases.samples[0];
  c.name = scope.prefix + name;
  c.tier = scope.tier;
  c.subject = scope.op.label;
  c.entry = scope.entry;
  return with_given_outputs(std::move(c));
}

}  // namespace tenon::conformance
