#pragma once

#include "libraries/descriptions.hpp"

namespace tenon::gpu {

/// An operand as a library wants it: in the given strides, at a multiple of 16 bytes. If it is not
/// that already, a stand-in in the call's workspace.
class Staged {
 public:
  static constexpr uint32_t kAlignment = 16;

  /// `strides` are not negative, and outlive this. With `widens`, the library wants float32.
  Staged(const TenonCall& call, const TenonTensor* operand, const Strides& strides,
         bool widens = false);

  void* address() const { return tenon_data(&view_); }
  int element_bytes() const { return view_.dl.dtype.bits / 8; }
  /// For an input: the address, once the values are there.
  void* read() const;
  /// For an output: gives each element the bias of its place in dimension 1.
  void fill_with(const TenonTensor* bias) const;
  /// For an output, once the library has written it.
  void write_back() const;

 private:
  const TenonCall& call_;
  const TenonTensor* operand_;
  TenonTensor view_;
  bool stands_in_;
};

}  // namespace tenon::gpu
