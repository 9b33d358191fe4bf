// The CUDA plugin's devices, memory and collectives, without its kernels. The build has its calls
// of dlopen and dlsym come here.
#include <nccl.h>

#include <map>
#include <string_view>

#include "host/tables.hpp"
#include "libraries/nccl.hpp"

extern "C" void* stand_in_dlopen(const char* file, int /*flags*/) {
  static char library;
  return file == std::string_view("libnccl.so.2") ? &library : nullptr;
}

#define NAMED(function) {#function, reinterpret_cast<void*>(function)}

extern "C" void* stand_in_dlsym(void* /*library*/, const char* name) {
  const std::map<std::string_view, void*> functions = {NAMED(ncclAllGather),
                                                       NAMED(ncclAllReduce),
                                                       NAMED(ncclBroadcast),
                                                       NAMED(ncclCommAbort),
                                                       NAMED(ncclCommGetAsyncError),
                                                       NAMED(ncclCommInitRankConfig),
                                                       NAMED(ncclGetErrorString),
                                                       NAMED(ncclGetUniqueId),
                                                       NAMED(ncclGroupEnd),
                                                       NAMED(ncclGroupStart),
                                                       NAMED(ncclRecv),
                                                       NAMED(ncclReduceScatter),
                                                       NAMED(ncclSend)};
  return functions.contains(name) ? functions.at(name) : nullptr;
}

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  using namespace tenon::gpu;
  static const TenonExtension* const extensions[] = {&nccl_table.header, nullptr};
  static const TenonPlugin tables = {TENON_PLUGIN_HEADER, .name = "linked", .device = &kDeviceTable,
                                     .allocator = &kAllocatorTable, .extensions = extensions};
  tenon::sdk::host = host;
  *plugin = &tables;
  return TENON_OK;
}
