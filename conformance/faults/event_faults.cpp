// Events that break a rule.

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

/// The stream of each event's latest recording.
Notes<TenonStream*>& recorded_on() {
  static auto& streams = *new Notes<TenonStream*>;
  return streams;
}

void note_recordings() {
  broken().device.event_record = [](auto* device, auto* event, auto* stream) {
    recorded_on().set(event, stream);
    return good().device.event_record(device, event, stream);
  };
}

const Registration event_faults = {
    {.name = "R4_early_event",
     .flags = "--case runtime.EVENT_1.each_recording",
     .message = "EVENT-1: recording 1 is ready",
     .base = "sim",
     .install =
         [] { broken().device.event_query = [](auto...) -> TenonStatus { return TENON_OK; }; }},
    {.name = "R4_signals_once",
     .flags = "--case runtime.EVENT_1.each_recording",
     .message = "EVENT-1: recording 2 is ready",
     .base = "sim",
     .install =
         [] {
           broken().device.event_record = [](auto* device, auto* event,
                                             auto* stream) -> TenonStatus {
             if (recorded_on().get(event)) {
               return TENON_OK;
             }
             recorded_on().set(event, stream);
             return good().device.event_record(device, event, stream);
           };
         }},
    {.name = "R4_any_recording_signals",
     .flags = "--case runtime.EVENT_1.latest_recording",
     .message = "an older recording made the event ready",
     .base = "sim",
     .install =
         [] {
           static auto& ready = *new Notes<bool>;
           broken().device.event_record = [](auto* device, auto* event, auto* stream) {
             ready.set(event, false);
             in_turn(device, stream, [event] { ready.set(event, true); });
             return good().device.event_record(device, event, stream);
           };
           broken().device.event_query = [](TenonDevice*, auto* event) -> TenonStatus {
             return ready.get(event).value_or(true) ? TENON_OK : TENON_NOT_READY;
           };
         }},
    {.name = "event_starts_unsignalled",
     .flags = "--case runtime.EVENT_1.never_recorded",
     .message = "never recorded is not ready",
     .base = "sim",
     .install =
         [] {
           note_recordings();
           broken().device.event_query = [](auto* device, auto* event) -> TenonStatus {
             return recorded_on().get(event) ? good().device.event_query(device, event)
                                             : TENON_NOT_READY;
           };
         }},
    {.name = "event_synchronize_only_submits",
     .flags = "--case runtime.EVENT_1.each_recording",
     .message = "`event_synchronize` returned while the stream was stalled",
     .base = "sim",
     .install =
         [] {
           broken().device.event_synchronize = [](auto...) -> TenonStatus { return TENON_OK; };
         }},
    {.name = "event_covers_later_work",
     .flags = "--case runtime.EVENT_1.polling",
     .message = "which was recorded before it, waited",
     .base = "sim",
     .install =
         [] {
           note_recordings();
           broken().device.event_query = [](auto* device, auto* event) {
             if (const auto stream = recorded_on().get(event)) {
               good().device.event_record(device, event, *stream);
               recorded_on().erase(event);
             }
             return good().device.event_query(device, event);
           };
         }},
    {.name = "elapsed_in_milliseconds",
     .flags = "--case runtime.EVENT_1.elapsed",
     .message = "`event_elapsed` gave",
     .base = "sim",
     .install =
         [] {
           broken().device.event_elapsed = [](auto* device, auto* start, auto* end,
                                              double* seconds) {
             const TenonStatus status = good().device.event_elapsed(device, start, end, seconds);
             *seconds *= 1000;
             return status;
           };
         }},
    {.name = "R10_event_takes_the_failure",
     .flags = "--case runtime.EVENT_1.failure_stays",
     .message = "once others had waited for its event",
     .base = "sim",
     .install =
         [] {
           note_recordings();
           broken().device.event_synchronize = [](auto* device, auto* event) {
             if (const auto stream = recorded_on().get(event)) {
               good().device.stream_synchronize(device, *stream);
             }
             return good().device.event_synchronize(device, event);
           };
         }},
    {.name = "ignored_wait",
     .flags = "--case runtime.EVENT_2.waits",
     .message = "EVENT-2: read after",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_wait_event = [](auto...) -> TenonStatus { return TENON_OK; };
         }},
    {.name = "wait_on_the_host",
     .flags = "--case runtime.EVENT_2.waits",
     .message = "`stream_wait_event` waited for a callback",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_wait_event = [](auto* device, TenonStream*, auto* event) {
             return good().device.event_synchronize(device, event);
           };
         }},
    {.name = "R4_wait_follows_a_new_recording",
     .flags = "--case runtime.EVENT_2.recorded_again",
     .message = "EVENT-2: read after",
     .base = "sim",
     .install =
         [] {
           broken().device.stream_wait_event = [](auto* device, auto* stream, auto* event) {
             return in_turn(device, stream,
                            [=] { good().device.event_synchronize(device, event); });
           };
         }},
    {.name = "destroying_an_event_ends_its_waits",
     .flags = "--case runtime.EVENT_2.destroyed",
     .message = "EVENT-2: read after",
     .base = "sim",
     .install =
         [] {
           note_recordings();
           broken().device.event_destroy = [](auto* device, auto* event) {
             recorded_on().erase(event);
             good().device.event_destroy(device, event);
           };
           broken().device.stream_wait_event = [](auto* device, auto* stream, auto* event) {
             return in_turn(device, stream, [=] {
               if (recorded_on().get(event)) {
                 good().device.event_synchronize(device, event);
               }
             });
           };
         }},
};

}  // namespace
}  // namespace tenon::faults
