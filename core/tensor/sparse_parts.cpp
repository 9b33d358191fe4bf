#include "tensor/tensor_impl.hpp"

namespace tenon {

using namespace detail;

constinit std::atomic<int64_t> SparseCensus::alive = 0;

Layout Tensor::layout() const {
  const SparseRef& parts = impl(*this).sparse;
  if (!parts) {
    return kStrided;
  }
  return parts->offsets.defined() ? kSparseCsr : kSparse;
}

Tensor detail::make_sparse(IntArrayRef sizes, SparseParts parts) {
  const TensorImpl& stored = impl(parts.values);
  if (is_carried(stored.dtype)) {
    fail<TypeError>("a sparse tensor cannot hold {}", stored.dtype);
  }
  const Tensor element = allocate(*stored.device, stored.dtype, {});
  Tensor made = make_alias(element, sizes, Dims(sizes.size(), 0), 0);
  // Every shortcut for contiguous operands passes it over.
  impl(made).contiguous = false;
  impl(made).inference = stored.inference;
  impl(made).sparse = std::make_shared<const SparseParts>(std::move(parts));
  return made;
}

Tensor detail::with_values(const Tensor& sparse, Tensor values) {
  SparseParts parts = *impl(sparse).sparse;
  parts.values = std::move(values);
  return make_sparse(sparse.sizes(), std::move(parts));
}

void detail::rebind_sparse(const Tensor& tensor, const Tensor& source) {
  TensorImpl& target = impl(tensor);
  const TensorImpl& model = impl(source);
  const Tensor shell = make_tensor(model.storage, model.dtype, model.shape(), model.steps(), 0);
  SparseRef parts = model.sparse;
  target.sparse = nullptr;
  target.dtype = model.dtype;
  target.inference = model.inference;
  rebind(tensor, shell);
  target.contiguous = false;
  target.sparse = std::move(parts);
}

void detail::throw_sparse(std::string_view op) {
  fail("{} does not take a sparse tensor. Use to_dense(), or work on its values().", op);
}

}  // namespace tenon
