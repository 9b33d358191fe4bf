#include <fmt/ranges.h>

#include <filesystem>
#include <tenon/error.hpp>

#include "command.hpp"
#include "options.hpp"
#include "runner/child_roles.hpp"
#include "runner/text.hpp"
#include "runtime/settings.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

void print_devices(const BackendInfo& backend, std::optional<int> selected) {
  fmt::print("  {}ABI {}.{}, {} kernel entries\n",
             backend.version.empty() ? "" : fmt::format("version {}, ", backend.version),
             TENON_ABI_MAJOR, backend.abi_minor, backend.kernels.size());
  if (backend.devices.empty()) {
    fmt::print("  cannot be used: it has no devices\n");
  }
  for (int index = 0; index < std::ssize(backend.devices); ++index) {
    const DeviceDescription& device = backend.devices[index];
    fmt::print("  {}:{}  {}; {}; dtypes: {}{}\n", backend.name, index,
               device.name.empty() ? "unnamed" : device.name,
               backend.asynchronous ? "asynchronous" : "synchronous", dtype_summary(device.dtypes),
               selected == index ? "  (selected)" : "");
    if (const auto declared = declarations(backend, index); !declared.empty()) {
      fmt::print("    declares {}\n", fmt::join(declared, "; "));
    }
  }
  if (!backend.extensions.empty()) {
    fmt::print("  extensions: {}\n", fmt::join(backend.extensions, ", "));
  }
  for (const OptionDescription& option : backend.options) {
    fmt::print("  option {}={}{}: {}\n    {}\n", option.name, option.value,
               option.value != option.default_value
                   ? fmt::format(" (default {})", option.default_value)
                   : "",
               option.expected, option.help);
  }
  for (const VendorOpDescription& op : backend.vendor_ops) {
    fmt::print("  op {}\n", op.signature);
  }
  if (!backend.disabled_kernels.empty()) {
    fmt::print("  {}\n", describe_disabled(backend.disabled_kernels));
  }
}

void list_backends(double timeout) {
  // A variable that makes no sense is one error, and not one for each plugin.
  detail::settings();
  const BackendInfo selected = probe_selected(Seconds(timeout));
  bool selected_was_listed = false;
  for (const detail::PluginFile& file : detail::find_plugin_files()) {
    const std::string path =
        printable(std::filesystem::absolute(file.path).lexically_normal().string());
    fmt::print("{}  {}\n", printable(file.name), path);
    std::fflush(stdout);
    if (file.shadowed) {
      fmt::print("  shadowed by the file of that name in an earlier folder\n");
      continue;
    }
    std::error_code missing;
    if (selected.error.empty() && std::filesystem::equivalent(file.path, selected.path, missing)) {
      print_devices(selected, selected.selected);
      selected_was_listed = true;
    } else if (const BackendInfo backend = probe_file(file, Seconds(timeout));
               backend.error.empty()) {
      print_devices(backend, std::nullopt);
    } else {
      const bool repeats_path = backend.error.starts_with(path + ": ");
      fmt::print("  cannot be used: {}\n",
                 backend.error.substr(repeats_path ? path.size() + 2 : 0));
    }
  }
  if (!selected.error.empty()) {
    throw SetupError(selected.error);
  }
  if (!selected_was_listed) {
    fmt::print("{}  {}\n", selected.name, printable(selected.path));
    print_devices(selected, selected.selected);
  }
}

const Command backends_command("backends", [](CLI::App& command) -> Action {
  const auto timeout = std::make_shared<double>(10);
  command.description("List each plugin with its devices, or why it cannot be used");
  add_seconds(command, "--timeout", *timeout,
              "Give up on a plugin that takes longer (default: 10)");
  return [=] {
    list_backends(*timeout);
    return 0;
  };
});

}  // namespace
}  // namespace tenon::cli
