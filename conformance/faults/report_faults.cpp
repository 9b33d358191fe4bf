// Plugins for the tests of reports: with several faults at once, awkward text, or a Ctrl-C.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

constexpr const char* kMarkup =
    "Emulated </pre><script>alert(\"&'\")</script>]]> \x1b\xff\xef\xbf\xbf\xc3\xa9";

TenonStatus segfault(Call /*call*/, Run /*right*/) {
  // A sanitizer would report it at length, and then exit.
  std::signal(SIGSEGV, SIG_DFL);
  return std::raise(SIGSEGV);
}

TenonStatus hang(Call /*call*/, Run /*right*/) {
  for (;;) {
    pause();
  }
}

/// As a terminal does it: to the runner and its worker alike.
TenonStatus interrupt(Call call, Run right) {
  kill(getppid(), SIGINT);
  std::raise(SIGINT);
  return hang(call, right);
}

/// Right only if the second input's rows are contiguous, or hold fewer than 6 elements.
TenonStatus mistake_long_strided_rows(Call call, Run right) {
  const DLTensor& second = call.inputs[1]->dl;
  const int last = second.ndim - 1;
  if (second.shape[last] < 6 || second.strides[last] == 1) {
    return right(call);
  }
  const TenonTensor* inputs[] = {call.inputs[0], call.inputs[0]};
  TenonCall changed = call;
  changed.inputs = inputs;
  return right(changed);
}

void speak_markup() {
  broken().device.describe = [](int32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = good().device.describe(index, info);
    std::snprintf(info->name, sizeof info->name, "%s", kMarkup);
    return status;
  };
  broken().plugin.version = kMarkup;
  wrap(TENON_OP_NEG, [](Call, Run) { return host().fail(TENON_FAILED, kMarkup); });
  wrap(TENON_OP_ABS, [](Call, Run) { return host().fail(TENON_DECLINED, kMarkup); });
}

const Registration faults = {
    {.name = "segfault_and_hang",
     .kind = Kind::fixture,
     .install =
         [] {
           wrap(TENON_OP_NEG, segfault);
           wrap(TENON_OP_ABS, hang);
         }},
    {.name = "abort_in_download",
     .kind = Kind::fixture,
     .install = [] { broken().allocator.download = [](auto...) -> TenonStatus { std::abort(); }; }},
    {.name = "interrupt", .kind = Kind::fixture, .install = [] { wrap(TENON_OP_ABS, interrupt); }},
    {.name = "strided_rows",
     .kind = Kind::fixture,
     .install = [] { wrap(TENON_OP_SUB, mistake_long_strided_rows); }},
    {.name = "markup", .kind = Kind::fixture, .install = speak_markup}};

}  // namespace
}  // namespace tenon::faults
