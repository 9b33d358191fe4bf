// Plugins that crash, hang, print or decline, for the tests of the runner.
#include <unistd.h>
#include <cstdio>
#include <cstdlib>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

bool has_17_elements(Call call) { return out(call).size == 17; }

TenonStatus crash(Call call, Run right) {
  if (has_17_elements(call)) {
    std::abort();
  }
  return right(call);
}

TenonStatus hang(Call call, Run right) {
  while (has_17_elements(call)) {
    pause();
  }
  return right(call);
}

TenonStatus chatter(Call call, Run right) {
  std::puts("{\"outcome\": \"failed\"} 1 passed");
  return right(call);
}

TenonStatus log_launch(Call call, Run right) {
  std::printf("launch of %s\n", call.op_name);
  return right(call);
}

TenonStatus shout(Call /*call*/, Run /*right*/) {
  return host().fail(TENON_FAILED, "red \x1b[31m\xff\n");
}

TenonStatus decline(Call /*call*/, Run /*right*/) {
  return host().fail(TENON_DECLINED, "not today");
}

const Registration process_faults = {
    {.name = "crash",
     .flags = "--op neg --dtype float32",
     .message = "killed by SIGABRT",
     .install = [] { wrap(TENON_OP_NEG, crash); }},
    {.name = "hang",
     .flags = "--op neg --dtype float32 --timeout 3",
     .message = "time-out of 3 s",
     .install = [] { wrap(TENON_OP_NEG, hang); }},
    {.name = "shout",
     .flags = "--op neg --dtype float32",
     .message = "red \\x1b[31m\\xff\\x0a",
     .install = [] { wrap(TENON_OP_NEG, shout); }},
    {.name = "chatter", .kind = Kind::fixture, .install = [] { wrap(TENON_OP_NEG, chatter); }},
    {.name = "log_launches", .kind = Kind::fixture, .install = [] { wrap(kEveryOp, log_launch); }},
    {.name = "decline", .kind = Kind::fixture, .install = [] { wrap(TENON_OP_NEG, decline); }},
    {.name = "decline_reduce",
     .kind = Kind::fixture,
     .install = [] { wrap(TENON_OP_REDUCE, decline); }},
    {.name = "decline_copy",
     .kind = Kind::fixture,
     .install = [] { wrap(TENON_OP_COPY, decline); }},
    {.name = "decline_fill",
     .kind = Kind::fixture,
     .install = [] { wrap(TENON_OP_FILL, decline); }},
    {.name = "hanging_init", .kind = Kind::fixture, .install = [] { pause(); }},
};

}  // namespace
}  // namespace tenon::faults
