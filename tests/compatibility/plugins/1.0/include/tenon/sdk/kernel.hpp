// Optional C++ helper: a kernel in a few lines, for memory that its code can address.
//
//   void relu(const sdk::Arguments& args) {
//     sdk::elementwise<TENON_DTYPES_FLOAT>(args, [](auto x) { return x <= 0 ? 0 : x; });
//   }
#pragma once

#include <tenon/plugin.h>

#include <cstring>
#include <span>
#include <string>
#include <tenon/sdk/view.hpp>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace tenon::sdk {

/// The `wide` of <tenon/ops.h>: float for the 16-bit floats, and otherwise T.
template <class T>
using Wide =
    std::conditional_t<std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>, float, T>;

/// An element as a built-in type, to compute with. convert<T> is the way back.
template <class T>
auto widen(T element) {
  if constexpr (std::is_class_v<T>) {
    return element.value();
  } else {
    return element;
  }
}

/// As dispatch, but compiles `body` only for the dtypes in the set.
template <TenonDTypes dtypes, class Body>
void dispatch_among(uint32_t dtype, Body body) {
  // In the order of the dtypes' numbers.
  using Types = std::tuple<Bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16,
                           float, double>;
  const auto attempt = [&]<size_t number>(std::index_sequence<number>) {
    if constexpr ((dtypes >> number) % 2 != 0) {
      if (dtype == number) {
        body(std::tuple_element_t<number, Types>{});
        return true;
      }
    }
    return false;
  };
  const bool found = [&]<size_t... numbers>(std::index_sequence<numbers...>) {
    return (attempt(std::index_sequence<numbers>{}) || ...);
  }(std::make_index_sequence<std::tuple_size_v<Types>>{});
  if (!found) {
    throw Failure(TENON_FAILED, "the kernel's entry declares dtype " + std::to_string(dtype) +
                                    ", which its dispatch leaves out");
  }
}

/// An operand's elements, wherever its strides put them. No index is checked.
template <class T>
class Array {
 public:
  /// The view's buffer is an address. Throws unless T is the type of its dtype.
  explicit Array(const View& view) : view_(view) {
    if (!dispatch(view.dtype, []<class U>(U) { return std::is_same_v<const U, const T>; })) {
      throw Failure(TENON_FAILED, "an operand of dtype " + std::to_string(view.dtype) +
                                      " was taken for another type");
    }
    for (int d = 0; d < view.rank; ++d) {
      contiguous_ &= view.shape[d] == 1 || view.strides[d] == view.numel(d + 1);
    }
  }

  int rank() const { return view_.rank; }
  /// A negative `dim` counts from the end.
  int64_t size(int dim) const { return view_.shape[dim < 0 ? dim + view_.rank : dim]; }
  int64_t numel() const { return view_.numel(); }
  /// The element at index (0, ..., 0).
  T* data() const { return static_cast<T*>(view_.buffer) + view_.offset; }

  /// Element `i` in row-major order.
  T& operator[](int64_t i) const {
    if (contiguous_) {
      return data()[i];
    }
    int64_t offset = 0;
    for (int d = view_.rank - 1; d >= 0; --d) {
      offset += i % view_.shape[d] * view_.strides[d];
      i /= view_.shape[d];
    }
    return data()[offset];
  }

  /// With one index for each dimension.
  T& operator()(auto... index) const {
    int64_t offset = 0;
    size_t d = 0;
    ((offset += index * view_.strides[d++]), ...);
    return data()[offset];
  }

 private:
  View view_;
  bool contiguous_ = true;
};

