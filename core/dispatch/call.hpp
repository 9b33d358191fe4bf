// One call of an op, in the form that every layer and route sees.
#pragma once

#include <tenon/plugin.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <tenon/tensor.hpp>

namespace tenon::detail {

class Op;

/// An argument that is no tensor. It has the ABI's layout, so kernels get a call's own array.
/// Lists and text are borrowed.
class Attr {
 public:
  /// Only composites have text.
  static constexpr int32_t kText = -1;
  /// A bool Scalar, which only composites tell from an integer.
  static constexpr int32_t kTruth = -2;

  Attr() = default;
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  Attr(T value) : raw_{.kind = TENON_ATTR_INT, .as = {.i = static_cast<int64_t>(value)}} {}
  Attr(double value) : raw_{.kind = TENON_ATTR_FLOAT, .as = {.f = value}} {}
  Attr(Scalar value)
      : Attr(value.type() >= kFloat64 ? Attr(value.to<double>()) : Attr(value.to<int64_t>())) {
    raw_.kind = value.type() == kBool ? kTruth : raw_.kind;
  }
  Attr(IntArrayRef list)
      : raw_{TENON_ATTR_INTS, static_cast<int32_t>(list.size()), {.ints = list.data()}} {}
  Attr(std::string_view text)
      : raw_{kText,
             static_cast<int32_t>(text.size()),
             {.i = reinterpret_cast<intptr_t>(text.data())}} {}
  template <class T>
  Attr(const std::optional<T>& value) : Attr(value ? Attr(*value) : Attr()) {}

  int32_t kind() const { return raw_.kind; }
  bool is_none() const { return raw_.kind == TENON_ATTR_NONE; }
  int64_t integer() const { return raw_.as.i; }
  /// A single integer reads as a list of one.
  IntArrayRef list() const {
    return raw_.kind == TENON_ATTR_INT ? IntArrayRef(raw_.as.i)
                                       : IntArrayRef(raw_.as.ints, raw_.count);
  }
  Scalar scalar() const {
    if (raw_.kind == TENON_ATTR_FLOAT) {
      return raw_.as.f;
    }
    return raw_.kind == kTruth ? Scalar(raw_.as.i != 0) : Scalar(raw_.as.i);
  }
  std::string_view text() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const char*>(raw_.as.i), static_cast<size_t>(raw_.count)};
  }

 private:
  TenonAttr raw_{};
};
static_assert(sizeof(Attr) == sizeof(TenonAttr) && std::is_standard_layout_v<Attr>);

/// A span that also takes a braced list, for the length of a call.
template <class T>
struct List : std::span<const T> {
  using std::span<const T>::span;
  List(const std::initializer_list<T>& list) : std::span<const T>(list.begin(), list.size()) {}
};

/// A tensor that someone else holds, so that passing it counts no reference.
class TensorRef {
 public:
  TensorRef() = default;
  TensorRef(const Tensor& tensor) : tensor_(&tensor) {}
  TensorRef(const Operand& operand) : tensor_(&*operand) {}

  operator const Tensor&() const { return *tensor_; }
  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  const Tensor* tensor_ = nullptr;
};

using Inputs = List<TensorRef>;
using Attrs = List<Attr>;
using Outputs = List<Tensor*>;

struct Call {
  const Op& op;
  /// An optional input that is absent is undefined. An elementwise op's inputs may be numbers.
  Inputs inputs;
  Attrs attrs;
  /// One that is undefined gets a new tensor. Any other is written in place.
  Outputs outputs;
  /// Whether an output with no elements may be given the result's shape, as `out=` allows.
  bool resizes_outputs = false;

  const Tensor& in(size_t i) const { return *inputs[i]; }
  Tensor& out(size_t i = 0) const { return *outputs[i]; }
  int64_t integer(size_t attr) const { return attrs[attr].integer(); }
  IntArrayRef list(size_t attr) const { return attrs[attr].list(); }
};

/// Where the result of an op with one output goes. By default, to a new tensor.
struct Out {
  const Tensor* tensor = nullptr;
  bool resizes = false;

  explicit operator bool() const { return tensor != nullptr; }
};

inline Out in_place(const Tensor& tensor) { return {.tensor = &tensor}; }
inline Out into(const Tensor& tensor) { return {.tensor = &tensor, .resizes = true}; }

}  // namespace tenon::detail
