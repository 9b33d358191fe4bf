// What a case should give, according to the `reference` plugin.
#pragma once

#include <tenon/plugin.h>

#include <tenon/error.hpp>
#include <tenon/tensor.hpp>

#include "checks/operands.hpp"
#include "dispatch/call.hpp"
#include "numerics/expectation.hpp"

namespace tenon::conformance {

/// Throws SetupError if the plugin is missing.
detail::DeviceState& oracle_device();

/// Calls the op through core. Outputs that are undefined are made.
std::vector<Tensor> invoke(const Op& op, detail::Attrs attrs, std::span<const Tensor> inputs,
                           std::vector<Tensor> outputs);

/// Has every floating-point tensor require grad.
void require_grads(std::span<const Tensor> inputs);

/// One for each input; undefined for those that get none.
std::vector<Tensor> gradients(const Tensor& result, std::span<const Tensor> inputs,
                              const Tensor& start);

/// Calls the op, and gives the tangent of its first result.
Tensor tangent_of(const Op& op, detail::Attrs attrs, std::span<const Tensor> inputs,
                  std::vector<Tensor> outputs, std::span<const Tensor> tangents);

/// The status that a kernel would have returned for core to throw this.
TenonStatus status_of(const Error& error);

class Oracle {
 public:
  Oracle(const Op& op, const Case& c, const std::vector<HostOperand>& inputs)
      : op_(op), case_(c), inputs_(inputs) {}

  /// In the case's own dtypes and mode. Throws Error if the call is refused.
  std::vector<HostArray> results();
  /// After results(): whether the first is a view of an input.
  bool gives_view() const { return gives_view_; }

  /// With every float as float64.
  std::vector<HostArray> wide_results() const;
  /// The same, from the magnitudes of the inputs and attributes.
  std::vector<HostArray> magnitudes() const;
  /// In float64, by input. The case is inapplicable if there are none.
  std::vector<std::optional<HostArray>> wide_gradients(const HostArray& start) const;
  /// Rejects gradients that central differences contradict.
  void check_by_differences(const HostArray& start,
                            const std::vector<std::optional<HostArray>>& found) const;
  /// In float64, from one operand for each input. Rejects a tangent that the gradients
  /// contradict, or in float32 cases differences.
  HostArray wide_tangent(std::span<const HostOperand> tangents) const;

 private:
  using Form = detail::Form;

  void check_against_gradients(std::span<const HostOperand> tangents, const HostArray& tangent,
                               const HostArray& start,
                               const std::vector<std::optional<HostArray>>& found) const;
  std::vector<Tensor> tensors(Form form) const;
  std::vector<Tensor> outputs(Form form) const;
  std::vector<Tensor> run(Form form, std::span<const Tensor> inputs) const;

  const Op& op_;
  const Case& case_;
  const std::vector<HostOperand>& inputs_;
  bool gives_view_ = false;
};

}  // namespace tenon::conformance
