// What the generated forms and composite records are written with.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

template <class T>
struct Unboxed {
  static T from(const Attr& attr) {
    if constexpr (std::is_same_v<T, IntArrayRef>) {
      return attr.list();
    } else if constexpr (std::is_same_v<T, Scalar>) {
      return attr.scalar();
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      return attr.text();
    } else if constexpr (std::is_same_v<T, double>) {
      return attr.scalar().to<double>();
    } else {
      return static_cast<T>(attr.integer());
    }
  }
};

template <class T>
struct Unboxed<std::optional<T>> : Unboxed<T> {};

/// A composite's argument, or its default if the call leaves it out.
template <class T>
T unbox(const Attr& attr, const std::type_identity_t<T>& otherwise = {}) {
  return attr.is_none() ? otherwise : T(Unboxed<T>::from(attr));
}

/// An input of a composite whose result is about to overwrite `target`: a copy, if the ops inside
/// might save memory that the write will change.
inline Tensor kept_from(const Tensor& target, TensorRef input) {
  const bool at_risk = is_on(kAutogradLayer) && input->defined() && target.defined() &&
                       impl(input).storage.get() == impl(target).storage.get();
  return at_risk ? input->clone() : *input;
}

inline Tensor kept_from(Out out, const Tensor& input) {
  return out ? kept_from(*out.tensor, input) : input;
}

/// A composite's inputs: its single tensors, and then those of its list.
inline std::vector<TensorRef> with_list(Inputs single, TensorList list) {
  std::vector<TensorRef> inputs(single.begin(), single.end());
  inputs.insert(inputs.end(), list.begin(), list.end());
  return inputs;
}

inline std::vector<Tensor> inputs_from(const Call& call, size_t first) {
  return {call.inputs.begin() + static_cast<ptrdiff_t>(first), call.inputs.end()};
}

}  // namespace tenon::detail
