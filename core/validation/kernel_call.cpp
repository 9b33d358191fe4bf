#include "validation/kernel_call.hpp"

#include <fmt/ranges.h>

#include <atomic>
#include <thread>

#include "runtime/host_services.hpp"
#include "validation/footprint.hpp"

namespace tenon::detail::validation {
namespace {

/// The `host_data` of a call that the plugin sees.
struct Lender {
  const KernelCall::Workspace& workspace;
  std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> asked_from_elsewhere = false;
  Status failure;
  /// It must not pass through the plugin.
  std::exception_ptr exception;
};

TenonStatus lend(const TenonCall* call, uint64_t bytes, void** buffer, uint64_t* offset) {
  Lender& lender = *static_cast<Lender*>(call->host_data);
  if (std::this_thread::get_id() != lender.caller) {
    lender.asked_from_elsewhere = true;
    return host_services.fail(TENON_FAILED, "this is not the calling thread");
  }
  try {
    if (buffer == nullptr || offset == nullptr) {
      plugin_broke(kContract, "it passed NULL to `workspace`");
    }
    const Status status = lender.workspace(bytes, buffer, offset);
    lender.failure = status.ok() ? lender.failure : status;
    return status.hand_on();
  } catch (...) {
    lender.exception = std::current_exception();
    return host_services.fail(TENON_FAILED, "there is no workspace");
  }
}

std::string describe_all(std::span<const TenonTensor* const> operands,
                         std::span<const TensorParameter> parameters) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const TenonTensor* x = operands[i]) {
      parts.push_back(fmt::format("{}: {} {}{}", parameters[i].name, static_cast<DType>(x->dtype),
                                  shape_of(*x),
                                  is_scalar(*x)      ? " scalar"
                                  : is_row_major(*x) ? ""
                                                     : " strides " + to_string(strides_of(*x))));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

KernelCall::KernelCall(const KernelEntry& kernel_entry, const TenonCall& given, Phase phase)
    : entry(kernel_entry), ledger(entry.ledger), call(given), given_(given) {
  const std::scoped_lock lock(ledger.mutex);
  used = check_promises(entry, given, phase);
  device = &ledger.device(given.device);
  stream = ledger.stream(given.device, given.stream);
  call.user_data = entry.kernel.user_data;
}

Status KernelCall::invoke(const Function& function, TenonCall made,
                          const Workspace& workspace) const {
  Lender lender{workspace};
  made.workspace = lend;
  made.host_data = &lender;
  Status status = ask(ledger.plugin, [&] { return function(&made); }, Answer::declined_with_reason);
  if (lender.asked_from_elsewhere) {
    plugin_broke(kContract, "it asked for a workspace on another thread than the caller's");
  }
  if (lender.exception) {
    std::rethrow_exception(lender.exception);
  }
  if (!lender.failure.ok() && status.code != lender.failure.code) {
    plugin_broke(kContract, "it returned the status {}, and not the failure of `workspace`: {}",
                 status.code, lender.failure.message);
  }
  return status;
}

KernelCall::Workspace KernelCall::host_workspace() {
  return [this](uint64_t bytes, void** buffer, uint64_t* offset) {
    const TenonStatus code = given_.workspace(&given_, bytes, buffer, offset);
    if (code != TENON_OK) {
      return Status{code, take_failure(code)};
    }
    const std::scoped_lock lock(ledger.mutex);
    const auto memory = ledger.buffer(call.device, *buffer, "a workspace");
    if (*offset % device->info.alignment != 0 ||
        (memory &&
         (*offset > memory->usable_bytes() || bytes > memory->usable_bytes() - *offset))) {
      host_broke(kContract,
                 "a workspace of {} bytes at offset {} is misaligned, or leaves its buffer", bytes,
                 *offset);
    }
    used.push_back(memory);
    return Status();
  };
}

/// The layer frees the memory of its own copies after a wait, so it cannot rely on one function of
/// a plugin that may be faulty. A failure stays with the stream (EVENT-1).
void KernelCall::wait_by_event() const {
  const TenonDeviceTable& table = ledger.plugin.device;
  tell([&] {
    TenonEvent* event = nullptr;
    if (table.event_create(call.device, &event) != TENON_OK) {
      return;
    }
    if (table.event_record(call.device, event, call.stream) == TENON_OK) {
      table.event_synchronize(call.device, event);
    }
    table.event_destroy(call.device, event);
  });
}

Status KernelCall::wait() const {
  if (!stream) {
    return {};
  }
  wait_by_event();
  try {
    return ask(ledger.plugin,
               [&] { return ledger.plugin.device.stream_synchronize(call.device, call.stream); });
  } catch (Violation& violation) {
    violation.what = "in the `stream_synchronize` that the layer adds, " + violation.what;
    throw;
  }
}

bool KernelCall::wait_for_earlier_work() const {
  const Status status = wait();
  if (!status.ok() && stream->kept_failure.ok()) {
    stream->kept_failure = status;
  }
  return status.ok();
}

Status KernelCall::complete(const std::function<Status()>& launch) const {
  Status launched;
  try {
    launched = launch();
  } catch (...) {
    wait();
    throw;
  }
  Status finished = wait();
  if (finished.ok() || finished.code == TENON_DEVICE_LOST) {
    return finished.ok() ? launched : finished;
  }
  if (launched.code == TENON_DECLINED) {
    plugin_broke("KERNEL-6", "it declined, but had queued work, which failed: {}",
                 finished.message);
  }
  // Any other failure may be that of a copy from another thread.
  if (finished.code == TENON_BAD_INDEX || finished.code == TENON_DIVISION_BY_ZERO) {
    if (finished.message.find(call.op_name) == std::string::npos) {
      plugin_broke("STREAM-3", "the message of its failure lacks the call's op_name, {}: {}",
                   call.op_name, finished.message);
    }
    if (wait().code == finished.code) {
      plugin_broke("STREAM-3", "`stream_synchronize` did not clear the failure: {}",
                   finished.message);
    }
  }
  return launched.ok() ? finished : launched;
}

std::string KernelCall::describe() const {
  const Op& op = entry.op;
  std::string attrs;
  for (size_t i = 0; i < call.attr_count; ++i) {
    const TenonAttr& attr = call.attrs[i];
    if (attr.kind != TENON_ATTR_NONE) {
      attrs += fmt::format("{}{}={}", attrs.empty() ? "; " : ", ", op.attrs[i].name,
                           attr.kind == TENON_ATTR_INT ? fmt::to_string(attr.as.i)
                           : attr.kind == TENON_ATTR_FLOAT
                               ? fmt::to_string(attr.as.f)
                               : to_string(IntArrayRef(attr.as.ints, attr.count)));
    }
  }
  return fmt::format("{}({}{}) -> {}{}", op.name, describe_all(inputs_of(call), op.inputs), attrs,
                     describe_all(outputs_of(call), op.outputs),
                     op.name != call.op_name ? fmt::format(", a piece of {}", call.op_name) : "");
}

}  // namespace tenon::detail::validation
