#include "cases/case.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tenon::conformance {

using Names = std::span<const std::string_view>;

std::optional<DType> Case::autocast() const {
  if (mode == Mode::autocast_float16 || mode == Mode::autocast_bfloat16) {
    return mode == Mode::autocast_float16 ? kFloat16 : kBFloat16;
  }
  return std::nullopt;
}

bool Case::has_empty_operand() const {
  const auto is_empty = [](const OperandSpec& spec) { return element_count(spec.shape) == 0; };
  return std::ranges::any_of(inputs, is_empty) || std::ranges::any_of(outputs, is_empty);
}

int64_t Case::largest_operand() const {
  int64_t largest = 0;
  for (const auto* operands : {&inputs, &outputs}) {
    for (const OperandSpec& operand : *operands) {
      largest = std::max(largest, element_count(operand.shape));
    }
  }
  return largest;
}

Names names_of(Tier) {
  static constexpr std::string_view names[] = {"runtime", "kernel", "op", "model"};
  return names;
}

Names names_of(Level) {
  static constexpr std::string_view names[] = {"smoke", "default", "full"};
  return names;
}

Names names_of(Mode) {
  static constexpr std::string_view names[] = {
      "forward",           "backward",  "differences",  "autocast_float16",
      "autocast_bfloat16", "inference", "tangent",      "statistics",
      "siblings",          "vmap",      "vmap_backward"};
  return names;
}

Names names_of(Layout) {
  static constexpr std::string_view names[] = {
      "contiguous", "offset",   "transposed", "channels_last", "stepped",
      "padded",     "reversed", "expanded",   "overlapping",   "number",
      "absent",     "fresh",    "in_place",   "shifted",       "mirrored"};
  return names;
}

Names names_of(Domain) {
  static constexpr std::string_view names[] = {
      "any",      "positive",    "negative", "nonzero",   "unit",      "small",    "index",
      "bool",     "probability", "mask",     "offset",    "offsets",   "definite", "indefinite",
      "dominant", "invertible",  "singular", "deficient", "clustered", "graded"};
  return names;
}

Names names_of(Spread) {
  static constexpr std::string_view names[] = {
      "ordinary", "coarse",    "wide",       "special",     "sparse",      "large_mean", "near_one",
      "constant", "lowest",    "highest",    "low_mean",    "tiny",        "masked",     "singular",
      "lone_nan", "ascending", "descending", "lone_lowest", "lone_highest"};
  return names;
}

Names names_of(Outcome) {
  static constexpr std::string_view names[] = {"passed", "failed", "skipped", "inapplicable",
                                               "barred"};
  return names;
}

Names names_of(Route) {
  static constexpr std::string_view names[] = {"native", "adapted", "decomposed", "host"};
  return names;
}

Names names_of(DType) {
  static const auto names = [] {
    std::array<std::string_view, detail::kAllDTypes.size()> all;
    std::ranges::transform(detail::kAllDTypes, all.begin(),
                           [](DType dtype) { return to_string(dtype); });
    return all;
  }();
  return names;
}

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace tenon::conformance
