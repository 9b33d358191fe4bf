// A call that has been checked and settled, on its way to a kernel.
#pragma once

#include <array>
#include <functional>

#include "dispatch/op.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// Its operands are on `device` and not empty. Inputs have their op's dtypes, and an elementwise
/// op's have the output's shape or are numbers. Outputs exist, have their op's dtypes, and overlap
/// nothing, unless `in_place`.
struct Job {
  const Call& call;
  DeviceState& device;
  DType dtype;
  /// An output is exactly one of the inputs, where the op allows that.
  bool in_place;
  /// A kernel that has already declined these operands.
  const TenonKernel* declined_by = nullptr;
};

/// A job's operands, while some are replaced by stand-ins that this holds.
class Operands {
 public:
  explicit Operands(const Call& call)
      : call_{call.op,
              {inputs_.data(), call.inputs.size()},
              call.attrs,
              {outputs_.data(), call.outputs.size()}} {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      inputs_[i] = call.inputs[i];
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      outputs_[i] = call.outputs[i];
    }
  }
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  const Call& call() const { return call_; }
  const Tensor& in(size_t i) const { return call_.in(i); }
  const Tensor& out(size_t i) const { return call_.out(i); }

  void replace_input(size_t i, Tensor stand_in) {
    inputs_[i] = held_inputs_[i] = std::move(stand_in);
  }
  void replace_output(size_t i, Tensor stand_in) {
    outputs_[i] = &(held_outputs_[i] = std::move(stand_in));
  }
  void replace_attrs(Attrs attrs) { call_.attrs = attrs; }

  /// Copies each output's stand-in to the output of `original`.
  void copy_back(const Call& original) const;

 private:
  std::array<TensorRef, kMaxInputs> inputs_;
  std::array<Tensor*, kMaxOutputs> outputs_;
  std::array<Tensor, kMaxInputs> held_inputs_;
  std::array<Tensor, kMaxOutputs> held_outputs_;
  Call call_;
};

inline const char* blamed_for(const Op& op) {
  return thread_state.blamed != nullptr ? thread_state.blamed : op.name.data();
}

/// Runs the job by the first route that works.
void route(const Job& job);

// The routes. One that returns false has written no output.

/// A kernel that takes the operands as they are.
bool run_native(const Job& job);
/// A kernel that takes them after copies, or in a wider dtype.
bool run_adapted(const Job& job);
bool run_decomposed(const Job& job);
void run_on_host(const Job& job);
/// Counts a call that leaves its device, or throws if the policy forbids that. `op` lives for good.
void admit_fallback(std::string_view op, const DeviceState& device,
                    const std::function<std::string()>& reason);

/// Whether the kernel declared that it takes these operands.
bool takes(const TenonKernel& kernel, const Job& job);
bool takes(const TenonKernel& kernel, const Tensor& operand);
/// Runs a kernel that takes the job's operands, or does once their dimensions are merged. False if
/// it does neither, or declines.
bool try_kernel(const TenonKernel& kernel, const Job& job);
/// Calls `run` with the same job over fewer dimensions. False if the op's cannot be merged.
bool run_merged(const Job& job, const std::function<bool(const Job&)>& run);

// Core's own uses of the copy and fill ops, below all layers.

void copy_into(const Tensor& target, const Tensor& source);
void fill_with(const Tensor& target, Scalar value);
/// A copy without gaps, in the same order of dimensions. An expanded dimension stays expanded.
Tensor converted(const Tensor& source, DType dtype);
/// `source` with the leading dimensions and those of size 1 stretched to `shape`.
Tensor expanded(const Tensor& source, IntArrayRef shape);

}  // namespace tenon::detail
