// What a sparse tensor is made of. Its TensorImpl has its sizes, dtype and device, and as storage a
// single element with strides of 0. So nothing that takes it for a strided tensor can stray, and
// the few ways to reach that element (dispatch, aliases, the host's reads) all refuse it.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <tenon/tensor.hpp>

namespace tenon::detail {

/// Counts the sparse tensors of the process, so that calls need not look for one while none exists.
class SparseCensus {
 public:
  SparseCensus() { ++alive; }
  SparseCensus(const SparseCensus&) : SparseCensus() {}
  SparseCensus& operator=(const SparseCensus&) = default;
  ~SparseCensus() { --alive; }

  static bool any_exists() { return alive.load(std::memory_order_relaxed) != 0; }

 private:
  static constinit std::atomic<int64_t> alive;
};

/// Strided tensors on one device. Tensors may share indices, which no op writes to.
struct SparseParts {
  /// CSR only: [rows + 1], where each row's entries start.
  Tensor offsets;
  /// COO: [sparse dimensions, entries]. CSR: [entries], their columns.
  Tensor indices;
  /// [entries, dense dimensions...]. Autograd knows a sparse tensor by this handle alone.
  Tensor values;
  /// Whether the entries are known to be in row-major order, without duplicates. Those of CSR are.
  bool coalesced = false;
  SparseCensus census;
};

/// Null for a strided tensor.
using SparseRef = std::shared_ptr<const SparseParts>;

/// The caller has checked that the parts fit each other and the sizes.
Tensor make_sparse(IntArrayRef sizes, SparseParts parts);

/// The sparse tensor's layout, sizes and indices, with other values of the same shape.
Tensor with_values(const Tensor& sparse, Tensor values);

/// Gives a sparse tensor the parts, sizes, dtype and device of another, for every handle to it.
void rebind_sparse(const Tensor& tensor, const Tensor& source);

[[noreturn]] void throw_sparse(std::string_view op);

// core/sparse defines these two.

/// From the gradient of a sparse tensor's values, its own. Undefined if that is.
Tensor gradient_from_values(const Tensor& sparse, const Tensor& of_values);
/// Whether both are sparse, with one layout and shape, and equal indices.
bool have_same_indices(const Tensor& a, const Tensor& b);

}  // namespace tenon::detail
