#include "rules/kernel_samples.hpp"

#include <algorithm>
#include <optional>

#include "cases/samples.hpp"
#include "cases/scope.hpp"
#include "checks/oracle.hpp"

namespace tenon::conformance {
namespace {

using detail::contains;

constexpr int64_t kMostElements = 1024;

HostArray filler(DType dtype, const Shape& shape) {
  HostArray values(dtype, shape);
  std::ranges::fill(values.bytes, std::byte{0x4d});
  // It has to fit in 32 bits.
  for (int64_t i = 0; i < values.size() && dtype == kInt64; ++i) {
    values.set(i, int64_t{0x4d4d});
  }
  return values;
}

std::optional<Sample> sample_in(const RawDevice& device, const TenonKernel& kernel,
                                const LabelledOp& labelled, DType dtype, Inputs inputs) {
  const Op& op = labelled.op;
  const Scope scope{.op = labelled, .kernel = {.max_rank = kernel.max_rank}};
  for (const Case& written : parse_samples(op, dtype)) {
    std::optional<Case> c = as_promised(scope, written);
    if (!c || c->largest_operand() > kMostElements) {
      continue;
    }
    c->tier = Tier::kernel;
    c->numerics = device.info.numerics;
    if (inputs == Inputs::scalars && (kernel.flags & TENON_KERNEL_SCALARS) != 0 &&
        op.family == detail::Family::elementwise && c->inputs.size() > 1) {
      c->inputs.back().layout = Layout::number;
    }
    Sample sample{kernel, op, *c, make_inputs(op, *c), {}};
    try {
      for (const HostArray& result : Oracle(op, sample.c, sample.inputs).results()) {
        sample.outputs.push_back(filler(result.dtype, result.shape));
      }
    } catch (const Error&) {
      continue;
    }
    const auto is_promised = [&](const HostArray& values) {
      return values.size() > 0 && !values.shape.empty() && values.shape.size() <= kernel.max_rank &&
             contains(device.info.dtypes, values.dtype);
    };
    if (std::ranges::all_of(sample.outputs, is_promised) &&
        std::ranges::all_of(sample.inputs, [&](const HostOperand& input) {
          return input.layout == Layout::absent || is_promised(input.values);
        })) {
      return sample;
    }
  }
  return std::nullopt;
}

std::optional<Sample> sample_of(const RawDevice& device, const TenonKernel& kernel, Inputs inputs) {
  const auto labelled = std::ranges::find_if(labelled_ops(), [&](const LabelledOp& candidate) {
    return candidate.op.has_kernels() && candidate.op.id == kernel.op;
  });
  const bool indexes = kernel.op == TENON_OP_GATHER || kernel.op == TENON_OP_SCATTER;
  const bool divides = kernel.op == TENON_OP_DIV || kernel.op == TENON_OP_FMOD;
  const bool invalid = inputs == Inputs::invalid;
  if (labelled == labelled_ops().end() || (invalid && !indexes && !divides)) {
    return std::nullopt;
  }
  const TenonDTypes dtypes = kernel.dtypes & labelled->op.dtypes & device.info.dtypes &
                             (invalid && divides ? TENON_DTYPES_INTEGER : TENON_DTYPES_ALL);
  for (const DType dtype :
       {kFloat32, kBFloat16, kFloat16, kFloat64, kInt32, kInt64, kInt16, kInt8, kUInt8, kBool}) {
    if (!contains(dtypes, dtype)) {
      continue;
    }
    std::optional<Sample> sample = sample_in(device, kernel, *labelled, dtype, inputs);
    if (sample && invalid) {
      sample->inputs[1].values.set(0, int64_t{indexes ? -1 : 0});
      sample->failure = indexes ? TENON_BAD_INDEX : TENON_DIVISION_BY_ZERO;
    }
    return sample;
  }
  return std::nullopt;
}

}  // namespace

std::string Sample::name() const { return fmt::format("the {} kernel of {}", c.dtype, op.name); }

std::vector<Sample> samples_of(const RawDevice& device, Inputs inputs, size_t limit) {
  std::vector<Sample> samples;
  for (const TenonKernel& kernel : device.plugin.kernels) {
    if (samples.size() == limit) {
      break;
    }
    if (std::optional<Sample> sample = sample_of(device, kernel, inputs)) {
      samples.push_back(std::move(*sample));
    }
  }
  return samples;
}

}  // namespace tenon::conformance
