#include "bench/workload.hpp"

#include <cstring>
#include <tenon/tenon.hpp>

#include "checks/device_access.hpp"
#include "checks/matrices.hpp"
#include "checks/values.hpp"
#include "dispatch/dispatch.hpp"
#include "numerics/residuals.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

/// Drawing takes longer than most kernels, so the values repeat. The period is a prime, which no
/// row or tile shares.
HostArray repeating_values(OperandSpec spec, size_t position) {
  constexpr int64_t kPeriod = 65521;
  if (is_of_matrices(spec.domain)) {
    return draw_values(spec, position, Random(0, "values", position));
  }
  HostArray values(spec.dtype, spec.shape);
  spec.shape = {std::min(values.size(), kPeriod)};
  const Bytes period = draw_values(spec, position, Random(0, "values", position)).bytes;
  for (size_t done = 0; done < values.bytes.size(); done += period.size()) {
    std::memcpy(values.bytes.data() + done, period.data(),
                std::min(period.size(), values.bytes.size() - done));
  }
  return values;
}

/// Indices that were drawn would lie outside their windows, and so cost the kernel nothing.
HostArray indices_of_max_pool(const Case& backward, detail::Attrs attrs) {
  const Tensor x =
      upload(host_device().state(), repeating_values({.shape = backward.outputs[0].shape}, 1));
  return download(detail::call_for_all(*detail::find_op(TENON_OP_MAX_POOL), {x}, attrs)[1]);
}

/// As a share of the largest result. It is there to tell a kernel that does other work, and is far
/// looser than the bounds of conformance.
double tolerance(DType dtype, uint32_t numerics) {
  if (detail::is_half(dtype) || (numerics & TENON_NUMERICS_REDUCED_PRECISION) != 0) {
    return 0x1p-5;
  }
  return dtype == kFloat32 || (numerics & TENON_NUMERICS_APPROXIMATE_FUNCTIONS) != 0 ? 0x1p-11
                                                                                     : 0x1p-32;
}

/// Their signs are free, so they cannot be compared element by element.
void check_factors(detail::JudgedCall call, detail::Attrs attrs, TensorList inputs, TensorList got,
                   TensorList wanted) {
  std::vector<HostArray> given(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    call.inputs.push_back(&(given[i] = download(inputs[i])));
  }
  std::vector<HostArray> factors;
  std::vector<detail::Expectation> expected;
  for (size_t i = 0; i < got.size(); ++i) {
    factors.push_back(download(got[i]));
    expected.push_back({.values = download(wanted[i])});
  }
  if (const std::string flaw = flaw_in_factors(call, attrs, expected, factors); !flaw.empty()) {
    detail::fail("{}", flaw);
  }
}

}  // namespace

Workload::Workload(const Problem& problem, Device device)
    : problem_(problem),
      device_(device),
      case_(parse_sample(*problem.op, problem.dtype, problem.call)),
      attrs_(*problem.op, case_),
      inputs_(case_.inputs.size()),
      outputs_(case_.outputs.size()) {
  const bool transposed = problem.variant == "transposed";
  for (size_t i = 0; i < inputs_.size(); ++i) {
    OperandSpec spec = case_.inputs[i];
    if (transposed) {
      std::swap(spec.shape[0], spec.shape[1]);
    }
    if (spec.layout != conformance::Layout::absent) {
      const bool chosen = problem.op->id == TENON_OP_MAX_POOL_BACKWARD && spec.dtype == kInt64;
      const Tensor input = upload(device.state(), chosen ? indices_of_max_pool(case_, attrs_.get())
                                                         : repeating_values(spec, i));
      inputs_[i] = transposed ? input.transpose(0, 1) : input;
    }
    input_references_.emplace_back(inputs_[i]);
  }
  if (problem.op->needs_output) {
    outputs_[0] = detail::allocate(device.state(), case_.outputs[0].dtype, case_.outputs[0].shape);
  }
  for (Tensor& output : outputs_) {
    output_references_.push_back(&output);
  }
}

bool Workload::copies_bytes() const {
  return problem_.op->id == TENON_OP_COPY && inputs_[0].is_contiguous() &&
         device_.state().kernels(TENON_OP_COPY, problem_.dtype).empty();
}

void Workload::call() {
  detail::execute({*problem_.op,
                   {input_references_.data(), input_references_.size()},
                   attrs_.get(),
                   {output_references_.data(), output_references_.size()}});
}

int64_t Workload::bytes() const {
  int64_t total = 0;
  for (const std::vector<Tensor>* operands : {&inputs_, &outputs_}) {
    for (const Tensor& operand : *operands) {
      total += operand.defined() ? operand.numel() * operand.element_size() : 0;
    }
  }
  return total;
}

bool Workload::check() const {
  const uint32_t numerics = device_.state().info.numerics;
  if (device_ == host_device() ||
      (problem_.op->id == TENON_OP_RANDOM_BITS && (numerics & TENON_NUMERICS_OWN_GENERATOR) != 0)) {
    return false;
  }
  Workload yardstick(problem_, host_device());
  yardstick.call();
  if (is_factorisation(*problem_.op)) {
    check_factors({.op = *problem_.op, .dtype = problem_.dtype, .numerics = numerics}, attrs_.get(),
                  inputs_, outputs_, yardstick.outputs_);
    return true;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::string_view name = problem_.op->outputs[i].name;
    const Tensor got = outputs_[i].to(host_device());
    const Tensor& wanted = yardstick.outputs_[i];
    if (!got.is_floating_point()) {
      if (const auto wrong = ne(got, wanted).sum().item<int64_t>(); wrong != 0) {
        detail::fail("{} differs from cpu's in {} of {} elements", name, wrong, got.numel());
      }
      continue;
    }
    const DType wide = detail::widened(got.dtype());
    const auto error = (got.to(wide) - wanted.to(wide)).abs().max().item<double>();
    const auto largest = wanted.abs().max().item<double>();
    if (!(error <= tolerance(problem_.dtype, numerics) * largest)) {
      detail::fail("{} differs from cpu's by up to {:.3g}, in values up to {:.3g}", name, error,
                   largest);
    }
  }
  return true;
}

}  // namespace tenon::cli
