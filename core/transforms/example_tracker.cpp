#include "transforms/example_tracker.hpp"

namespace tenon::detail {
namespace {

[[noreturn]] void refuse_mixing(std::string_view op, std::string_view how) {
  fail(
      "per-sample gradients: {} mixes the examples, so none has a gradient of its own: {}. Each "
      "layer needs them in dimension 0.",
      op, how);
}

/// In place of a dimension of the result.
constexpr int64_t kCombined = -1;
constexpr int64_t kUnknown = -2;

/// Where the examples that dimension `dim` of an input has go in the call's result.
int64_t dim_in_result(const Call& call, size_t input, int64_t dim) {
  const Op& op = call.op;
  const int64_t rank = call.in(input).dim();
  if (op.family == Family::elementwise) {
    return dim + call.out().dim() - rank;
  }
  if (op.id == TENON_OP_MATMUL || (op.id == TENON_OP_MATMUL_BIAS && input < 2)) {
    return dim == rank - 1 - static_cast<int64_t>(input) ? kCombined : dim;
  }
  if (op.family == Family::along_dim && dim == call.integer(0)) {
    if (op.id == TENON_OP_GATHER || op.id == TENON_OP_SCATTER) {
      return kUnknown;
    }
    if (op.id != TENON_OP_REDUCE && op.id != TENON_OP_ARGMAX) {
      refuse_mixing(op.name, "it runs along them");
    }
    return kCombined;
  }
  const bool of_lines = op.id == TENON_OP_LAYER_NORM || op.id == TENON_OP_RMS_NORM;
  if ((of_lines && dim == rank - 1) || (op.id == TENON_OP_ATTENTION && input < 3 && dim == 2)) {
    refuse_mixing(op.name, "it runs along them");
  }
  const bool keeps_batch =
      input == 0 && dim == 0 && call.out().dim() > 0 && call.out().size(0) == call.in(0).size(0);
  return op.family == Family::along_dim || (of_lines && input == 0) || keeps_batch ? dim : kUnknown;
}

}  // namespace

const ExampleTracker::Mark* ExampleTracker::mark_of(const Tensor& tensor) const {
  if (!tensor.defined() || !tensor.requires_grad()) {
    return nullptr;
  }
  const auto found = marks_.find(impl(tensor).storage.get());
  return found != marks_.end() ? &found->second : nullptr;
}

std::optional<ExampleTracker::Place> ExampleTracker::place_in(const Tensor& tensor) const {
  const Mark* known = mark_of(tensor);
  for (int64_t d = 0; known != nullptr && known->stride != 0 && d < tensor.dim(); ++d) {
    const int64_t step = tensor.strides()[d];
    if (step > 0 && known->stride % step == 0 && step * (tensor.sizes()[d] - 1) >= known->stride) {
      return Place{d, known->stride / step};
    }
  }
  return std::nullopt;
}

void ExampleTracker::mark(const Tensor& tensor, int64_t stride, std::string_view combined_by) {
  if (marks_.size() >= next_pruning_) {
    std::erase_if(marks_, [](const auto& entry) { return entry.second.storage->references == 1; });
    next_pruning_ = 2 * marks_.size() + 16;
  }
  marks_[impl(tensor).storage.get()] = {impl(tensor).storage, stride, combined_by};
}

void ExampleTracker::note_layer(std::string_view name, TensorList inputs, const Tensor& result) {
  for (const Tensor& input : inputs) {
    if (const std::optional<Place> place = place_in(input); place && place->dim != 0) {
      refuse_mixing(name, fmt::format("its input has them in dimension {}", place->dim));
    }
    if (const Mark* known = mark_of(input); known != nullptr && !known->combined_by.empty()) {
      refuse_mixing(known->combined_by,
                    fmt::format("what it makes of them all goes into {}", name));
    }
  }
  if (result.size(0) > 1 && result.stride(0) > 0) {
    mark(result, result.stride(0));
  }
}

void ExampleTracker::note(const Call& call) {
  const Op& op = call.op;
  // A composite's own calls come here in turn, and a view has its input's storage.
  if (op.kind == OpKind::composite || (op.kind == OpKind::core && op.family == Family::other)) {
    return;
  }
  std::optional<Place> found;
  std::string_view combined_by;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (const Mark* known = mark_of(call.in(i)); known != nullptr && !known->combined_by.empty()) {
      combined_by = known->combined_by;
    }
    const std::optional<Place> place = place_in(call.in(i));
    const int64_t dim = place ? dim_in_result(call, i, place->dim) : kUnknown;
    if (dim == kCombined) {
      combined_by = op.name;
    } else if (place && dim != kUnknown) {
      if (found && found->dim != dim) {
        refuse_mixing(op.name, fmt::format("its operands have them in dimensions {} and {}",
                                           found->dim, dim));
      }
      found = {dim, place->indices};
    }
  }
  if (found && !combined_by.empty()) {
    refuse_mixing(combined_by, fmt::format("what it makes of them all meets each in {}", op.name));
  }
  if (found || !combined_by.empty()) {
    const int64_t stride = found ? call.out().stride(found->dim) * found->indices : 0;
    mark(call.out(), std::max<int64_t>(stride, 0), combined_by);
  }
}

}  // namespace tenon::detail
