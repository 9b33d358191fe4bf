#include "libraries/staged.hpp"

#include "base/call.hpp"
#include "elementwise/copy.hpp"

namespace tenon::gpu {

Staged::Staged(const TenonCall& call, const TenonTensor* operand, const Strides& strides,
               bool widens)
    : call_(call),
      operand_(operand),
      view_(*operand),
      stands_in_(widens || !has_strides(operand->dl, strides) ||
                 !is_aligned(tenon_data(operand), kAlignment)) {
  if (stands_in_) {
    int64_t extent = 1;
    for (int d = 0; d < operand->dl.ndim; ++d) {
      extent += (operand->dl.shape[d] - 1) * strides[d];
    }
    if (widens) {
      view_.dtype = TENON_FLOAT32;
      view_.dl.dtype = {kDLFloat, 32, 1};
    }
    view_.flags = 0;
    view_.buffer_bytes = extent * element_bytes();
    view_.dl.data = workspace_bytes(call, view_.buffer_bytes);
    view_.dl.byte_offset = 0;
    view_.dl.strides = const_cast<int64_t*>(strides.data());
  }
}

void* Staged::read() const {
  if (stands_in_) {
    // An expanded dimension stays expanded, and is written once.
    int64_t distinct[TENON_MAX_RANK];
    for (int d = 0; d < view_.dl.ndim; ++d) {
      distinct[d] = view_.dl.strides[d] == 0 ? 1 : view_.dl.shape[d];
    }
    TenonTensor target = view_;
    TenonTensor source = *operand_;
    target.dl.shape = source.dl.shape = distinct;
    source.flags = 0;
    copy_tensor(call_, &target, &source);
  }
  return address();
}

void Staged::fill_with(const TenonTensor* bias) const {
  int64_t strides[TENON_MAX_RANK] = {0, bias->dl.strides[0]};
  TenonTensor expanded = *bias;
  expanded.flags = 0;
  expanded.dl.ndim = view_.dl.ndim;
  expanded.dl.shape = view_.dl.shape;
  expanded.dl.strides = strides;
  copy_tensor(call_, &view_, &expanded);
}

void Staged::write_back() const {
  if (stands_in_) {
    copy_tensor(call_, operand_, &view_);
  }
}

}  // namespace tenon::gpu
