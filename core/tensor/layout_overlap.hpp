// The overlap analysis of overlap.hpp, for layouts that have no tensor.
#pragma once

#include <tenon/shape.hpp>

namespace tenon::detail {

struct ElementLayout {
  IntArrayRef sizes;
  IntArrayRef strides;
  int64_t element_size;
};

/// For layouts that are not empty. The first element of `b` lies `distance` bytes after that of
/// `a`.
bool may_share_a_byte(const ElementLayout& a, const ElementLayout& b, int64_t distance);

}  // namespace tenon::detail
