// The arguments on PyTorch's stack, read as Tenon's types.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include "mapping/row.hpp"

namespace tenon::bridge {

/// The device of the first tensor on the plugin, or else the one that an argument names.
Device device_among(c10::ArrayRef<c10::IValue> values);

/// Throws as PyTorch does for operands on two devices.
void expect_on(Device device, const at::Tensor& tensor, std::string_view op);

inline bool is_in_place(const c10::FunctionSchema& schema) {
  const c10::Argument& first = schema.arguments()[0];
  return first.alias_info() != nullptr && first.alias_info()->isWrite() && !first.is_out();
}

class StackArguments final : public Arguments {
 public:
  StackArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values,
                 Device device)
      : schema_(schema), values_(values), device_(device) {}

  /// Declines a dtype that the device lacks, and refuses another device's tensor.
  Tensor on_device(const at::Tensor& tensor) const;

  void read(Tensor& value) override;
  void read_operand(Tensor& value) override;
  void read(std::vector<Tensor>& value) override;
  void read(Dims& value) override;
  void read(Scalar& value) override;
  void read(DType& value) override;
  void read(std::optional<DType>& value) override;
  void read(std::string_view& value) override;
  void read(Reduction& value) override;
  void read(Wanted& value) override;
  void read(TensorOptions& value) override;
  void read(Out& value) override;
  bool skip_none() override;

  /// What the row got as its `Out`. Undefined if it has none, or the op is not in place.
  const Tensor& written() const { return written_; }

 private:
  const c10::IValue& next() { return values_[position_++]; }
  DType own_dtype(c10::ScalarType dtype) const;
  std::optional<DType> out_dtype() const;
  Tensor input(const c10::IValue& value, bool is_index) const;

  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> values_;
  Device device_;
  size_t position_ = 0;
  Tensor written_;
};

}  // namespace tenon::bridge
