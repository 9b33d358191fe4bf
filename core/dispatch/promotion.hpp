// PyTorch's type promotion.
#pragma once

#include <array>
#include <optional>

#include "dispatch/call.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// Tensors with dimensions decide the dtype. One without, and after it a number, counts only if it
/// is of a higher kind: bool, then integer, then float, then complex. It leaves a float its
/// precision.
class Promotion {
 public:
  void add(const Tensor& operand) {
    const bool number = is_number(operand);
    const DType dtype = number ? natural_dtype(operand.dtype()) : operand.dtype();
    std::optional<DType>& rank = ranks_[number ? 2 : (operand.dim() == 0 ? 1 : 0)];
    rank = !rank || *rank == dtype ? dtype : promote_types(*rank, dtype);
  }

  /// After at least one operand.
  DType result() const {
    std::optional<DType> chosen;
    for (const std::optional<DType> rank : ranks_) {
      if (rank && (!chosen || kind(*rank) > kind(*chosen))) {
        chosen = chosen && is_floating_point(*chosen) ? complex_of(*chosen) : rank;
      }
    }
    return chosen.value_or(kFloat32);
  }

 private:
  static int kind(DType dtype) {
    return is_continuous(dtype) ? (is_complex(dtype) ? 3 : 2) : (dtype == kBool ? 0 : 1);
  }

  std::array<std::optional<DType>, 3> ranks_;
};

inline DType result_type(Inputs operands) {
  Promotion promotion;
  for (const Tensor& operand : operands) {
    promotion.add(operand);
  }
  return promotion.result();
}

}  // namespace tenon::detail
