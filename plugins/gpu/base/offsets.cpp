#include <cstdlib>

#include "base/offsets.hpp"

namespace tenon::gpu {

Layout::Layout(const TenonTensor* const* tensors, int tensor_count, uint32_t without)
    : operands(tensor_count) {
  const DLTensor& leader = tensors[0]->dl;
  // A stride of 0 says nothing of the order, so such a dimension keeps its place if it can.
  const auto is_faster = [](const Dim& a, const Dim& b) {
    return a.strides[0] != 0 && std::llabs(a.strides[0]) < std::llabs(b.strides[0]);
  };
  for (int d = leader.ndim - 1; d >= 0; --d) {
    if (leader.shape[d] == 1 || (without >> d & 1) != 0) {
      continue;
    }
    Dim dim{leader.shape[d], {}};
    for (int i = 0; i < operands; ++i) {
      dim.strides[i] = tensors[i] != nullptr ? tensors[i]->dl.strides[d] : 0;
    }
    int position = rank;
    while (position > 0 && is_faster(dim, dims[position - 1])) {
      --position;
    }
    insert(position, dim);
  }
  if (rank == 0) {
    insert(0, {1, {}});
  }
  for (int d = rank - 1; d > 0; --d) {
    bool merges = true;
    for (int i = 0; i < operands; ++i) {
      merges = merges && dims[d].strides[i] == dims[d - 1].strides[i] * dims[d - 1].size;
    }
    if (merges) {
      dims[d - 1].size *= remove(d).size;
    }
  }
}

int64_t Layout::count() const {
  int64_t product = 1;
  for (int d = 0; d < rank; ++d) {
    product *= dims[d].size;
  }
  return product;
}

bool Layout::fits_32_bits() const {
  int64_t farthest = count();
  for (int i = 0; i < operands; ++i) {
    int64_t reach = 0;
    for (int d = 0; d < rank; ++d) {
      reach += (dims[d].size - 1) * std::llabs(dims[d].strides[i]);
    }
    farthest = larger(farthest, reach);
  }
  return farthest <= INT32_MAX;
}

bool Layout::steps_by(int operand, int64_t n, int first) const {
  for (int d = first; d < rank; ++d) {
    if (dims[d].strides[operand] % n != 0) {
      return false;
    }
  }
  return true;
}

Layout::Dim Layout::remove(int position) {
  const Dim removed = dims[position];
  --rank;
  for (int d = position; d < rank; ++d) {
    dims[d] = dims[d + 1];
  }
  return removed;
}

void Layout::insert(int position, const Dim& dim) {
  for (int d = rank++; d > position; --d) {
    dims[d] = dims[d - 1];
  }
  dims[position] = dim;
}

}  // namespace tenon::gpu
