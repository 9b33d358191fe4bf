#include "mapping/fallback.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/native/CPUFallback.h>

#include <tenon/profiler.hpp>

#include "device/devices.hpp"
#include "device/generators.hpp"
#include "dispatch/job.hpp"
#include "errors.hpp"
#include "mapping/stack_arguments.hpp"
#include "ops/generator.hpp"

namespace tenon::bridge {
namespace {

/// A generator of the CPU that follows from the device's, which moves on.
at::Generator drawn_from(const at::Generator& generator) {
  const DrawingFrom drawing(&numbers_of(generator));
  const RandomPosition position = take_counters(1);
  // The CPU's engine uses 32 bits of a seed.
  const uint64_t mixed =
      (position.seed ^ position.offset * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  return at::detail::createCPUGenerator(mixed >> 32);
}

bool may_be_elsewhere(const at::Tensor& tensor, const c10::Argument& parameter) {
  return !tensor.defined() ||
         (tensor.is_cpu() && (tensor.dim() == 0 || parameter.name().ends_with("lengths")));
}

/// An op that a library has defined can be removed again, and its name with it.
std::string_view kept_name(const std::string& name) {
  static auto* const mutex = new std::mutex;
  static auto* const names = new std::set<std::string>;
  const std::scoped_lock lock(*mutex);
  return *names->insert(name).first;
}

}  // namespace

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack, std::string_view reason) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const Device device = device_among(torch::jit::last(*stack, parameters.size()));
  const std::string_view name = kept_name(op.schema().name());
  if (recorder() != nullptr) {
    spoil_recording(fmt::format("{} runs on PyTorch's CPU: {}", name, reason));
  }
  for (size_t i = 0; i < parameters.size() && name.starts_with("aten::"); ++i) {
    const c10::IValue& value = torch::jit::peek(*stack, i, parameters.size());
    if (value.isTensor() && !may_be_elsewhere(value.toTensor(), parameters[i])) {
      expect_on(device, value.toTensor(), name);
    }
  }
  guarded(name, [&] { admit_fallback(name, device.state(), [&] { return std::string(reason); }); });
  for (size_t i = 0; i < parameters.size(); ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, parameters.size());
    if (value.isGenerator() || (value.isNone() && parameters[i].name() == "generator")) {
      value = drawn_from(value.isNone() ? generator_of(device) : value.toGenerator());
    }
  }
  const profiler::RecordFunction range(fmt::format("{} on the host", name));
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
  // That puts the results where the first operand is, which may be a number on the CPU.
  const std::vector<c10::Argument>& results = op.schema().returns();
  for (size_t i = 0; i < results.size(); ++i) {
    c10::IValue& value = torch::jit::peek(*stack, i, results.size());
    if (value.isTensor() && value.toTensor().defined() && results[i].alias_info() == nullptr) {
      value = value.toTensor().to(torch_device(device));
    }
  }
}

}  // namespace tenon::bridge
