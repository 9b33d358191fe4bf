// Copies to a peer, and pinned memory, that break a rule.
#include <cstring>
#include <vector>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

const Registration transfer_faults = {
    {.name = "peer_offsets_swapped",
     .flags = "--case runtime.ALLOC_8.bytes",
     .message = "after a copy of 1 bytes from offset 7",
     .base = "sim",
     .install =
         [] {
           broken().allocator.copy_to_peer = [](auto* device, auto* stream, auto* peer,
                                                void* target, uint64_t to, void* source,
                                                uint64_t from, uint64_t bytes) {
             return good().allocator.copy_to_peer(device, stream, peer, target, from, source, to,
                                                  bytes);
           };
         }},
    {.name = "peer_copy_on_default_stream",
     .flags = "--case runtime.ALLOC_8.in_order",
     .message = "in a copy queued between two uploads",
     .base = "sim",
     .install =
         [] {
           broken().allocator.copy_to_peer = [](auto* device, TenonStream*, auto... rest) {
             return at_once(device, [&](TenonStream* on) {
               return good().allocator.copy_to_peer(device, on, rest...);
             });
           };
         }},
    {.name = "peer_events_ignored",
     .flags = "--case runtime.ALLOC_8.events",
     .message = "waited for the peer's event",
     .base = "sim",
     .install =
         [] {
           static auto& owners = *new Notes<TenonDevice*>;
           broken().device.event_record = [](auto* device, auto* event, auto* stream) {
             owners.set(event, device);
             return good().device.event_record(device, event, stream);
           };
           broken().device.stream_wait_event = [](auto* device, auto* stream,
                                                  auto* event) -> TenonStatus {
             return owners.get(event) == device
                        ? good().device.stream_wait_event(device, stream, event)
                        : TENON_OK;
           };
         }},
    {.name = "R7_pinning_gives_the_wrong_status",
     .flags = "--case runtime.ALLOC_3.pinned",
     .message = "expected TENON_OUT_OF_MEMORY",
     .base = "sim",
     .install =
         [] {
           broken().allocator.allocate_pinned = [](auto* device, uint64_t bytes,
                                                   void** address) -> TenonStatus {
             return good().allocator.allocate_pinned(device, bytes, address) == TENON_OK
                        ? TENON_OK
                        : host().fail(TENON_FAILED, "invalid argument");
           };
         }},
    {.name = "pinned_aligned_to_16",
     .flags = "--case runtime.ALLOC_9.ordinary",
     .message = "is not aligned to 64 bytes",
     .base = "sim",
     .install =
         [] {
           broken().allocator.allocate_pinned = [](auto* device, uint64_t bytes,
                                                   void** address) -> TenonStatus {
             const TenonStatus status =
                 good().allocator.allocate_pinned(device, bytes + 16, address);
             *address = static_cast<char*>(*address) + 16;
             return status;
           };
           broken().allocator.release_pinned = [](auto* device, void* address) {
             good().allocator.release_pinned(device, static_cast<char*>(address) - 16);
           };
         }},
    {.name = "pinned_read_when_queued",
     .flags = "--case runtime.ALLOC_9.in_turn",
     .message = "that an earlier download was to fill",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             const auto staged = std::make_shared<std::vector<char>>(bytes);
             good().allocator.upload(device, stream, buffer, offset,
                                     std::memcpy(staged->data(), source, bytes), bytes);
             return in_turn(device, stream, [staged] {});
           };
         }},
    {.name = "pinned_written_when_queued",
     .flags = "--case runtime.ALLOC_9.in_turn",
     .message = "before its turn",
     .base = "sim",
     .install =
         [] {
           broken().allocator.download = [](auto* device, TenonStream*, auto... rest) {
             return at_once(device, [&](TenonStream* on) {
               return good().allocator.download(device, on, rest...);
             });
           };
         }},
    {.name = "pinned_for_one_device",
     .flags = "--case runtime.ALLOC_9.every_device",
     .message = "queueing a copy with pinned memory waited",
     .base = "sim",
     .install =
         [] {
           static TenonDevice* first = nullptr;
           broken().allocator.allocate_pinned = [](auto* device, uint64_t bytes,
                                                   void** address) -> TenonStatus {
             first = first != nullptr ? first : device;
             return good().allocator.allocate_pinned(device, bytes, address);
           };
           broken().allocator.download = [](auto* device, auto* stream, auto... rest) {
             if (device != first) {
               good().device.stream_synchronize(device, stream);
             }
             return good().allocator.download(device, stream, rest...);
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
