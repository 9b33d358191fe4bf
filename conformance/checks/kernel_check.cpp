#include "cases/samples.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

/// Launches and waits. Rejects stray writes, and skips the case if the kernel declines.
Status run_once(RawCall& call, const HostOperands& operands, Scene& scene) {
  const Status launched = call.launch(operands, scene);
  const Status finished = call.synchronize();
  if (finished.code != TENON_OK) {
    if (const Status again = call.synchronize(); again.code != TENON_OK) {
      reject("STREAM-3: a second stream_synchronize still returned {}", describe(again));
    }
  }
  const bool declined = launched.code == TENON_DECLINED;
  scene.check_untouched(declined);
  call.check_workspaces();
  if (declined) {
    throw Verdict{Outcome::skipped, "the kernel declined: " + launched.message};
  }
  return launched.code != TENON_OK ? launched : finished;
}

/// The outputs of a call that will fail have only the shapes that the op's rule gives.
std::vector<HostArray> results_without_planted_values(const Op& op, Case c) {
  for (OperandSpec& input : c.inputs) {
    input.planted.reset();
  }
  const std::vector<HostOperand> inputs = make_inputs(op, c);
  return Oracle(op, c, inputs).results();
}

}  // namespace

void check_kernel(const Op& op, const Case& c, HostOperands& operands) {
  static const detail::Plugin& plugin = detail::selected_backend().plugin;
  DeviceState& device = default_device().state();
  const TenonKernel& kernel = plugin.kernels.at(c.entry);

  operands.inputs = make_inputs(op, c, kernel.alignment);
  Oracle oracle(op, c, operands.inputs);
  std::vector<HostArray> results;
  Status wanted;
  try {
    results = oracle.results();
  } catch (const Error& error) {
    wanted.code = status_of(error);
    if (!has_planted_value(c) || wanted.code == TENON_FAILED) {
      inapplicable(error.what());
    }
    results = results_without_planted_values(op, c);
  }
  for (const HostArray& result : results) {
    if (result.size() == 0 || result.shape.empty() || result.shape.size() > kernel.max_rank ||
        !detail::contains(device.info.dtypes, result.dtype)) {
      inapplicable("the host would not pass the kernel such an output");
    }
  }
  operands.outputs = make_outputs(op, c, operands.inputs, results, kernel.alignment);

  const AttrValues attrs(op, c);
  Scene scene(device, operands);
  std::optional<Scene> elsewhere;
  RawCall call(device, kernel, c.dtype, attrs.get());
  if (const Status status = run_once(call, operands, scene); status.code != wanted.code) {
    reject("{}: the call ended with {}, expected {}",
           wanted.code == TENON_OK ? "KERNEL-1" : "KERNEL-7", describe(status), describe(wanted));
  }
  if (wanted.code != TENON_OK) {
    return;
  }
  const std::vector<Expectation> expected =
      expect_results(op, c, operands, oracle, std::move(results));
  const auto compare_output = [&](const Scene& where, size_t i, const HostArray& got) {
    compare(op, operands, expected[i], got,
            [&](const std::byte* element) { return where.is_unwritten(i, element); });
  };
  std::vector<HostArray> first;
  for (size_t i = 0; i < expected.size(); ++i) {
    compare_output(scene, i, first.emplace_back(download(scene.output(i))));
  }

  // Again with the same plan, in other memory, over other poison.
  elsewhere.emplace(device, operands, 1);
  if (const Status status = run_once(call, operands, *elsewhere); status.code != TENON_OK) {
    reject("KERNEL-5: the same call ended with {} the second time", describe(status));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const HostArray second = download(elsewhere->output(i)); second.bytes != first[i].bytes) {
      compare_output(*elsewhere, i, second);
      if ((kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0) {
        reject("KERNEL-5: the same call gave other bits in {} the second time", expected[i].name);
      }
    }
  }
}

}  // namespace tenon::conformance
