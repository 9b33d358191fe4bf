#include "base/isa.hpp"

#include <cpuid.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

#include <cstdlib>
#include <string_view>

#include "base/call.hpp"

namespace tenon_cpu {
namespace {

struct Level {
  std::string_view name;
  int64_t highway_target;
  dnnl_cpu_isa_t onednn_limit;
};

// In the order of Isa.
constexpr Level levels[] = {{"baseline", HWY_SSE2, dnnl_cpu_isa_sse41},
                            {"avx2", HWY_AVX2, dnnl_cpu_isa_avx2},
                            {"avx512", HWY_AVX3, dnnl_cpu_isa_avx512_core_fp16}};

const Level& level_of(Isa value) { return levels[static_cast<int>(value)]; }

Isa best_supported() {
  const int64_t targets = hwy::SupportedTargets();
  return targets & HWY_AVX3 ? Isa::avx512 : targets & HWY_AVX2 ? Isa::avx2 : Isa::baseline;
}

Isa parse(const std::string& name) {
  for (const Isa value : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (level_of(value).name == name) {
      return value;
    }
  }
  const std::string message =
      "TENON_CPU_ISA=" + name + ": not an instruction set. Use baseline, avx2 or avx512.";
  fail(TENON_FAILED, message.c_str());
}

// Both libraries keep their limit for the whole process.
void limit_libraries(const Level& level) {
  hwy::DisableTargets(level.highway_target - 1);  // better targets have lower bits
  if (dnnl_set_max_cpu_isa(level.onednn_limit) != dnnl_success) {
    host->log(TENON_LOG_WARNING, "TENON_CPU_ISA cannot limit oneDNN, which is already in use");
  }
}

}  // namespace

void choose_isa() {
  isa = best_supported();
  const char* name = std::getenv("TENON_CPU_ISA");
  if (name == nullptr || *name == '\0') {
    return;
  }
  const Isa wanted = parse(name);
  if (wanted > isa) {
    const std::string message = "TENON_CPU_ISA=" + std::string(name) +
                                ": this processor lacks it; using " +
                                std::string(level_of(isa).name);
    host->log(TENON_LOG_WARNING, message.c_str());
  } else {
    isa = wanted;
  }
  limit_libraries(level_of(isa));
}

std::string processor_description() {
  unsigned words[13] = {};
  for (unsigned leaf = 0; leaf < 3; ++leaf) {
    unsigned* part = words + 4 * leaf;
    __get_cpuid(0x80000002 + leaf, part, part + 1, part + 2, part + 3);
  }
  std::string brand = reinterpret_cast<const char*>(words);
  brand.erase(0, brand.find_first_not_of(' '));
  brand.erase(brand.find_last_not_of(' ') + 1);
  return (brand.empty() ? "x86-64" : brand) + " (" + std::string(level_of(isa).name) + ")";
}

}  // namespace tenon_cpu
