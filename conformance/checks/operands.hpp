// A case's operands made concrete, on the host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cases/op_labels.hpp"
#include "checks/placement.hpp"

namespace tenon::conformance {

struct HostOperand {
  std::string name;
  Layout layout = Layout::contiguous;
  Placement placement;
  /// An input's elements.
  HostArray values;
  /// The input whose memory it lies in.
  std::optional<size_t> shares;
  /// What a kernel was given, once that is known.
  std::optional<uint64_t> byte_offset;
  /// As in OperandSpec.
  bool far = false;
};

struct HostOperands {
  /// After the case's own: the gradient that a backward case starts from, or each one's tangent.
  std::vector<HostOperand> inputs;
  std::vector<HostOperand> outputs;
};

/// `alignment` is in bytes. Another `round` draws other values for the same layouts.
std::vector<HostOperand> make_inputs(const Op& op, const Case& c, int64_t alignment = 1,
                                     int round = 0);
HostOperand make_gradient(const Case& c, const HostArray& result, int round = 0);
/// One for each input. Those that have none are absent.
std::vector<HostOperand> make_tangents(const Case& c, const std::vector<HostOperand>& inputs);
/// `results` give the dtypes and shapes. The case is inapplicable if they cannot lie where it asks.
std::vector<HostOperand> make_outputs(const Op& op, const Case& c,
                                      const std::vector<HostOperand>& inputs,
                                      const std::vector<HostArray>& results, int64_t alignment = 1);

/// One line for each operand, and one for the attributes. Without `operands`, the lines say only
/// what the case itself does.
std::string describe(const Op& op, const Case& c, const HostOperands& operands = {});

}  // namespace tenon::conformance
