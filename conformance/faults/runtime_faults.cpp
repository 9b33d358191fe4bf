// Plugins that break a rule on devices, threads, structs or the end of the process.
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

using namespace std::chrono_literals;

/// The code of the kernels belongs to the process, and `close` unloads it for good.
void unload_on_close() {
  static bool unloaded = false;
  broken().device.close = [](auto* device) {
    unloaded = true;
    good().device.close(device);
  };
  wrap(kEveryOp, [](const TenonCall& call, Run right) {
    return unloaded ? host().fail(TENON_FAILED, "invalid function handle") : right(call);
  });
}

const Registration runtime_faults = {
    {.name = "free_memory_in_the_name",
     .flags = "--case runtime.DEVICE_1.same_answers",
     .message = "`describe` gave another answer once the device was in use",
     .base = "sim",
     .install =
         [] {
           static int opened = 0;
           broken().device.open = [](auto... arguments) {
             ++opened;
             return good().device.open(arguments...);
           };
           broken().device.describe = [](int32_t index, TenonDeviceInfo* info) {
             const TenonStatus status = good().device.describe(index, info);
             std::snprintf(info->name, sizeof info->name, "GPU with %d MiB free",
                           4096 - 300 * opened);
             return status;
           };
         }},
    {.name = "R5_context_of_the_opening_thread",
     .flags = "--case runtime.DEVICE_2.other_thread",
     .message = "this thread has no context",
     .base = "sim",
     .install =
         [] {
           static thread_local bool has_context = false;
           broken().device.open = [](auto... arguments) {
             has_context = true;
             return good().device.open(arguments...);
           };
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             return has_context ? right(call)
                                : host().fail(TENON_FAILED, "this thread has no context");
           });
         }},
    {.name = "R5_allocates_on_the_current_device",
     .flags = "--case runtime.DEVICE_2.two_devices",
     .message = "is another device's",
     .base = "sim",
     .install =
         [] {
           static TenonDevice* current = nullptr;
           broken().device.stream_create = [](auto* device, auto** stream) {
             current = device;
             return good().device.stream_create(device, stream);
           };
           broken().allocator.allocate = [](TenonDevice*, auto... rest) {
             return good().allocator.allocate(current, rest...);
           };
         }},
    {.name = "closing_one_device_unloads_all",
     .flags = "--case runtime.DEVICE_2.two_devices",
     .message = "after another device was closed",
     .base = "sim",
     .install = [] { unload_on_close(); }},
    {.name = "R11_code_is_loaded_only_once",
     .flags = "--case runtime.DEVICE_3.reopen",
     .message = "after the device was opened again",
     .base = "sim",
     .install = [] { unload_on_close(); }},
    {.name = "demands_its_own_struct_size",
     .flags = "--case runtime.ABI_1.longer_structs",
     .message = "given a struct with more fields",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             return request->struct_size == sizeof *request
                        ? good().allocator.allocate(device, request, buffer)
                        : host().fail(TENON_FAILED, "wrong ABI version");
           };
         }},
    {.name = "writes_a_field_of_a_later_version",
     .flags = "--case runtime.ABI_2.struct_ends",
     .message = "`memory_info` wrote past",
     .install =
         [] {
           broken().allocator.memory_info = [](auto* device, TenonMemoryInfo* info) {
             std::memset(info + 1, 0, sizeof(uint64_t));
             return good().allocator.memory_info(device, info);
           };
         }},
    {.name = "fails_without_a_cause",
     .flags = "--case runtime.ABI_3.causes",
     .message = "without calling `host->fail`",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             return request->bytes >> 40 != 0 ? TENON_OUT_OF_MEMORY
                                              : good().allocator.allocate(device, request, buffer);
           };
         }},
    {.name = "throws",
     .flags = "--case runtime.ABI_3.causes",
     .message = "`allocate` let an exception out",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             if (good().allocator.allocate(device, request, buffer) != TENON_OK) {
               throw std::bad_alloc();
             }
             return TENON_OK;
           };
         }},
    {.name = "R9_staging_without_a_lock",
     .flags = "--case runtime.ABI_4.own_streams",
     .message = "with four threads at work",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             static std::array<char, 4096> staging;
             source = bytes > staging.size() ? source : std::memcpy(staging.data(), source, bytes);
             std::this_thread::sleep_for(2ms);
             return good().allocator.upload(device, stream, buffer, offset, source, bytes);
           };
         }},
    {.name = "R9_command_list_without_a_lock",
     .flags = "--case runtime.ABI_4.one_stream",
     .message = "with four threads on one stream",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             static auto& newest = *new Notes<const void*>;
             newest.set(stream, source);
             std::this_thread::sleep_for(2ms);
             return newest.get(stream) == source
                        ? good().allocator.upload(device, stream, buffer, offset, source, bytes)
                        : TENON_OK;
           };
         }},
    {.name = "R9_table_built_on_first_use",
     .flags = "--case runtime.ABI_4.first_calls",
     .message = "made its first calls at once, the float32 kernel of erf",
     .base = "sim",
     .install =
         [] {
           wrap(TENON_OP_ERF, [](const TenonCall& call, Run right) -> TenonStatus {
             static std::atomic<bool> begun = false;
             static std::atomic<bool> built = false;
             if (!begun.exchange(true)) {
               std::this_thread::sleep_for(300ms);
               built = true;
             }
             return built ? right(call) : TENON_OK;
           });
         }},
    {.name = "R11_static_dies_before_the_last_call",
     .flags = "--case runtime.ABI_6.live_tensors",
     .message = "after its main function had returned, the process was killed by SIGABRT",
     .base = "sim",
     .install =
         [] {
           static bool destroyed = false;
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             static const struct Registry {
               ~Registry() { destroyed = true; }
             } registry;
             return right(call);
           });
           broken().device.stream_synchronize = [](auto... arguments) {
             if (destroyed) {
               std::abort();
             }
             return good().device.stream_synchronize(arguments...);
           };
         }},
    {.name = "R11_close_frees_workspaces_again",
     .flags = "--case runtime.ABI_6.closing",
     .message = "after its main function had returned, the process was killed by SIGABRT",
     .base = "sim",
     .install =
         [] {
           static bool launched = false;
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             launched = true;
             return right(call);
           });
           broken().device.close = [](auto* device) {
             if (launched) {
               std::abort();
             }
             good().device.close(device);
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
