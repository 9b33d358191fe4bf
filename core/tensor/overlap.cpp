// Two layouts share a byte exactly when  sum(step[i] * x[i]) = target  has a solution with
// 0 <= x[i] <= last[i]. That is hard in general, but real layouts collapse to a few terms.
#include "tensor/overlap.hpp"

#include <algorithm>

#include "tensor/equation.hpp"
#include "tensor/layout_overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

bool in_one_address_space(const TensorImpl& a, const TensorImpl& b) {
  if (a.storage.get() == b.storage.get()) {
    return true;
  }
  // Borrowed memory may be anyone's.
  return (a.storage->is_borrowed() || b.storage->is_borrowed()) &&
         a.device->is_host_addressable() && b.device->is_host_addressable();
}

/// Only differences between these mean anything.
int64_t position(const TensorImpl& tensor) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.descriptor.dl.data) +
                              tensor.descriptor.dl.byte_offset);
}

}  // namespace

bool may_share_a_byte(const ElementLayout& a, const ElementLayout& b, int64_t distance) {
  // Counted in the smaller element: up from the lowest unit of a, and down from the highest of b.
  const int64_t unit = std::min(a.element_size, b.element_size);
  Equation equation;
  for (const ElementLayout* layout : {&a, &b}) {
    const int64_t width = layout->element_size / unit;
    equation.add(1, width - 1);
    for (size_t d = 0; d < layout->sizes.size(); ++d) {
      if (layout->sizes[d] > 1) {
        equation.add(layout->strides[d] * width, layout->sizes[d] - 1);
      }
    }
  }
  const int64_t lowest = reach(a.sizes, a.strides).low * a.element_size;
  const int64_t end = distance + (reach(b.sizes, b.strides).high + 1) * b.element_size;
  return equation.may_reach((end - lowest) / unit - 1);
}

Overlap overlap(const Tensor& a, const Tensor& b) {
  const TensorImpl& x = impl(a);
  const TensorImpl& y = impl(b);
  if (x.numel == 0 || y.numel == 0 || !in_one_address_space(x, y)) {
    return Overlap::none;
  }
  const auto distance =
      static_cast<int64_t>(static_cast<uint64_t>(position(y)) - static_cast<uint64_t>(position(x)));
  if (distance == 0 && x.dtype == y.dtype && x.shape() == y.shape() &&
      same_strides(x.shape(), x.steps(), y.steps())) {
    return Overlap::identical;
  }
  return may_share_a_byte({a.sizes(), a.strides(), a.element_size()},
                          {b.sizes(), b.strides(), b.element_size()}, distance)
             ? Overlap::partial
             : Overlap::none;
}

std::optional<int64_t> self_overlap(const Tensor& tensor) {
  if (tensor.is_contiguous()) {
    return std::nullopt;
  }
  const IntArrayRef sizes = tensor.sizes();
  const IntArrayRef strides = tensor.strides();
  const Dims order = memory_order(sizes, strides);
  // Does a step of 1 or more in one dimension cancel against steps, either way, in finer ones?
  Equation finer;
  int64_t finer_reach = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t dim = order[i];
    if (sizes[dim] == 1) {
      continue;
    }
    const int64_t step = std::abs(strides[dim]);
    if (step <= finer_reach) {
      Equation equation = finer;
      equation.add(step, sizes[dim] - 2);
      if (step == 0 || equation.may_reach(finer_reach - step)) {
        return dim;
      }
    }
    finer.add(step, 2 * (sizes[dim] - 1));
    finer_reach += step * (sizes[dim] - 1);
  }
  return std::nullopt;
}

}  // namespace tenon::detail
