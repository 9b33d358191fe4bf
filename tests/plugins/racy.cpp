// The primitives, of which scatter declares that it is not deterministic. So does a first entry for
// neg, and so does the only one for the fused relu. Those two add 1000, which shows when they ran.
#include <algorithm>
#include <cstring>

#include "fixture.hpp"
#include "host_memory.hpp"

namespace {

TenonStatus describe(int32_t, TenonDeviceInfo* info) {
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE;
  std::strcpy(info->name, "Test device with kernels that are not deterministic");
  return TENON_OK;
}

constexpr TenonDeviceTable device{TENON_DEVICE_TABLE_HEADER, .count = fixture::count<1>,
                                  .describe = describe};

const TenonKernel& reference_for(uint32_t op) {
  return *std::ranges::find(tenon::reference::kernels(), op, &TenonKernel::op);
}

TenonStatus run_and_mark(const TenonCall* call) {
  const TenonStatus status = reference_for(call->op).run(call);
  auto* const out = static_cast<float*>(tenon_data(call->outputs[0]));
  std::for_each_n(out, tenon_numel(call->outputs[0]), [](float& x) { x += 1000; });
  return status;
}

std::vector<TenonKernel> list_kernels() {
  std::vector<TenonKernel> kernels(fixture::primitives().begin(), fixture::primitives().end());
  std::ranges::find(kernels, TENON_OP_SCATTER, &TenonKernel::op)->flags |=
      TENON_KERNEL_NONDETERMINISTIC;
  for (const uint32_t op : {TENON_OP_NEG, TENON_OP_RELU}) {
    kernels.push_back({TENON_KERNEL(op, TENON_DTYPE(TENON_FLOAT32), run_and_mark),
                       .flags = TENON_KERNEL_NONDETERMINISTIC});
  }
  kernels.push_back(reference_for(TENON_OP_NEG));
  return kernels;
}

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  static const auto& kernels = *new std::vector<TenonKernel>(list_kernels());
  static const TenonPlugin tables{
      TENON_PLUGIN_HEADER,
      .kernel_count = static_cast<uint32_t>(kernels.size()),
      .name = "racy",
      .device = &device,
      .allocator = tenon::reference::host_memory(host),
      .kernels = kernels.data(),
  };
  *plugin = &tables;
  return TENON_OK;
}
