// x[...] and x[...] = value, by PyTorch's rules.
#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <tenon/tensor.hpp>
#include <variant>

namespace tenon {
namespace indexing {

struct EllipsisType {};

// NOLINTBEGIN(readability-identifier-naming): libtorch's names
/// As an index, a new dimension of size 1. In a Slice, a bound that is left out.
inline constexpr std::nullopt_t None = std::nullopt;
/// All of as many dimensions as the other indices leave.
inline constexpr EllipsisType Ellipsis;
// NOLINTEND(readability-identifier-naming)

/// start:stop:step. The step must be positive.
class Slice {
 public:
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None,
        std::optional<int64_t> step = None)
      : start_(start), stop_(stop), step_(step.value_or(1)) {}

  std::optional<int64_t> start() const { return start_; }
  std::optional<int64_t> stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  std::optional<int64_t> start_;
  std::optional<int64_t> stop_;
  int64_t step_;
};

/// One entry between the brackets. A tensor holds integers, or is a mask of bool or uint8.
class TensorIndex {
 public:
  template <std::integral T>
  TensorIndex(T integer) : value_(static_cast<int64_t>(integer)) {}
  template <std::same_as<bool> T>
    requires std::integral<T>
  TensorIndex(T truth) : value_(truth) {}
  TensorIndex(std::nullopt_t none) : value_(none) {}
  TensorIndex(EllipsisType ellipsis) : value_(ellipsis) {}
  TensorIndex(Slice slice) : value_(slice) {}
  TensorIndex(Tensor tensor) : value_(std::move(tensor)) {}

  /// Internal. Null unless it holds a T.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }

 private:
  std::variant<int64_t, bool, std::nullopt_t, EllipsisType, Slice, Tensor> value_;
};

}  // namespace indexing

/// self[indices]: a view, unless there is a bool, a mask or a tensor with dimensions among them.
/// Negative integers count from the end, and one that is out of range is an IndexError. A mask, or
/// a tensor of no dimensions, waits for the current stream.
Tensor index(const Tensor& self, std::span<const indexing::TensorIndex> indices);

/// self[indices] = value, which is broadcast. Of equal indices the last wins.
const Tensor& index_put_(const Tensor& self, std::span<const indexing::TensorIndex> indices,
                         const Operand& value);

}  // namespace tenon
