// Plugins that do not give back what they took.
#include <cstdlib>
#include <deque>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

/// Kept within reach, so that only conformance reports it and a leak checker does not.
void lose(size_t bytes) {
  static auto& lost = *new std::deque<void*>;
  lost.push_back(std::malloc(bytes));
}

const Registration leak_faults = {
    {.name = "R8_release_does_nothing",
     .flags = "--case runtime.ALLOC_4.buffers",
     .message = "more bytes of the device's memory",
     .base = "sim",
     .install = [] { broken().allocator.release = [](auto...) {}; }},
    {.name = "R8_every_other_release_does_nothing",
     .flags = "--case runtime.ALLOC_4.buffers",
     .message = "more bytes of the process's address space",
     .install =
         [] {
           broken().allocator.release = [](auto... arguments) {
             static int calls = 0;
             if (++calls % 2 == 0) {
               good().allocator.release(arguments...);
             }
           };
         }},
    {.name = "R8_pinned",
     .flags = "--case runtime.ALLOC_4.pinned",
     .message = "a leak: each `allocate_pinned`",
     .base = "sim",
     .install = [] { broken().allocator.release_pinned = [](auto...) {}; }},
    {.name = "R8_streams",
     .flags = "--case runtime.ALLOC_4.streams",
     .message = "a leak: each `stream_create`",
     .base = "npu",
     .install = [] { broken().device.stream_destroy = [](auto...) {}; }},
    {.name = "R8_events",
     .flags = "--case runtime.ALLOC_4.events",
     .message = "a leak: each `event_create`",
     .base = "sim",
     .install = [] { broken().device.event_destroy = [](auto...) {}; }},
    {.name = "R8_staging",
     .flags = "--case runtime.ALLOC_4.copies",
     .message = "a leak: each `upload`",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             lose(bytes);
             return good().allocator.upload(device, stream, buffer, offset, source, bytes);
           };
         }},
    {.name = "R8_own_workspace",
     .flags = "--case runtime.ALLOC_4.kernels",
     .message = "a leak: each call of the float32 kernel of reduce",
     .base = "sim",
     .install =
         [] {
           wrap(TENON_OP_REDUCE, [](const TenonCall& call, Run right) {
             const TenonAllocation request{
                 .struct_size = sizeof request, .bytes = 256, .alignment = 256};
             void* partial_sums = nullptr;
             good().allocator.allocate(call.device, &request, &partial_sums);
             return right(call);
           });
         }},
    {.name = "R8_on_the_way_out_of_a_failure",
     .flags = "--case runtime.ALLOC_4.kernels",
     .message = "a leak: each failing call of the float32 kernel of gather",
     .install =
         [] {
           wrap(TENON_OP_GATHER, [](const TenonCall& call, Run right) {
             const TenonStatus status = right(call);
             if (status != TENON_OK) {
               lose(100);
             }
             return status;
           });
         }},
    {.name = "R8_plans",
     .flags = "--case runtime.KERNEL_8.plans_released",
     .message = "a leak: each plan of",
     .base = "npu",
     .install =
         [] {
           for (TenonKernel& kernel : broken().kernels) {
             kernel.release_plan = nullptr;
           }
         }},
    {.name = "pools_its_buffers",
     .flags = "--op ALLOC-4",
     .base = "sim",
     .kind = Kind::correct,
     .install =
         [] {
           static auto& spare = *new std::multimap<uint64_t, void*>;
           static auto& sizes = *new Notes<uint64_t>;
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             if (const auto kept = spare.extract(request->bytes)) {
               *buffer = kept.mapped();
               return TENON_OK;
             }
             const TenonStatus status = good().allocator.allocate(device, request, buffer);
             sizes.set(*buffer, request->bytes);
             return status;
           };
           broken().allocator.release = [](TenonDevice*, void* buffer) {
             spare.emplace(*sizes.get(buffer), buffer);
           };
         }},
    {.name = "shares_its_device",
     .flags = "--op ALLOC-3,ALLOC-4",
     .base = "sim",
     .kind = Kind::correct,
     .install =
         [] {
           // Another process takes 16 MiB between any two readings, and gives all back now and
           // then.
           broken().allocator.memory_info = [](auto* device, TenonMemoryInfo* info) {
             static uint64_t readings = 0;
             const TenonStatus status = good().allocator.memory_info(device, info);
             info->free_bytes -= (8 + readings++ % 100) << 24;
             return status;
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
