// Streams that break a rule, with copies and with kernels.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

const Registration stream_faults = {
    {.name = "R1_blocking_copy",
     .flags = "--case runtime.STREAM_1.pageable",
     .message = "in a download to ordinary memory",
     .base = "sim",
     .install =
         [] {
           static auto& pinned = *new std::pair<char*, uint64_t>;
           broken().allocator.allocate_pinned = [](auto* device, uint64_t bytes, void** address) {
             const TenonStatus status = good().allocator.allocate_pinned(device, bytes, address);
             pinned = {static_cast<char*>(*address), bytes};
             return status;
           };
           broken().allocator.download = [](auto* device, auto* stream, void* target, void* buffer,
                                            uint64_t offset, uint64_t bytes) {
             const auto copy = [&](TenonStream* on) {
               return good().allocator.download(device, on, target, buffer, offset, bytes);
             };
             return target >= pinned.first && target < pinned.first + pinned.second
                        ? copy(stream)
                        : at_once(device, copy);
           };
         }},
    {.name = "R1_copy_on_default_stream",
     .flags = "--case runtime.STREAM_1.in_order",
     .message = "in a copy queued between two uploads",
     .base = "sim",
     .install =
         [] {
           broken().allocator.copy = [](auto* device, TenonStream*, auto... rest) {
             return at_once(device, [&](TenonStream* on) {
               return good().allocator.copy(device, on, rest...);
             });
           };
         }},
    {.name = "R2_one_staging_buffer",
     .flags = "--case runtime.STREAM_1.in_order",
     .message = "between two uploads",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             static std::array<char, 4096> staging;
             return good().allocator.upload(
                 device, stream, buffer, offset,
                 bytes > staging.size() ? source : std::memcpy(staging.data(), source, bytes),
                 bytes);
           };
         }},
    {.name = "R2_staging_ring",
     .flags = "--case runtime.STREAM_1.long_queue",
     .message = "uploads without a wait",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, void* buffer, uint64_t offset,
                                          const void* source, uint64_t bytes) {
             static std::array<std::array<char, 64>, 128> ring;
             static size_t next = 0;
             return good().allocator.upload(
                 device, stream, buffer, offset,
                 bytes > 64 ? source
                            : std::memcpy(ring[next++ % ring.size()].data(), source, bytes),
                 bytes);
           };
         }},
    {.name = "synchronize_only_submits",
     .flags = "--case runtime.STREAM_2.synchronize_waits",
     .message = "returned while the stream was stalled",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_synchronize = [](auto...) -> TenonStatus { return TENON_OK; };
         }},
    {.name = "stream_seems_idle",
     .flags = "--case runtime.STREAM_2.synchronize_waits",
     .message = "`stream_query` returned while the stream was stalled",
     .base = "sim",
     .install =
         [] { broken().device.stream_query = [](auto...) -> TenonStatus { return TENON_OK; }; }},
    {.name = "stream_stays_idle",
     .flags = "--case runtime.STREAM_2.synchronize_waits",
     .message = "returned while the stream was stalled",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_synchronize = [](auto* device, auto* stream) -> TenonStatus {
             static auto& idle = *new Notes<bool>;
             if (idle.get(stream)) {
               return TENON_OK;
             }
             idle.set(stream, true);
             return good().device.stream_synchronize(device, stream);
           };
         }},
    {.name = "callback_runs_twice",
     .flags = "--case runtime.STREAM_4.runs_once",
     .message = "the callback ran 2 times",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_callback = [](auto... arguments) {
             good().device.stream_callback(arguments...);
             return good().device.stream_callback(arguments...);
           };
         }},
    {.name = "callback_beside_the_stream",
     .flags = "--case runtime.STREAM_4.holds_back",
     .message = "a download ran while the callback before it was blocked",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_callback = [](auto* device, TenonStream*, auto... rest) {
             return good().device.stream_callback(device, hidden_stream(device), rest...);
           };
           // So that the download has run by the time that anyone looks.
           broken().device.event_query = good().device.event_synchronize;
         }},
    {.name = "upload_waits",
     .flags = "--case runtime.STREAM_4.holds_back",
     .message = "queueing a copy waited for a callback",
     .base = "sim",
     .install =
         [] {
           broken().allocator.upload = [](auto* device, auto* stream, auto... rest) {
             good().device.stream_synchronize(device, stream);
             return good().allocator.upload(device, stream, rest...);
           };
         }},
    {.name = "kernel_on_default_stream",
     .flags = "--case runtime.STREAM_1.kernels",
     .message = "kernel of exp did not write output 0 in its turn",
     .base = "sim",
     .install = [] { wrap(TENON_OP_EXP, run_at_once); }},
    {.name = "kernel_waits",
     .flags = "--case runtime.STREAM_1.kernels",
     .message = "kernel of sort waited for a callback",
     .base = "sim",
     .install =
         [] {
           wrap(TENON_OP_SORT, [](const TenonCall& call, Run right) {
             good().device.stream_synchronize(call.device, call.stream);
             return right(call);
           });
         }},
    {.name = "call_read_late",
     .flags = "--case runtime.ABI_5.call",
     .message = "kernel of add gave another output",
     .base = "sim",
     .install =
         [] {
           wrap(TENON_OP_ADD, [](const TenonCall& call, Run right) {
             return in_turn(call.device, call.stream, [call, right] { run_at_once(call, right); });
           });
         }},
    {.name = "stream_in_plan",
     .flags = "--case runtime.STREAM_1.second_stream",
     .message = "first call were made on another",
     .base = "sim",
     .install =
         [] {
           std::ranges::find(broken().kernels, TENON_OP_MATMUL, &TenonKernel::op)->prepare =
               [](const TenonCall* call, void** plan) -> TenonStatus {
             *plan = call->stream;
             return TENON_OK;
           };
           wrap(TENON_OP_MATMUL, [](TenonCall call, Run right) {
             call.stream = static_cast<TenonStream*>(call.plan);
             const TenonStatus status = right(call);
             good().device.stream_synchronize(call.device, call.stream);
             return status;
           });
         }},
    {.name = "R10_failure_dropped",
     .flags = "--case runtime.STREAM_3.names_its_op",
     .message = "`stream_synchronize` returned TENON_OK",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_synchronize = [](auto... arguments) -> TenonStatus {
             good().device.stream_synchronize(arguments...);
             return TENON_OK;
           };
         }},
    {.name = "R10_failure_names_the_last_op",
     .flags = "--case runtime.STREAM_3.names_its_op",
     .message = "lacks the op_name",
     .base = "sim",
     .install =
         [] {
           static const char* last = "";
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             last = call.op_name;
             return right(call);
           });
           broken().device.stream_synchronize = [](auto... arguments) {
             const TenonStatus status = good().device.stream_synchronize(arguments...);
             return status == TENON_OK ? status : host().fail(status, last);
           };
         }},
    {.name = "R10_last_failure_wins",
     .flags = "--case runtime.STREAM_3.first_failure",
     .message = "after two calls that failed",
     .base = "sim",
     .install =
         [] {
           wrap(kEveryOp, [](const TenonCall& call, Run right) {
             good().device.stream_synchronize(call.device, call.stream);
             return right(call);
           });
         }},
    {.name = "R10_failure_sticks",
     .flags = "--case runtime.STREAM_3.clears",
     .message = "a second `stream_synchronize` still returned",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_synchronize = [](auto* device, auto* stream) {
             static auto& failures = *new Notes<TenonStatus>;
             if (const auto kept = failures.get(stream)) {
               return host().fail(*kept, "the stream has failed before");
             }
             const TenonStatus status = good().device.stream_synchronize(device, stream);
             if (status != TENON_OK) {
               failures.set(stream, status);
             }
             return status;
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
