// Fused kernels become C (nest, writer, expressions, prelude/), which the machine's compiler builds
// (toolchain) unless an earlier process has (cache). There is no shared state, and so no lock for a
// thread to wait on or a fork to copy.
#include "compile/extension.hpp"

#include <omp.h>

#include <algorithm>
#include <deque>
#include <memory>

#include "base/call.hpp"
#include "base/isa.hpp"
#include "base/threads.hpp"
#include "compile/cache.hpp"
#include "compile/expressions.hpp"
#include "compile/library.hpp"
#include "compile/source.hpp"
#include "compile/toolchain.hpp"

namespace tenon_cpu {
namespace {

constexpr uint32_t max_fused_operands = 64;
// A larger graph is cut into several files, which are compiled side by side.
constexpr size_t kernels_per_file = 8;

struct Handle {
  std::shared_ptr<const Library> library;
  KernelFunction function;
  int64_t items;
  int64_t work;
  int64_t scratch_bytes;
};

std::vector<std::shared_ptr<const Library>> build(const std::vector<std::string>& sources) {
  const Compiler compiler = find_compiler();
  const Cache cache;
  const auto key = [&](size_t i) { return compiler.identity + "\n" + sources[i]; };
  std::vector<std::shared_ptr<const Library>> libraries(sources.size());
  std::deque<std::pair<size_t, std::unique_ptr<Build>>> running;
  const auto finish_oldest = [&] {
    const size_t i = running.front().first;
    const std::string binary = running.front().second->finish();
    running.pop_front();
    libraries[i] = std::make_shared<Library>(binary);
    libraries[i]->symbol(function_name(0));  // only what works is kept
    cache.keep(key(i), binary);
  };
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const auto binary = cache.find(key(i))) {
      libraries[i] = std::make_shared<Library>(*binary);
      continue;
    }
    running.emplace_back(i, std::make_unique<Build>(compiler, sources[i]));
    if (std::ssize(running) >= host->thread_count()) {
      finish_oldest();
    }
  }
  while (!running.empty()) {
    finish_oldest();
  }
  return libraries;
}

TenonStatus compile(TenonDevice*, uint32_t count, const TenonFusedKernel* const* kernels,
                    void** handles) try {
  const int lanes = isa == Isa::avx512 ? 16 : isa == Isa::avx2 ? 8 : 4;
  std::vector<Nest> nests;
  std::vector<void**> slots;
  for (uint32_t i = 0; i < count; ++i) {
    if (kernels[i]->input_count + kernels[i]->output_count <= max_fused_operands &&
        can_compile(*kernels[i])) {
      nests.emplace_back(*kernels[i], lanes);
      slots.push_back(&handles[i]);
    }
  }
  std::vector<std::string> sources;
  for (size_t first = 0; first < nests.size(); first += kernels_per_file) {
    sources.push_back(source_of({&nests[first], std::min(kernels_per_file, nests.size() - first)}));
  }
  const auto libraries = build(sources);
  std::vector<std::unique_ptr<Handle>> made;
  for (size_t i = 0; i < nests.size(); ++i) {
    const auto& library = libraries[i / kernels_per_file];
    void* function = library->symbol(function_name(i % kernels_per_file));
    made.push_back(std::make_unique<Handle>(library, reinterpret_cast<KernelFunction>(function),
                                            nests[i].items, nests[i].work, nests[i].scratch_bytes));
  }
  for (size_t i = 0; i < made.size(); ++i) {
    *slots[i] = made[i].release();
  }
  return TENON_OK;
} catch (...) {
  return status_of_exception();
}

void run(const TenonCall& call) {
  const Handle& handle = *static_cast<const Handle*>(call.plan);
  void* operands[max_fused_operands];
  for (uint32_t i = 0; i < call.input_count; ++i) {
    operands[i] = tenon_data(call.inputs[i]);
  }
  for (uint32_t i = 0; i < call.output_count; ++i) {
    operands[call.input_count + i] = tenon_data(call.outputs[i]);
  }
  const int threads = threads_for(handle.items, handle.work);
  const Scratch scratch(call, threads, handle.scratch_bytes);
  parallel_for(threads, handle.items, [&](int thread, int64_t begin, int64_t end) {
    handle.function(operands, begin, end, scratch.of(thread), routines());
  });
}

void fused_limits(TenonDevice*, TenonCompileLimits* limits) {
  // Once, so that the answer does not follow the affinity of the thread that asks.
  static const int processors = omp_get_num_procs();
  limits->max_operands = max_fused_operands;
  limits->max_recalled_bytes = 256 << 10;  // a part of the second level of cache
  limits->parallelism = processors;
}

}  // namespace

const TenonExtension* compile_extension() {
  routines();
  static const TenonCompileTable table = {
      TENON_COMPILE_TABLE_HEADER,
      .supports = [](uint32_t op, uint32_t dtype) -> int32_t { return can_apply(op, dtype); },
      .compile = compile,
      .run = guarded<run>,
      .release = [](TenonDevice*, void* handle) { delete static_cast<Handle*>(handle); },
      .limits = fused_limits};
  return &table.header;
}

}  // namespace tenon_cpu