/// A copy of a call, with its lists and scalars, which queued work can keep (ABI-5).
class Arguments {
 public:
  explicit Arguments(const TenonCall& call) : op_(call.op), dtype_(call.dtype) {
    inputs_.resize(call.input_count);
    for (uint32_t i = 0; i < call.input_count; ++i) {
      if (const TenonTensor* tensor = call.inputs[i]) {
        inputs_[i].view = View::of(*tensor);
        inputs_[i].is_scalar = (tensor->flags & TENON_TENSOR_SCALAR) != 0;
        if (inputs_[i].is_scalar) {
          std::memcpy(inputs_[i].scalar, tenon_data(tensor), element_size(tensor->dtype));
        }
      }
    }
    for (uint32_t i = 0; i < call.output_count; ++i) {
      outputs_.push_back(View::of(*call.outputs[i]));
    }
    for (const TenonAttr& attr : std::span(call.attrs, call.attr_count)) {
      attrs_.push_back({attr, {}});
      if (attr.kind == TENON_ATTR_INTS) {
        attrs_.back().list.assign(attr.as.ints, attr.as.ints + attr.count);
      }
    }
  }

  uint32_t op() const { return op_; }
  uint32_t dtype() const { return dtype_; }
  size_t input_count() const { return inputs_.size(); }
  /// False for an optional input that is absent.
  bool has_input(size_t i) const { return inputs_.at(i).view.buffer != nullptr; }

  /// A scalar's view points into this object.
  View input_view(size_t i) const {
    if (!has_input(i)) {
      throw Failure(TENON_FAILED, "input " + std::to_string(i) + " is absent");
    }
    View view = inputs_[i].view;
    if (inputs_[i].is_scalar) {
      view.buffer = const_cast<std::byte*>(inputs_[i].scalar);
      view.offset = 0;
    }
    return view;
  }
  const View& output_view(size_t i) const { return outputs_.at(i); }

  template <class T>
  Array<const T> input(size_t i) const {
    return Array<const T>(input_view(i));
  }
  template <class T>
  Array<T> output(size_t i) const {
    return Array<T>(output_view(i));
  }

  /// An attribute that is a number or a flag, such as attr<int>(TENON_SOFTMAX_DIM).
  template <class T>
  T attr(size_t i) const {
    const TenonAttr& value = attrs_.at(i).value;
    return value.kind == TENON_ATTR_FLOAT ? convert<T>(value.as.f) : convert<T>(value.as.i);
  }
  std::span<const int64_t> list(size_t i) const { return attrs_.at(i).list; }

 private:
  struct Input {
    View view;
    bool is_scalar = false;
    alignas(8) std::byte scalar[8] = {};
  };
  struct Attr {
    TenonAttr value;
    std::vector<int64_t> list;
  };

  uint32_t op_;
  uint32_t dtype_;
  std::vector<Input> inputs_;
  std::vector<View> outputs_;
  std::vector<Attr> attrs_;
};

/// All of an elementwise kernel that has one output, and up to two inputs of the call's dtype.
/// `formula` gets widened elements, and its result is rounded once. A result of C++'s bool goes to
/// a bool output. It takes any strides, scalars, and an output that is an input.
template <TenonDTypes dtypes, class Formula>
void elementwise(const Arguments& args, Formula formula) {
  dispatch_among<dtypes>(args.dtype(), [&]<class T>(T) {
    using Element = decltype(widen(T{}));
    const auto run = [&]<size_t... inputs>(std::index_sequence<inputs...>) {
      using Result = decltype(formula((void(inputs), Element{})...));
      using Out = std::conditional_t<std::is_same_v<Result, bool>, Bool, T>;
      if (args.input_count() != sizeof...(inputs)) {
        throw Failure(TENON_FAILED, "the formula should take one argument for each input");
      }
      // These check the types.
      (args.input<T>(inputs), ..., args.output<Out>(0));
      const std::array<View, 1 + sizeof...(inputs)> views = {args.output_view(0),
                                                             args.input_view(inputs)...};
      for_each_run(views, INT64_MAX, [&](const auto& lines) {
        for (int64_t i = 0; i < lines[0].size; ++i) {
          lines[0].template at<Out>(i) =
              convert<Out>(formula(widen(lines[1 + inputs].template at<T>(i))...));
        }
      });
    };
    constexpr size_t kCount = std::is_invocable_v<Formula, Element, Element> ? 2
                              : std::is_invocable_v<Formula, Element>        ? 1
                                                                             : 0;
    run(std::make_index_sequence<kCount>{});
  });
}

}  // namespace tenon::sdk
