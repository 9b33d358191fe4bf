// A row of the table: ATen ops, and the function of Tenon's tensors that computes them. This header
// includes nothing of PyTorch's, so that the table and the formulas compile quickly.
#pragma once

#include <bitset>
#include <functional>
#include <string>

#include "ops/define.hpp"

namespace tenon::bridge {

/// Thrown by a row for a call that it cannot take, before it writes. The call falls back.
struct Declined {
  std::string reason;
};

/// ATen's number for the reduction of a loss.
struct Reduction {
  operator std::string_view() const { return name; }
  std::string_view name;
};

/// The results of one ATen call.
struct Returned : std::array<Tensor, 5> {
  Returned() = default;
  Returned(Tensor one) : array{std::move(one)} {}
  Returned(Results several) { std::ranges::move(several, begin()); }
  Returned(std::vector<Tensor> several) { std::ranges::move(several, begin()); }
  template <class... Each>
  Returned(std::tuple<Each...> several) : Returned(Results(std::move(several))) {}
};

/// The gradients that a backward op is asked for.
using Wanted = std::bitset<4>;

/// The arguments of one ATen call. Each read takes the next.
class Arguments {
 public:
  virtual void read(Tensor& value) = 0;
  virtual void read_operand(Tensor& value) = 0;
  virtual void read(std::vector<Tensor>& value) = 0;
  virtual void read(Dims& value) = 0;
  virtual void read(Scalar& value) = 0;
  virtual void read(DType& value) = 0;
  /// For None, that of the `out` tensor, in which ATen's reductions then compute.
  virtual void read(std::optional<DType>& value) = 0;
  virtual void read(std::string_view& value) = 0;
  virtual void read(Reduction& value) = 0;
  virtual void read(Wanted& value) = 0;
  /// These take none: the `out` tensor's dtype and device, and the tensor of an op in place.
  virtual void read(TensorOptions& value) = 0;
  virtual void read(Out& value) = 0;
  /// Takes the next only if it is None. So is one that the op does not have.
  virtual bool skip_none() = 0;

  template <class T>
    requires std::is_arithmetic_v<T>
  void read(T& value) {
    Scalar number;
    read(number);
    value = number.to<T>();
  }

  template <class T>
  void read(std::optional<T>& value) {
    if (!skip_none()) {
      read(value.emplace());
    }
  }

 protected:
  ~Arguments() = default;
};

/// What keeps an argument for a parameter of type T.
template <class T>
using Held = std::conditional_t<
    std::is_same_v<T, Operand>, Tensor,
    std::conditional_t<std::is_same_v<T, IntArrayRef>, Dims,
                       std::conditional_t<std::is_same_v<T, TensorList>, std::vector<Tensor>, T>>>;

template <class T>
Held<T> next_argument(Arguments& arguments) {
  Held<T> value{};
  if constexpr (std::is_same_v<T, Operand>) {
    arguments.read_operand(value);
  } else {
    arguments.read(value);
  }
  return value;
}

struct Row {
  /// `names` are overloads such as "add.Tensor add.Scalar". Their forms in place and with `out=`
  /// come along. The function takes their first arguments. It returns their results, or nothing
  /// if it has written them.
  template <class Result, class... Parameters>
  Row(std::string_view overloads, Result (*function)(Parameters...))
      : names(overloads), run([function](Arguments& arguments) -> Returned {
          // Braces read the arguments from left to right.
          const std::tuple<Held<std::remove_cvref_t<Parameters>>...> held{
              next_argument<std::remove_cvref_t<Parameters>>(arguments)...};
          if constexpr (std::is_void_v<Result>) {
            std::apply(function, held);
            return {};
          } else {
            return std::apply(function, held);
          }
        }) {}

  std::string_view names;
  std::function<Returned(Arguments&)> run;
};

std::vector<Row> table();

}  // namespace tenon::bridge
