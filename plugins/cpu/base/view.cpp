#include "base/view.hpp"

namespace tenon_cpu {

View::View(void* first, uint32_t type, std::initializer_list<Dim> list)
    : data(static_cast<std::byte*>(first)), dtype(type), rank(static_cast<int>(list.size())) {
  std::copy(list.begin(), list.end(), dims);
}

View::View(const TenonTensor& tensor, std::byte* first)
    : data(first), dtype(tensor.dtype), rank(tensor.dl.ndim) {
  for (int d = 0; d < rank; ++d) {
    // A dimension of size 1 may come with any stride, even one that overflows when scaled.
    dims[d] = {tensor.dl.shape[d], tensor.dl.shape[d] == 1 ? 0 : tensor.dl.strides[d]};
  }
}

int64_t View::numel() const {
  int64_t count = 1;
  for (int d = 0; d < rank; ++d) {
    count *= dims[d].size;
  }
  return count;
}

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (int d = rank - 1; d >= 0; --d) {
    if (dims[d].size != 1 && dims[d].stride != expected) {
      return false;
    }
    expected *= dims[d].size;
  }
  return true;
}

View View::contiguous_at(void* first, uint32_t type) const {
  View view = *this;
  view.data = static_cast<std::byte*>(first);
  view.dtype = type;
  int64_t stride = 1;
  for (int d = rank - 1; d >= 0; --d) {
    view.dims[d].stride = stride;
    stride *= dims[d].size;
  }
  return view;
}

View View::slice(int dim, int64_t start, int64_t size) const {
  View view = *this;
  view.data += start * dims[dim].stride * size_of(dtype);
  view.dims[dim].size = size;
  return view;
}

View View::transposed(int a, int b) const {
  View view = *this;
  std::swap(view.dims[a], view.dims[b]);
  return view;
}

View View::split(int dim, int64_t outer) const {
  View view = *this;
  std::copy(dims + dim, dims + rank, view.dims + dim + 1);
  ++view.rank;
  view.dims[dim + 1].size /= outer;
  view.dims[dim] = {outer, dims[dim].stride * view.dims[dim + 1].size};
  return view;
}

bool same_layout(const View& a, const View& b) {
  return a.dtype == b.dtype &&
         std::equal(a.dims, a.dims + a.rank, b.dims,
                    [](View::Dim x, View::Dim y) { return x.size == 1 || x.stride == y.stride; });
}

View contiguous(const TenonCall& call, const View& source, uint32_t dtype) {
  if (source.dtype == dtype && source.is_contiguous()) {
    return source;
  }
  const View target = source.contiguous_at(workspace(call, source.numel() * size_of(dtype)), dtype);
  copy(target, source);
  return target;
}

}  // namespace tenon_cpu
