// What the loader looks for in a driver.
#include <cstdio>
#include <cstdlib>

#include "driver.hpp"

namespace emulator::ze {

void violation(std::string_view rule, Where where) {
  std::fprintf(stderr, "the emulated Level Zero driver: %s, in %s\n", std::string(rule).c_str(),
               where.function_name());
  std::abort();
}

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("TENON_EMULATOR_FAULT");
  return fault != nullptr && fault == name;
}

State& state() {
  static auto& only = *new State;
  return only;
}

static ze_dditable_t all_tables() {
  ze_dditable_t tables{};
  add_devices(tables);
  add_memory(tables);
  add_kernels(tables);
  add_commands(tables);
  return tables;
}

}  // namespace emulator::ze

// The loader wants the other getters too: CMake writes those, and they leave their tables empty.
#define GETTER(table)                                                                              \
  ze_result_t zeGet##table##ProcAddrTable(ze_api_version_t, decltype(ze_dditable_t::table)* out) { \
    *out = emulator::ze::all_tables().table;                                                       \
    return ZE_RESULT_SUCCESS;                                                                      \
  }

GETTER(Global)
GETTER(Driver)
GETTER(Device)
GETTER(Context)
GETTER(CommandList)
GETTER(EventPool)
GETTER(Event)
GETTER(Module)
GETTER(ModuleBuildLog)
GETTER(Kernel)
GETTER(Mem)
