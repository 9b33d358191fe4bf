// The ways to vary a sample that the kernel and op tiers share.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/random.hpp"
#include "cases/resize.hpp"

namespace tenon::conformance {

/// The cases of one op, or one kernel entry, in one dtype.
class Variations {
 public:
  struct Scope {
    const LabelledOp& op;
    Tier tier;
    /// The start of every name: "kernel.add".
    std::string suite;
    DType dtype;
    /// What the operands can be.
    TenonDTypes dtypes;
    /// The layouts that an input can have. Outputs get those that do not overlap themselves.
    std::span<const Layout> layouts;
    bool deterministic;
    uint64_t seed;
  };

  Variations(Scope scope, std::function<void(Case)> sink);

  const Op& op;
  const DType dtype;
  const std::vector<Case> samples;

  /// Names and seeds the case, and passes it on if its dtypes exist.
  void add(std::string_view name, Case c) const;
  /// The same, with a layout drawn for each input, and for each output that is given.
  void add_mixed(std::string_view name, Case c) const;

  /// The samples in turn, from a start that depends on the dtype.
  const Case& next_sample();
  /// The first sample of each sort that takes another path through a kernel, and their names.
  std::vector<Variant> distinct_samples() const;

  /// Special, extreme and tied values.
  void add_values() const;
  /// Every source dtype, if the op converts.
  void add_casts() const;
  /// Indices out of range, and integer divisors of zero.
  void add_invalid_values() const;

 private:
  void add_attribute_values(const Variant& sample) const;
  std::vector<Spread> spreads_for(const Case& sample) const;

  Scope scope_;
  std::function<void(Case)> sink_;
  size_t turn_;
};

/// Every layout that a tensor of its own can have, from the plainest.
inline constexpr std::array kLayouts = {
    Layout::contiguous,    Layout::offset,   Layout::transposed,
    Layout::channels_last, Layout::stepped,  Layout::padded,
    Layout::reversed,      Layout::expanded, Layout::overlapping};

constexpr bool is_writable(Layout layout) { return layout < Layout::expanded; }
constexpr bool is_tensor(Layout layout) { return layout < Layout::number; }

/// Has the caller supply every output, contiguous.
Case with_given_outputs(Case c);
/// Gives the layout to every tensor that can have it.
Case with_layout(Case c, Layout layout);
Case with_spread(Case c, Spread spread);

/// Whether the input has the call's dtype T.
bool has_call_dtype(const Op& op, const Case& c, size_t input);

}  // namespace tenon::conformance
