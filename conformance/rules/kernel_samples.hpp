// One small call for each kernel entry, from the samples of its op.
#pragma once

#include "checks/operands.hpp"
#include "rules/raw_device.hpp"

namespace tenon::conformance {

/// A call that an entry takes.
struct Sample {
  const TenonKernel& kernel;
  const Op& op;
  Case c;
  std::vector<HostOperand> inputs;
  /// Full of a value that no result is likely to have.
  std::vector<HostArray> outputs;
  /// What invalid inputs should give.
  TenonStatus failure = TENON_OK;

  /// "the float32 kernel of add"
  std::string name() const;
};

enum class Inputs : uint8_t {
  tensors,
  scalars,  ///< the last is a TENON_TENSOR_SCALAR, where the entry takes one
  invalid,  ///< with a bad index or an integer divisor of zero; other entries are left out
};

/// One for each entry, up to `limit`.
std::vector<Sample> samples_of(const RawDevice& device, Inputs inputs = Inputs::tensors,
                               size_t limit = SIZE_MAX);

}  // namespace tenon::conformance
