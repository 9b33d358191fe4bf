// The language of OpDefinition::samples.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/op_labels.hpp"

namespace tenon::conformance {

/// One case for each line, in `dtype`, with contiguous inputs, and new outputs where the op allows.
/// Throws Error, naming the op and the line.
std::vector<Case> parse_samples(const Op& op, DType dtype);
Case parse_sample(const Op& op, DType dtype, std::string_view line);

Scalar parse_scalar(std::string_view text);

/// The case with another number in each attribute that KERNEL-8 counts as a value.
Case with_other_values(const Op& op, Case c);

/// The parameter that an input binds to: a variadic one takes all that remain.
const detail::TensorParameter& parameter_of(const Op& op, size_t input);

/// The position of the first attribute of a type, such as "combiner".
std::optional<size_t> attr_of_type(const Op& op, std::string_view type);

/// The case's combiner, or "" if the op has none.
std::string_view combiner_of(const Op& op, const Case& c);

/// The dimension that a case of an op with kernels in Family::along_dim works on.
size_t line_dim(const Case& c);

/// A case's attributes, ready for a call.
class AttrValues {
 public:
  /// With `magnitudes`, floats and scalars lose their signs. The case must outlive this.
  AttrValues(const Op& op, const Case& c, bool magnitudes = false);
  AttrValues(const AttrValues&) = delete;
  AttrValues& operator=(const AttrValues&) = delete;

  detail::Attrs get() const { return {attrs_.data(), attrs_.size()}; }

 private:
  std::deque<Shape> lists_;
  std::vector<detail::Attr> attrs_;
};

}  // namespace tenon::conformance
