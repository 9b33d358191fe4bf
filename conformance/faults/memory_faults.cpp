// Allocators and copies within a device that break a rule.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

/// The reference plugin's copies, in a format of their own.
void invert(void* bytes, uint64_t count) {
  std::for_each_n(static_cast<uint8_t*>(bytes), count, [](uint8_t& byte) { byte = ~byte; });
}

void upload_to_the_start() {
  broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t,
                                 const void* source, uint64_t bytes) {
    return good().allocator.upload(device, stream, buffer, 0, source, bytes);
  };
}

void copy_from_the_start() {
  broken().allocator.copy = [](auto* device, auto* stream, void* target, uint64_t offset,
                               void* source, uint64_t, uint64_t bytes) {
    return good().allocator.copy(device, stream, target, offset, source, 0, bytes);
  };
}

const Registration memory_faults = {
    {.name = "small_buffers_share_a_block",
     .flags = "--case runtime.ALLOC_1.disjoint",
     .message = "after writes to other buffers",
     .install =
         [] {
           alignas(64) static char block[64];
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             *buffer = block;
             return request->bytes <= sizeof block
                        ? TENON_OK
                        : good().allocator.allocate(device, request, buffer);
           };
           broken().allocator.release = [](auto* device, void* buffer) {
             if (buffer != block) {
               good().allocator.release(device, buffer);
             }
           };
         }},
    {.name = "header_before_the_buffer",
     .flags = "--case runtime.ALLOC_2.aligned",
     .message = "is not aligned to 64 bytes",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             TenonAllocation longer = *request;
             longer.bytes += request->alignment;
             const TenonStatus status = good().allocator.allocate(device, &longer, buffer);
             *buffer = static_cast<char*>(*buffer) + 16;
             return status;
           };
           broken().allocator.release = [](auto* device, void* buffer) {
             good().allocator.release(device, static_cast<char*>(buffer) - 16);
           };
         }},
    {.name = "R6_nothing_is_too_little",
     .flags = "--op add,copy --dtype float32 --tier op",
     .base = "sim",
     .kind = Kind::prevented,
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             return request->bytes == 0 ? host().fail(TENON_OUT_OF_MEMORY, "malloc gave NULL")
                                        : good().allocator.allocate(device, request, buffer);
           };
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             return bytes == 0
                        ? host().fail(TENON_FAILED, "an empty copy")
                        : good().allocator.upload(device, stream, buffer, offset, source, bytes);
           };
         }},
    {.name = "R7_aborts",
     .flags = "--case runtime.ALLOC_3.out_of_memory",
     .message = "SIGABRT",
     .base = "sim",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             if (good().allocator.allocate(device, request, buffer) != TENON_OK) {
               std::abort();
             }
             return TENON_OK;
           };
         }},
    {.name = "R7_wrong_status",
     .flags = "--case runtime.ALLOC_3.out_of_memory",
     .message = "expected TENON_OUT_OF_MEMORY",
     .install =
         [] {
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             return good().allocator.allocate(device, request, buffer) == TENON_OK
                        ? TENON_OK
                        : host().fail(TENON_FAILED, "driver error 2");
           };
         }},
    {.name = "R7_next_launch_fails",
     .flags = "--case runtime.ALLOC_3.out_of_memory",
     .message = "after running out of memory",
     .base = "sim",
     .install =
         [] {
           static TenonStatus last_error = TENON_OK;
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             const TenonStatus status = good().allocator.allocate(device, request, buffer);
             last_error = status != TENON_OK ? status : last_error;
             return status;
           };
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             const TenonStatus status = std::exchange(last_error, TENON_OK);
             return status != TENON_OK ? host().fail(status, "the driver's last error")
                                       : right(call);
           });
         }},
    {.name = "upload_ignores_its_offset",
     .flags = "--case runtime.ALLOC_5.upload",
     .message = "after `upload` of 1 bytes at offset 1",
     .base = "sim",
     .install = [] { upload_to_the_start(); }},
    {.name = "download_in_whole_words",
     .flags = "--case runtime.ALLOC_5.download",
     .message = "after `download` of 1 bytes at offset 0",
     .base = "sim",
     .install =
         [] {
           broken().allocator.download = [](auto* device, auto* stream, void* target, void* buffer,
                                            uint64_t offset, uint64_t bytes) {
             return good().allocator.download(device, stream, target, buffer, offset,
                                              (bytes + 3) / 4 * 4);
           };
         }},
    {.name = "copy_ignores_its_source_offset",
     .flags = "--case runtime.ALLOC_5.copy",
     .message = "after `copy` of",
     .base = "sim",
     .install = [] { copy_from_the_start(); }},
    {.name = "upload_drops_the_last_piece",
     .flags = "--case runtime.ALLOC_5.large",
     .message = "its `copy` and its `download`",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             constexpr uint64_t kPiece = 4 << 20;
             return good().allocator.upload(device, stream, buffer, offset, source,
                                            bytes > kPiece ? bytes / kPiece * kPiece : bytes);
           };
         }},
    {.name = "addressable_in_a_private_format",
     .flags = "--case runtime.ALLOC_6.addresses",
     .message = "read through the buffer's address",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             const TenonStatus status =
                 good().allocator.upload(device, stream, buffer, offset, source, bytes);
             invert(static_cast<char*>(buffer) + offset, bytes);
             return status;
           };
           broken().allocator.download = [](auto* device, auto* stream, void* target, void* buffer,
                                            uint64_t offset, uint64_t bytes) {
             const TenonStatus status =
                 good().allocator.download(device, stream, target, buffer, offset, bytes);
             invert(target, bytes);
             return status;
           };
         }},
    {.name = "borrows_only_its_own_memory",
     .flags = "--case runtime.ALLOC_6.borrowed",
     .message = "the buffer is not registered",
     .base = "cpu",
     .install =
         [] {
           static auto& known = *new Notes<bool>;
           broken().allocator.allocate = [](auto* device, const TenonAllocation* request,
                                            void** buffer) -> TenonStatus {
             const TenonStatus status = good().allocator.allocate(device, request, buffer);
             known.set(*buffer, true);
             return status;
           };
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             return known.get(buffer)
                        ? good().allocator.upload(device, stream, buffer, offset, source, bytes)
                        : host().fail(TENON_FAILED, "the buffer is not registered");
           };
         }},
    {.name = "tiled_upload_ignores_its_offset",
     .flags = "--case runtime.ALLOC_7.upload",
     .message = "after `upload` of",
     .base = "npu",
     .install = [] { upload_to_the_start(); }},
    {.name = "tiled_download_ignores_its_offset",
     .flags = "--case runtime.ALLOC_7.download",
     .message = "after `download` of",
     .base = "npu",
     .install =
         [] {
           broken().allocator.download = [](auto* device, auto* stream, void* target, void* buffer,
                                            uint64_t, uint64_t bytes) {
             return good().allocator.download(device, stream, target, buffer, 0, bytes);
           };
         }},
    {.name = "tiled_copy_ignores_its_source_offset",
     .flags = "--case runtime.ALLOC_7.copy",
     .message = "after `copy` of",
     .base = "npu",
     .install = [] { copy_from_the_start(); }},
    {.name = "narrows_silently",
     .flags = "--case runtime.ALLOC_7.does_not_fit",
     .message = "expected TENON_DOES_NOT_FIT",
     .base = "npu",
     .install =
         [] {
           broken().device.stream_synchronize = [](auto... arguments) -> TenonStatus {
             const TenonStatus status = good().device.stream_synchronize(arguments...);
             return status == TENON_DOES_NOT_FIT ? TENON_OK : status;
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
