#include "dispatch/job.hpp"

#include "dispatch/dispatch.hpp"

namespace tenon::detail {

void Operands::copy_back(const Call& original) const {
  for (size_t i = 0; i < original.outputs.size(); ++i) {
    if (held_outputs_[i].defined()) {
      copy_into(original.out(i), held_outputs_[i]);
    }
  }
}

void copy_into(const Tensor& target, const Tensor& source) {
  static const Op& copy = *find_op(TENON_OP_COPY);
  execute({copy, {source}, {}, {const_cast<Tensor*>(&target)}});
}

void fill_with(const Tensor& target, Scalar value) {
  static const Op& fill = *find_op(TENON_OP_FILL);
  const Scalar held = rounded_to(value, target.dtype());
  const Attr attr = held.is_floating_point() ? Attr(held.to<double>()) : Attr(held.to<int64_t>());
  execute({fill, {}, {attr}, {const_cast<Tensor*>(&target)}});
}

Tensor converted(const Tensor& source, DType dtype) {
  Dims distinct = source.sizes();
  for (size_t d = 0; d < distinct.size(); ++d) {
    distinct[d] = source.strides()[d] == 0 ? std::min<int64_t>(distinct[d], 1) : distinct[d];
  }
  if (distinct != source.sizes()) {
    const Tensor core = make_alias(source, distinct, source.strides(), impl(source).offset);
    return expanded(converted(core, dtype), source.sizes());
  }
  Tensor result = allocate_like(source, dtype);
  copy_into(result, source);
  return result;
}

Tensor expanded(const Tensor& source, IntArrayRef shape) {
  const Dims strides = expanded_strides(source.sizes(), source.strides(), shape);
  return make_alias(source, shape, strides, impl(source).offset);
}

}  // namespace tenon::detail
