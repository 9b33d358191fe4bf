// One run of a function, as a blueprint whose terms are all literals.
#pragma once

#include "program/blueprint.hpp"

namespace tenon::detail {

struct Trace {
  Blueprint blueprint;
  StoredTensors tensors;
  /// Equal for two traces that differ only in their terms: a line for each call, and one more.
  std::vector<std::string> structure;
  /// In the order of for_each_term.
  std::vector<Scalar> numbers;
  /// Which of the sizes among them are 1. Core treats such a dimension in a way of its own.
  std::vector<bool> ones;
};

/// The inputs are contiguous, and share memory with nothing. Throws ExportError for what a program
/// cannot do. The tensors are where the function had them.
Trace trace_of(const ExportedFunction& function, TensorList inputs, const ExportOptions& options);

/// Whether two contiguous tensors have one dtype, shape and content.
bool have_same_bytes(const Tensor& a, const Tensor& b);

}  // namespace tenon::detail
