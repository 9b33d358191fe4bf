// Device and allocator tables that break a rule.
#include "faults/fault.hpp"

namespace tenon::faults {
namespace {

const Registration faults = {
    {.name = "R4_early_event",
     .flags = "--op EVENT-1",
     .message = "EVENT-1: recording 1 is ready",
     .base = "queue",
     .install =
         [] {
           broken().device.event_query = [](TenonDevice*, TenonEvent*) -> TenonStatus {
             return TENON_OK;
           };
         }},
    {.name = "ignored_wait",
     .flags = "--op EVENT-2",
     .message = "EVENT-2: read after",
     .base = "queue",
     .install =
         [] {
           broken().device.stream_wait_event = [](TenonDevice*, TenonStream*,
                                                  TenonEvent*) -> TenonStatus { return TENON_OK; };
         }},
};

}  // namespace
}  // namespace tenon::faults
