// Plugins for the tests of reports: with several faults at once, awkward text, or a Ctrl-C.
#include <unistd.h>

#include <algorithm>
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

TenonStatus never_return(Call /*call*/, Run /*right*/) {
  for (;;) {
    pause();
  }
}

/// As a terminal does it: to the runner and its worker alike.
TenonStatus interrupt(Call call, Run right) {
  kill(getppid(), SIGINT);
  std::raise(SIGINT);
  return never_return(call, right);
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

/// Only once `neg` has run, so that the process that describes the plugin still ends.
template <void (*kAtExit)()>
void end_after_neg() {
  wrap(TENON_OP_NEG, [](Call call, Run right) {
    [[maybe_unused]] static const int registered = std::atexit(kAtExit);
    return right(call);
  });
}

void interrupt_and_hang() {
  kill(getppid(), SIGINT);
  for (;;) {
    pause();
  }
}

template <void (*kChange)(TenonDeviceInfo&)>
void describe_otherwise() {
  broken().device.describe = [](int32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = good().device.describe(index, info);
    kChange(*info);
    return status;
  };
}

void limit_buffers(TenonDeviceInfo& info) { info.max_allocation = 1 << 20; }
void drop_float64(TenonDeviceInfo& info) {
  info.dtypes = TENON_DTYPES_ALL & ~TENON_DTYPE(TENON_FLOAT64);
}

void drop_neg() {
  std::erase_if(broken().kernels,
                [](const TenonKernel& kernel) { return kernel.op == TENON_OP_NEG; });
}

void list_abs_again() {
  broken().kernels.push_back(
      *std::ranges::find(good().kernels, uint32_t{TENON_OP_ABS}, &TenonKernel::op));
}

void hang_in_one_entry_and_dtype() {
  wrap(TENON_OP_ABS, [](Call call, Run right) {
    return call.dtype == TENON_INT8 ? never_return(call, right) : right(call);
  });
  list_abs_again();
}

/// Fails once the process has run `abs`.
void spoil_neg_after_abs() {
  static bool spoilt = false;
  wrap(TENON_OP_ABS, [](Call call, Run right) {
    spoilt = true;
    return right(call);
  });
  spoil_if(TENON_OP_NEG, [](Call) { return spoilt; });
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

const Registration report_faults = {
    {.name = "segfault_and_hang",
     .kind = Kind::fixture,
     .install =
         [] {
           wrap(TENON_OP_NEG, segfault);
           wrap(TENON_OP_ABS, never_return);
         }},
    {.name = "abort_in_download",
     .kind = Kind::fixture,
     .install = [] { broken().allocator.download = [](auto...) -> TenonStatus { std::abort(); }; }},
    {.name = "interrupt", .kind = Kind::fixture, .install = [] { wrap(TENON_OP_ABS, interrupt); }},
    {.name = "strided_rows",
     .kind = Kind::fixture,
     .install = [] { wrap(TENON_OP_SUB, mistake_long_strided_rows); }},
    {.name = "hang_in_int8", .kind = Kind::fixture, .install = hang_in_one_entry_and_dtype},
    {.name = "interrupt_at_exit",
     .kind = Kind::fixture,
     .install = end_after_neg<interrupt_and_hang>},
    {.name = "abort_at_exit", .kind = Kind::fixture, .install = end_after_neg<std::abort>},
    {.name = "neg_after_abs", .kind = Kind::fixture, .install = spoil_neg_after_abs},
    {.name = "small_buffers", .kind = Kind::fixture, .install = describe_otherwise<limit_buffers>},
    {.name = "no_float64", .kind = Kind::fixture, .install = describe_otherwise<drop_float64>},
    {.name = "two_entries", .kind = Kind::fixture, .install = list_abs_again},
    {.name = "no_neg", .kind = Kind::fixture, .install = drop_neg},
    {.name = "markup", .kind = Kind::fixture, .install = speak_markup}};

}  // namespace
}  // namespace tenon::faults
