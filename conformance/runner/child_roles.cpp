#include "runner/child_roles.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <functional>
#include <tenon/fallback.hpp>

#include "cases/wire.hpp"
#include "checks/checks.hpp"
#include "checks/oracle.hpp"
#include "dispatch/declared_op.hpp"
#include "runner/operand_files.hpp"
#include "runner/shared_page.hpp"
#include "runner/text.hpp"
#include "runtime/plugin_options.hpp"
#include "runtime/settings.hpp"

namespace tenon::conformance {
namespace {

constexpr const char* kProbeFile = "__probe_file";
constexpr const char* kProbeSelected = "__probe_selected";
constexpr const char* kOpenSelected = "__open_selected";

BackendInfo describe(const detail::Plugin& plugin, int selected) {
  BackendInfo info{.path = plugin.path,
                   .name = plugin.name,
                   .version = printable(plugin.version),
                   .abi_minor = plugin.abi_minor,
                   .selected = selected,
                   .asynchronous = plugin.is_asynchronous(),
                   .has_close = plugin.device.open != nullptr && plugin.device.close != nullptr,
                   .has_peer_copies = plugin.allocator.copy_to_peer != nullptr,
                   .has_pinned = plugin.allocator.allocate_pinned != nullptr};
  info.has_callbacks = info.asynchronous && plugin.device.stream_callback != nullptr;
  info.has_event_elapsed = info.asynchronous && plugin.device.event_elapsed != nullptr;
  for (int index = 0, count = plugin.device_count(); index < count; ++index) {
    const TenonDeviceInfo device = plugin.describe(index);
    info.devices.push_back({printable(device.name), device.dtypes, device.max_allocation,
                            (device.flags & TENON_DEVICE_HOST_ADDRESSABLE) != 0,
                            (device.flags & TENON_DEVICE_SHAPED_BUFFERS) != 0, device.numerics});
    info.borrows_host_memory |=
        index == selected && (device.flags & TENON_DEVICE_BORROWS_HOST_MEMORY) != 0;
  }
  for (const TenonKernel& kernel : plugin.kernels) {
    info.has_plans |= kernel.prepare != nullptr && kernel.dtypes != 0;
    info.kernels.push_back(
        {kernel.op, kernel.dtypes, kernel.layout, kernel.flags, kernel.max_rank});
  }
  for (const TenonExtension* table : plugin.extensions) {
    info.extensions.push_back(printable(table->name));
  }
  for (const detail::OptionInfo& option : plugin.options->list()) {
    info.options.push_back({option.name, printable(option.value), printable(option.default_value),
                            printable(option.expected), printable(option.help)});
  }
  for (const auto& op : plugin.vendor_ops) {
    info.vendor_ops.push_back(
        {op->id, op->written_signature, printable(op->doc), op->dtypes,
         std::string(op->backward.op != nullptr ? op->backward.op->name : "")});
  }
  info.disabled_kernels = plugin.disabled_kernels;
  info.validated = detail::settings().validation != detail::Validation::off;
  return info;
}

BackendInfo probe_here(std::span<char*> arguments) {
  try {
    const std::string_view role = arguments[0];
    if (role == kProbeFile) {
      return describe(detail::load_plugin(detail::PluginFile{arguments[1], arguments[2]}), 0);
    }
    const detail::Backend backend = detail::selected_backend();
    if (role == kOpenSelected) {
      default_device();
      host_device();
      oracle_device();
    }
    return describe(backend.plugin, backend.index);
  } catch (const std::exception& error) {
    return {.error = printable(error.what())};
  }
}

Result run_watched(const Case& c) {
  whereabouts().start_case();
  Result result = run_case(c);
  if (const uint32_t op = whereabouts().refused_op; op != 0) {
    return {.outcome = Outcome::barred,
            .message = fmt::format("it needs the {} kernel of {}, which keeps hanging",
                                   static_cast<DType>(whereabouts().refused_dtype.load()),
                                   detail::find_op(op)->name)};
  }
  if (result.outcome == Outcome::failed) {
    result.kernels = whereabouts().kernels_called();
  }
  return result;
}

void work(Channel& channel, const std::function<Result(const Case&)>& answer) {
  // The report counts what fell back.
  if (fallback_policy() == FallbackPolicy::warn) {
    set_fallback_policy(FallbackPolicy::allow);
  }
  while (channel.receive()) {
    while (const std::optional<std::string> line = channel.take_line()) {
      Result result = answer(deserialise<Case>(*line));
      result.message = printable(result.message);
      channel.send(serialise(result));
    }
  }
}

/// `what` names the file, in case the child cannot.
BackendInfo ask_child(const std::vector<std::string>& arguments, const std::string& what,
                      Seconds timeout) {
  ChildProcess child(arguments);
  const Clock::time_point deadline = deadline_in(timeout);
  const auto failure = [&](const std::string& how) {
    return BackendInfo{.error = printable(what) + ": the process that loaded it " + how};
  };
  while (Clock::now() < deadline) {
    if (wait_for_input({&child.channel()}, deadline)[0] && !child.channel().receive()) {
      return failure(child.finish(timeout).value_or("exited"));
    }
    if (const std::optional<std::string> line = child.channel().take_line()) {
      // How it ends is for the workers to find out. It only has to let go of the device.
      child.finish(timeout);
      return deserialise<BackendInfo>(*line);
    }
  }
  return failure(fmt::format("gave no answer within {:g} s", timeout.count()));
}

/// "TENON_BACKEND=acme: /opt/libtenon_acme.so", without loading anything.
std::string selected_file() {
  const std::string text = detail::environment("TENON_BACKEND").value_or("cpu");
  for (const detail::PluginFile& file : detail::find_plugin_files()) {
    if (file.name == text.substr(0, text.find(':'))) {
      return fmt::format("TENON_BACKEND={}: {}", text, file.path.string());
    }
  }
  return "TENON_BACKEND=" + text;
}

}  // namespace

std::optional<int> serve_if_child(int argc, char** argv) {
  const std::string_view role = argc > 1 ? argv[1] : "";
  const int wanted = role == kProbeFile                                                       ? 4
                     : role == kExporterRole                                                  ? 3
                     : role == kWorkerRole || role == kProbeSelected || role == kOpenSelected ? 2
                                                                                              : -1;
  if (argc != wanted) {
    return std::nullopt;
  }
  // A plugin that hangs must not outlive the run, and one that starts programs must not keep the
  // socket open after a crash.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kChannelDescriptor, F_SETFD, FD_CLOEXEC);
  // What a plugin prints just before it crashes is often the best clue.
  setvbuf(stdout, nullptr, _IOLBF, 0);
  Channel channel(kChannelDescriptor);
  if (role == kWorkerRole) {
    SharedPage::adopt();
    work(channel, run_watched);
  } else if (role == kExporterRole) {
    work(channel, [&](const Case& c) { return save_operands(c, argv[2]); });
  } else {
    channel.send(serialise(probe_here({argv + 1, argv + argc})));
  }
  return 0;
}

BackendInfo probe_file(const detail::PluginFile& file, Seconds timeout) {
  return ask_child({kProbeFile, file.name, file.path}, file.path, timeout);
}

BackendInfo probe_selected(Seconds timeout) {
  return ask_child({kProbeSelected}, selected_file(), timeout);
}

BackendInfo require_selected(Seconds timeout) {
  BackendInfo info = ask_child({kOpenSelected}, selected_file(), timeout);
  if (!info.error.empty()) {
    throw SetupError(info.error);
  }
  return info;
}

}  // namespace tenon::conformance
