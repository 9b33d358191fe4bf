// The calls that `tenon bench` times.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <tenon/dtype.hpp>
#include <vector>

#include "cases/op_labels.hpp"

namespace tenon::cli {

/// What a launch costs; what fits a processor's cache; a layer of a real model.
inline constexpr std::array<std::string_view, 3> kSizeNames = {"tiny", "small", "large"};

struct Problem {
  const detail::Op* op = nullptr;
  DType dtype = kFloat32;
  /// A position in kSizeNames.
  size_t size = 0;
  /// What tells it from the op's other problems. Empty for the first.
  std::string variant;
  /// In the language of OpDefinition::samples.
  std::string call;
  /// Of the products, with 2 to a multiply-add. 0 for an op whose cost is its bytes.
  double flops = 0;

  /// "matmul.float32.large", "reduce.int32.tiny.columns"
  std::string name() const;
  /// "[256,256] [256,256]", then the variant.
  std::string shapes() const;
};

/// The same variants at every size. None for an op without kernels.
std::vector<Problem> problems_of(const detail::Op& op, DType dtype, size_t size);

/// The problem that has this name.
std::optional<Problem> find_problem(const std::string& name);

}  // namespace tenon::cli
