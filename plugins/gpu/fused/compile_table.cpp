// The extension "tenon.compile". The kernels of a batch share one source and one module.
#include "fused/compile_table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <tenon/sdk/status.hpp>

#include "base/call.hpp"
#include "fused/expressions.hpp"
#include "fused/generator.hpp"
#include "fused/mapping.hpp"
#include "fused/module.hpp"

namespace tenon::gpu {
namespace {

/// Enough for the blocks that finish late to be few.
constexpr int64_t kThreadsPerMultiprocessor = 16 << 10;

struct FusedHandle {
  GeneratedKernel kernel;
  std::shared_ptr<const Module> module;
  Module::Function general;
  Module::Function packed;
};

void compile_fused(TenonDevice* device, uint32_t count, const TenonFusedKernel* const* kernels,
                   void** handles) {
  GeneratedSource source = generate_source({kernels, count});
  sdk::host->log(TENON_LOG_DEBUG, source.text.c_str());
  const DeviceScope scope(*device);
  const auto module = std::make_shared<const Module>(*device, source.text);
  std::vector<std::unique_ptr<FusedHandle>> made;
  for (GeneratedKernel& kernel : source.kernels) {
    const Module::Function general = module->function(kernel.general.name);
    const Module::Function packed = kernel.packed ? module->function(kernel.packed->name) : nullptr;
    made.push_back(
        std::make_unique<FusedHandle>(FusedHandle{std::move(kernel), module, general, packed}));
  }
  for (uint32_t i = 0; i < count; ++i) {
    handles[i] = made[i].release();
  }
}

void run_fused(const TenonCall* call) {
  const auto& handle = *static_cast<const FusedHandle*>(call->plan);
  const GeneratedKernel& kernel = handle.kernel;
  const uint32_t count = call->input_count + call->output_count;
  std::array<void*, kMostFusedOperands> addresses{};
  bool packs = handle.packed != nullptr;
  for (uint32_t i = 0; i < count; ++i) {
    addresses.at(i) =
        tenon_data(i < call->input_count ? call->inputs[i] : call->outputs[i - call->input_count]);
    packs &= is_aligned(addresses[i], kernel.alignments[i]);
  }
  const int64_t blocks =
      std::min((packs ? *kernel.packed : kernel.general).most_blocks,
               call->device->multiprocessors * kThreadsPerMultiprocessor / kernel.threads);
  const DeviceScope scope(*call->device);
  Module::launch(packs ? handle.packed : handle.general, static_cast<unsigned>(blocks),
                 kernel.threads, kernel.shared_bytes, call->stream->native,
                 {addresses.data(), count});
}

void fused_limits(TenonDevice* device, TenonCompileLimits* limits) {
  limits->max_operands = kMostFusedOperands;
  limits->max_recalled_bytes = kMostRecalledBytes;
  // Each of 32 units has 64 lanes, which makes the 2,048 threads that a multiprocessor holds.
  limits->parallelism = std::bit_floor(32 * static_cast<uint64_t>(device->multiprocessors));
}

}  // namespace

const TenonCompileTable kCompileTable = {
    TENON_COMPILE_TABLE_HEADER,
    .supports = has_expression,
    .compile = sdk::guarded<compile_fused>,
    .run = sdk::guarded<run_fused>,
    .release = [](TenonDevice*, void* handle) { delete static_cast<FusedHandle*>(handle); },
    .limits = fused_limits,
};

}  // namespace tenon::gpu
