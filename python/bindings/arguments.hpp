// The tables that tools/codegen writes for the functions marked @op, and one call's arguments.
#pragma once

#include <Python.h>

#include <forward_list>
#include <span>
#include <string_view>
#include <tenon/tensor.hpp>
#include <vector>

namespace tenon::python {

enum class Kind : uint8_t {
  tensor,
  operand,
  tensors,
  scalar,
  integer,
  bits,  ///< an integer of any size, cut to 64 bits
  real,
  boolean,
  integers,
  reals,
  dtype,
  device,
  layout,
  memory_format,
  generator,
  text,
};

struct Parameter {
  std::string_view name;
  Kind kind;
  bool has_default;
  bool takes_none;
};

class Arguments;

struct Overload {
  std::span<const Parameter> parameters;
  /// How many may be given by position.
  uint8_t positional;
  /// Whether the last of those is a list that may be written without its brackets.
  bool variadic;
  bool takes_sparse;
  /// The names of the results, separated by spaces, if they make a named tuple.
  const char* result_names;
  /// Touches nothing of Python's, so it can run without the GIL.
  void (*call)(Arguments&);
};

enum class Role : uint8_t {
  function,
  method,
  binary_operator,  ///< a method that answers NotImplemented to an operand that it does not know
};

struct Function {
  const char* name;
  Role role;
  const char* signatures;  ///< one on each line
  const char* doc;
  std::span<const Overload> overloads;
};

/// Generated.
std::span<const Function> generated_functions();

/// A call as Python makes it: the values of the keywords follow the positional ones.
struct PythonCall {
  std::span<PyObject* const> positional;
  PyObject* keywords;  ///< a tuple of names, or null

  size_t keyword_count() const { return keywords == nullptr ? 0 : Py_SIZE(keywords); }
  PyObject* keyword_value(size_t i) const { return positional.data()[positional.size() + i]; }
  std::string_view keyword(size_t i) const;
};

/// PyVectorcall_NARGS, which in the limited API is a call.
inline size_t positional_count(size_t count) { return count & ~PY_VECTORCALL_ARGUMENTS_OFFSET; }

class Arguments {
 public:
  static constexpr size_t kMaxParameters = 20;

  // NOLINTNEXTLINE(modernize-use-equals-default): `= default` would let Arguments() zero the
  // arrays.
  Arguments() {}

  /// Whether the call fits. A tensor of one element stands for a number only if `reads_tensors`.
  bool parse(const Overload& overload, const PythonCall& call, bool reads_tensors);
  /// After parse().
  bool is_long_work() const;
  bool has_sparse(const Overload& overload) const;

  /// Whether a value was passed, and not None.
  bool has(size_t i) const { return slots_[i].state == State::value; }
  template <class T>
  T get(size_t i) const;
  template <class T>
  T get(size_t i, const std::type_identity_t<T>& otherwise) const {
    return has(i) ? get<T>(i) : otherwise;
  }
  template <class T>
  std::optional<T> optional(size_t i, const std::optional<T>& otherwise = {}) const {
    if (slots_[i].state == State::absent) {
      return otherwise;
    }
    return has(i) ? std::optional(get<T>(i)) : std::nullopt;
  }
  /// Undefined unless has(i).
  const Tensor& tensor(size_t i) const { return has(i) ? *slots_[i].tensor : undefined_; }
  Operand operand(size_t i) const;
  /// Null unless has(i).
  const Generator* generator(size_t i) const {
    return has(i) ? static_cast<const Generator*>(slots_[i].data) : nullptr;
  }
  /// From the parameters that start at `i`: dtype, device, requires_grad and pin_memory, which
  /// makes the host the default device. `out`, if it is defined, supplies the defaults.
  TensorOptions options(size_t i, const Tensor& out = {}) const;

  void give(Tensor result);
  void give(std::vector<Tensor> results);
  template <class... Tensors>
  void give(std::tuple<Tensors...> results) {
    std::apply([&](auto&... each) { give(std::vector<Tensor>{std::move(each)...}); }, results);
  }
  void give(Scalar result);
  void give(DType result);
  /// Moves the tensor that give() was handed to pinned memory, if parameter `i` is true.
  void pin_if(size_t i);
  /// Copies what give() was handed to the tensor or tensors of parameter `i`, if there are any.
  void deliver(const char* op, size_t i);
  /// What give() was handed, or None: a new reference.
  PyObject* take_result(const Overload& overload);

 private:
  enum class State : uint8_t { absent, none, value };
  enum class Given : uint8_t { nothing, tensor, tensors, number, dtype };

  struct Slot {
    State state;
    DType number_type;
    const Tensor* tensor;
    union {
      int64_t integer;
      double real;
      const void* data;
    };
    union {
      size_t size;
      double imag;
    };
  };

  bool convert(Slot& slot, Kind kind, PyObject* object);
  bool convert_number(Slot& slot, Kind kind, PyObject* object);
  bool convert_list(Slot& slot, Kind kind, std::span<PyObject* const> items);
  bool convert_sequence(Slot& slot, Kind kind, PyObject* sequence);
  std::optional<Scalar> number_of_kind(Kind kind, PyObject* object) const;

  Slot slots_[kMaxParameters];
  /// Short lists of integers need no heap.
  int64_t integers_[2 * kMaxRank];
  size_t integers_used_ = 0;
  std::forward_list<std::vector<int64_t>> integer_lists_;
  std::forward_list<std::vector<double>> real_lists_;
  std::forward_list<std::vector<Tensor>> tensor_lists_;
  Tensor undefined_;

  bool reads_tensors_ = false;
  bool has_tensor_ = false;
  bool has_long_work_ = false;
  /// A guess at a factory's elements: the largest number, or product of a list.
  double largest_ = 0;

  Given given_ = Given::nothing;
  Tensor tensor_result_;
  std::vector<Tensor> tensor_results_;
  Scalar number_result_;
};

template <>
Scalar Arguments::get(size_t i) const;
template <>
IntArrayRef Arguments::get(size_t i) const;
template <>
std::span<const double> Arguments::get(size_t i) const;
template <>
TensorList Arguments::get(size_t i) const;
template <>
std::string_view Arguments::get(size_t i) const;
template <>
Device Arguments::get(size_t i) const;

/// Integers, bools, floats and enums.
template <class T>
T Arguments::get(size_t i) const {
  if constexpr (std::is_same_v<T, double>) {
    return slots_[i].real;
  } else {
    return static_cast<T>(slots_[i].integer);
  }
}

}  // namespace tenon::python
