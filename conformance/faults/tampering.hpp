// Ways to change what a kernel of a synchronous, host-addressable plugin sees and gives.
#pragma once

#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "faults/fault.hpp"

namespace tenon::faults {

using Call = const TenonCall&;
using Numbers = std::vector<double>;

/// An operand's elements, in row-major order.
class Elements {
 public:
  explicit Elements(const TenonTensor* tensor);

  char* address(int64_t i) const;
  double get(int64_t i) const;
  int64_t integer(int64_t i) const;
  /// Both convert as the copy op does.
  void set(int64_t i, double value) const;
  void set_integer(int64_t i, int64_t value) const;
  Numbers all() const;
  /// The first element's number for each line along `dim`, and the step between its elements.
  std::vector<int64_t> line_starts(int dim) const;
  int64_t line_step(int dim) const;

  const TenonTensor& tensor;
  const int64_t size;
  const int64_t element_bytes;
};

inline Elements in(Call call, size_t i = 0) { return Elements(call.inputs[i]); }
inline Elements out(Call call, size_t i = 0) { return Elements(call.outputs[i]); }

/// The lowest and the highest value of integers or bools.
std::pair<int64_t, int64_t> range_of(const Elements& elements);

/// The inputs, then the outputs. Null if it is absent.
const TenonTensor* operand(Call call, size_t k);

inline bool is_contiguous(const TenonTensor* tensor) {
  return (tensor->flags & TENON_TENSOR_CONTIGUOUS) != 0;
}
inline bool is_scalar(const TenonTensor* tensor) {
  return (tensor->flags & TENON_TENSOR_SCALAR) != 0;
}
inline int64_t last_size(const TenonTensor* tensor) {
  return tensor->dl.shape[tensor->dl.ndim - 1];
}
bool all_contiguous(Call call);
bool is_in_place(Call call);
/// Whether a dimension longer than 1 has a stride that passes the test.
bool has_stride(const TenonTensor* tensor, bool (*test)(int64_t stride));

/// A copy of a call, whose descriptors and attributes can be changed.
class Edited {
 public:
  explicit Edited(Call original);
  Edited(const Edited&) = delete;
  Edited& operator=(const Edited&) = delete;

  operator Call() const { return call_; }
  /// Counted as by operand().
  TenonTensor& tensor(size_t k) { return tensors_[k]; }
  TenonAttr& attr(size_t i) { return attrs_[i]; }

  /// Gives the operand these strides, unless that would take it out of its buffer.
  void set_strides(size_t k, const int64_t* strides);
  void take_as_contiguous(size_t k);
  /// Replaces the operand with a contiguous copy, which it returns.
  Elements detach(size_t k);
  /// Replaces the elements of a floating-point input.
  void change(size_t k, const std::function<double(double)>& function);

 private:
  TenonCall call_;
  std::vector<TenonTensor> tensors_;
  std::vector<const TenonTensor*> pointers_;
  std::vector<TenonAttr> attrs_;
  std::deque<std::vector<int64_t>> memory_;
};

using Condition = std::function<bool(Call)>;

/// Runs the kernel, and then spoils element `i` of its first output, if `wrong`.
TenonStatus wrong_if(bool wrong, Call call, Run right, int64_t i = 0);
/// Runs the kernel, and then undoes its writes to the first output from element `first` on.
TenonStatus unwritten_from(int64_t first, Call call, Run right);

/// These wrap an op's kernels. The first passes them an edited call.
void edit(uint32_t op, const std::function<void(Edited&)>& change);
void spoil_if(uint32_t op, const Condition& condition);
/// An elementwise op's results become `formula(first input, last input, right result)`.
void rewrite(uint32_t op, const std::function<double(double a, double b, double right)>& formula);
void rewrite_integers(uint32_t op,
                      const std::function<int64_t(int64_t a, int64_t b, int64_t right)>& formula);
/// Each line of the last output of an op along one dimension is changed, given that of its first
/// input.
void rewrite_lines(uint32_t op,
                   const std::function<void(Call, const Numbers& x, Numbers& result)>& change);
/// A matrix product's elements become `dot(row, column)`.
void rewrite_products(uint32_t op,
                      const std::function<double(const Numbers&, const Numbers&)>& dot);

/// SplitMix64's mixing of one word.
uint64_t scrambled(uint64_t z);

/// To so many significant bits.
double rounded_to_bits(double value, int bits);
double cut_to_bits(double value, int bits);
/// Zero, if the value is subnormal in the dtype.
double flushed(double value, uint32_t dtype);

}  // namespace tenon::faults
