// The ways to vary a sample that the kernel and op tiers share.
#pragma once

#include <string>
#include <vector>

#include "cases/random.hpp"
#include "cases/scope.hpp"
#include "cases/sizes.hpp"

namespace tenon::conformance {

/// The cases of one op, or one kernel entry, in one dtype.
class Variations {
 public:
  /// The sink gets the cases up to `level`. The scope must outlive this.
  Variations(const Scope& of, Level level, CaseSink sink);

  const Scope& scope;
  const Op& op;
  const DType dtype;
  const std::vector<Case> samples;

  bool wants(Level level) const { return level <= level_; }

  /// Names and seeds the case, and passes it on if it can be posed in the scope.
  void add(std::string_view name, Case c) const;
  /// The same, with a layout drawn for each input, and for each output that is given.
  void add_mixed(std::string_view name, Case c) const;

  /// The samples in turn, from a start that depends on the dtype.
  const Case& next_sample();
  /// The first sample of each sort that takes another path through a kernel, and their names.
  std::vector<Variant> distinct_samples() const;

 private:
  Level level_;
  CaseSink sink_;
  size_t turn_;
};

/// The values, other than ordinary ones, for which the sample has one right result.
std::vector<Spread> spreads_for(const Op& op, const Case& sample);
/// Gives a sample one of those, in the inputs that it suits.
Case with_values(const Op& op, Case sample, Spread spread);

/// Special, extreme and tied values.
void add_values(const Variations& cases);
/// Every source dtype, if the op converts.
void add_casts(const Variations& cases);
/// Indices out of range, integer divisors of zero, and scalars that do not fit.
void add_invalid_values(const Variations& cases);
/// Two inputs in the same memory.
void add_aliases(Variations& cases);
/// In the kernel tier: calls that are nearly alike, and calls past 2^31 elements.
void add_siblings(const Variations& cases);
void add_giants(const Variations& cases);
/// In the kernel tier: attention at the sizes of models.
void add_model_heads(const Variations& cases);

/// Whether the op converts this input to the dtype of an output that the caller chooses.
bool is_converted(const Op& op, size_t input);

constexpr bool is_writable(Layout layout) { return layout < Layout::expanded; }
constexpr bool is_tensor(Layout layout) { return layout < Layout::number; }

Case at_level(Level level, Case c);
/// Has the caller supply every output, contiguous.
Case with_given_outputs(Case c);
/// Gives the layout to every tensor that can have it.
Case with_layout(Case c, Layout layout);
Case with_spread(Case c, Spread spread);

/// Whether the input has the call's dtype T.
bool has_call_dtype(const Op& op, const Case& c, size_t input);

}  // namespace tenon::conformance
