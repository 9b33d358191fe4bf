#include "runtime/plugin.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <list>
#include <mutex>
#include <optional>

#include "runtime/fail.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/log.hpp"
#include "runtime/plugin_options.hpp"
#include "runtime/settings.hpp"
#include "runtime/shared_object.hpp"
#include "runtime/tables.hpp"

namespace tenon::detail {
namespace {

constexpr uint64_t kDefaultAlignment = 64;
constexpr uint64_t kMaxAlignment = uint64_t{1} << 21;
constexpr uint32_t kKnownDeviceFlags = 2 * TENON_DEVICE_SHAPED_BUFFERS - 1;
constexpr uint32_t kKnownNumerics = 2 * TENON_NUMERICS_OWN_GENERATOR - 1;
/// Those that a later version may assign. The rest are for vendors.
constexpr TenonDTypes kLaterDTypes = (TENON_DTYPE(48) - 1) & ~TENON_DTYPES_ALL;
constexpr uint32_t kKnownKernelFlags = 2 * TENON_KERNEL_REDUCED_PRECISION - 1;

constinit std::array<void (*)(Plugin&), static_cast<size_t>(LoadStage::validate) + 1> load_steps{};

/// Masks are bool, random bits int32 and indices int64, and 16-bit floats are computed in float32.
TenonDTypes with_needed_dtypes(TenonDTypes declared) {
  const bool has_half =
      (declared & (TENON_DTYPE(TENON_FLOAT16) | TENON_DTYPE(TENON_BFLOAT16))) != 0;
  return (declared & TENON_DTYPES_ALL) | TENON_DTYPE(TENON_BOOL) | TENON_DTYPE(TENON_INT32) |
         TENON_DTYPE(TENON_INT64) | (has_half ? TENON_DTYPE(TENON_FLOAT32) : 0);
}

/// Whether this host can keep all that the entry asks of it (ABI-2).
bool is_understood(const TenonKernel& kernel) {
  return kernel.layout <= TENON_LAYOUT_WHOLE && (kernel.flags & ~kKnownKernelFlags) == 0;
}

struct Function {
  const char* name;
  bool present;
};

void require(std::string_view table, std::string_view why, std::initializer_list<Function> all) {
  for (const Function& function : all) {
    if (!function.present) {
      fail("its {} table lacks `{}`, which {}", table, function.name, why);
    }
  }
}

TenonDeviceTable read_device_table(const TenonDeviceTable* given) {
  const auto table = read_table(given, "device table", offsetof(TenonDeviceTable, open));
  require("device", "is required",
          {{"count", table.count != nullptr}, {"describe", table.describe != nullptr}});
  const std::initializer_list<Function> asynchronous = {
      {"stream_create", table.stream_create != nullptr},
      {"stream_destroy", table.stream_destroy != nullptr},
      {"stream_synchronize", table.stream_synchronize != nullptr},
      {"stream_wait_event", table.stream_wait_event != nullptr},
      {"event_create", table.event_create != nullptr},
      {"event_destroy", table.event_destroy != nullptr},
      {"event_record", table.event_record != nullptr},
      {"event_query", table.event_query != nullptr},
      {"event_synchronize", table.event_synchronize != nullptr},
  };
  if (std::ranges::any_of(asynchronous, &Function::present)) {
    require("device", "a device with streams or events must have", asynchronous);
  }
  return table;
}

TenonAllocatorTable read_allocator_table(const TenonAllocatorTable* given) {
  const auto table =
      read_table(given, "allocator table", offsetof(TenonAllocatorTable, memory_info));
  require("allocator", "is required",
          {{"allocate", table.allocate != nullptr},
           {"release", table.release != nullptr},
           {"upload", table.upload != nullptr},
           {"download", table.download != nullptr},
           {"copy", table.copy != nullptr}});
  if (table.allocate_pinned != nullptr || table.release_pinned != nullptr) {
    require("allocator", "a plugin with pinned memory must have",
            {{"allocate_pinned", table.allocate_pinned != nullptr},
             {"release_pinned", table.release_pinned != nullptr}});
  }
  return table;
}

std::string entry_name(size_t index, uint32_t op) {
  return fmt::format("kernel entry {} (op {})", index, op);
}

TenonKernel read_kernel(const TenonPlugin& plugin, uint32_t index) {
  const auto* entry = reinterpret_cast<const TenonKernel*>(
      reinterpret_cast<const char*>(plugin.kernels) + size_t{index} * plugin.kernel_stride);
  const std::string what = entry->struct_size >= offsetof(TenonKernel, dtypes)
                               ? entry_name(index, entry->op)
                               : fmt::format("kernel entry {}", index);
  if (entry->struct_size > plugin.kernel_stride) {
    fail("its {} has a struct_size of {}, but kernel_stride is {}", what, entry->struct_size,
         plugin.kernel_stride);
  }
  TenonKernel kernel = read_table(entry, what, offsetof(TenonKernel, layout));
  if (kernel.op == 0 || kernel.dtypes == 0 || kernel.run == nullptr) {
    fail("its {} lacks `{}`, which is required", what,
         kernel.op == 0 ? "op" : (kernel.dtypes == 0 ? "dtypes" : "run"));
  }
  if (kernel.alignment != 0 && !std::has_single_bit(kernel.alignment)) {
    fail("its {} has an alignment of {}, which is no power of two", what, kernel.alignment);
  }
  if (!is_understood(kernel) && plugin.abi_minor <= TENON_ABI_MINOR) {
    fail("its {} has the layout {} and the flags {:#x}; expected TENON_LAYOUT_* and TENON_KERNEL_*",
         what, kernel.layout, kernel.flags);
  }
  kernel.max_rank = kernel.max_rank == 0 ? TENON_MAX_RANK : kernel.max_rank;
  kernel.alignment = std::max(kernel.alignment, 1U);
  return kernel;
}

std::vector<TenonKernel> read_kernels(const TenonPlugin& plugin) {
  if (plugin.kernel_count != 0 && plugin.kernels == nullptr) {
    fail("its kernel_count is {}, but `kernels` is NULL", plugin.kernel_count);
  }
  std::vector<TenonKernel> kernels;
  for (uint32_t index = 0; index < plugin.kernel_count; ++index) {
    const TenonKernel kernel = read_kernel(plugin, index);
    if (is_understood(kernel)) {
      kernels.push_back(kernel);
    }
  }
  return kernels;
}

TenonPlugin initialise(const std::filesystem::path& path) {
  const auto init =
      reinterpret_cast<decltype(&tenon_plugin_init)>(load_symbol(path, "tenon_plugin_init"));
  const TenonPlugin* given = nullptr;
  if (const TenonStatus status = init(&host_services, &given); status != TENON_OK) {
    fail("tenon_plugin_init failed: {}", take_failure(status));
  }
  // The version comes first: under another major, the rest may mean anything.
  if (given != nullptr && given->struct_size >= offsetof(TenonPlugin, kernel_stride) &&
      given->abi_major != TENON_ABI_MAJOR) {
    fail("it speaks ABI {}.{}, and this Tenon speaks {}.{} (ABI-2). {}", given->abi_major,
         given->abi_minor, TENON_ABI_MAJOR, TENON_ABI_MINOR,
         given->abi_major > TENON_ABI_MAJOR ? "It needs a newer Tenon."
                                            : "Start its TenonPlugin with TENON_PLUGIN_HEADER.");
  }
  return read_table(given, "TenonPlugin", offsetof(TenonPlugin, kernels));
}

Plugin read_plugin(const std::filesystem::path& path) {
  const TenonPlugin tables = initialise(path);
  if (tables.name == nullptr || !is_plugin_name(tables.name)) {
    fail("its name must be lower-case letters, digits and _, with a letter first");
  }
  Plugin plugin{.path = path,
                .name = tables.name,
                .version = tables.version != nullptr ? tables.version : "",
                .abi_minor = tables.abi_minor,
                .device = read_device_table(tables.device),
                .allocator = read_allocator_table(tables.allocator),
                .kernels = read_kernels(tables)};
  if ((plugin.device.reserved | plugin.allocator.reserved) != 0 &&
      plugin.abi_minor <= TENON_ABI_MINOR) {
    fail("`reserved` in its {} table is not 0 (ABI-1)",
         plugin.device.reserved != 0 ? "device" : "allocator");
  }
  for (const auto* entry = tables.extensions; entry != nullptr && *entry != nullptr; ++entry) {
    if ((*entry)->struct_size < sizeof(TenonExtension) || (*entry)->name == nullptr) {
      fail("its extension {} has no name or no struct_size", plugin.extensions.size());
    }
    plugin.extensions.push_back(*entry);
  }
  log_line(TENON_LOG_INFO, fmt::format("loaded {} from {}, with {} kernel entries", plugin.name,
                                       path.string(), plugin.kernels.size()));
  load_options(plugin);
  for (const auto apply : load_steps) {
    apply(plugin);
  }
  return plugin;
}

struct Attempt {
  std::filesystem::path path;
  std::optional<Plugin> plugin;
  std::string failure;
};

struct Attempts {
  Attempts() { free_after_fork(mutex); }

  std::mutex mutex;
  std::list<Attempt> all;
};

Attempts& attempts() {
  static auto* const instance = new Attempts;
  return *instance;
}

}  // namespace

LoadStep::LoadStep(LoadStage stage, void (*apply)(Plugin&)) {
  load_steps[static_cast<size_t>(stage)] = apply;
}

bool is_plugin_name(std::string_view name) {
  return !name.empty() && name[0] >= 'a' && name[0] <= 'z' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

const Plugin& load_plugin(const std::filesystem::path& path) {
  // A bad variable is reported here, and not from inside a plugin's call of a host service.
  settings();
  if (path.native().find('\0') != std::string::npos) {
    fail<SetupError>("a plugin's path cannot hold a NUL character");
  }
  const std::filesystem::path absolute = std::filesystem::absolute(path).lexically_normal();
  const std::scoped_lock lock(attempts().mutex);
  std::list<Attempt>& all = attempts().all;
  auto found = std::ranges::find_if(all, [&](const Attempt& attempt) {
    std::error_code unreadable;
    return std::filesystem::equivalent(attempt.path, absolute, unreadable);
  });
  if (found == all.end()) {
    // A child keeps this failure if it is forked meanwhile.
    found = all.insert(all.end(), {.path = absolute, .failure = "its loading was cut short"});
    try {
      found->plugin = read_plugin(absolute);
    } catch (const Error& error) {
      // No later call would find the attempt again.
      if (std::error_code missing; !std::filesystem::exists(absolute, missing)) {
        all.erase(found);
        fail<SetupError>("{}: {}", absolute.string(), error.what());
      }
      found->failure = error.what();
    }
  }
  const Attempt& attempt = *found;
  if (!attempt.plugin) {
    fail<SetupError>("{}: {}", absolute.string(), attempt.failure);
  }
  return *attempt.plugin;
}

const Plugin* loaded_plugin(std::string_view name) {
  const std::scoped_lock lock(attempts().mutex);
  for (const Attempt& attempt : attempts().all) {
    if (attempt.plugin && attempt.plugin->name == name) {
      return &*attempt.plugin;
    }
  }
  return nullptr;
}

int Plugin::device_count() const {
  options->freeze();
  int32_t count = 0;
  if (const TenonStatus status = device.count(&count); status != TENON_OK) {
    fail<SetupError>("{}: it has no devices: {}", path.string(), take_failure(status));
  }
  return std::max(count, 0);
}

TenonDeviceInfo Plugin::describe(int index) const {
  options->freeze();
  TenonDeviceInfo info{.struct_size = sizeof info};
  if (const TenonStatus status = device.describe(index, &info); status != TENON_OK) {
    fail<SetupError>("{}: cannot describe device {}: {}", path.string(), index,
                     take_failure(status));
  }
  // Accepted today, such a bit would declare something unmeant once a later version assigns it.
  if (abi_minor <= TENON_ABI_MINOR &&
      ((info.dtypes & kLaterDTypes) != 0 || (info.numerics & ~kKnownNumerics) != 0)) {
    fail<SetupError>(
        "{}: device {} has the dtypes {:#x} and the numerics {:#x}; expected only TENON_DTYPE() of "
        "dtypes that exist, and TENON_NUMERICS_* (ABI-1)",
        path.string(), index, info.dtypes, info.numerics);
  }
  info.name[sizeof info.name - 1] = '\0';
  info.numerics &= kKnownNumerics;
  info.dtypes = info.dtypes == 0 ? TENON_DTYPES_ALL : with_needed_dtypes(info.dtypes);
  info.alignment = info.alignment == 0 ? kDefaultAlignment : info.alignment;
  info.max_allocation = info.max_allocation == 0 ? UINT64_MAX : info.max_allocation;
  if (info.dl_device_type == 0) {
    info.dl_device_type = (info.flags & TENON_DEVICE_HOST_ADDRESSABLE) != 0 ? kDLCPU : kDLExtDev;
  }
  if (!std::has_single_bit(info.alignment) || info.alignment > kMaxAlignment) {
    fail<SetupError>("{}: device {} has an alignment of {}; expected a power of two up to {}",
                     path.string(), index, info.alignment, kMaxAlignment);
  }
  if ((info.flags & ~kKnownDeviceFlags) != 0) {
    fail<SetupError>("{}: device {} has the flags {:#x}, which this Tenon does not know (ABI-2)",
                     path.string(), index, info.flags & ~kKnownDeviceFlags);
  }
  const bool shaped = (info.flags & TENON_DEVICE_SHAPED_BUFFERS) != 0;
  if (shaped && (info.flags & TENON_DEVICE_HOST_ADDRESSABLE) != 0) {
    fail<SetupError>("{}: device {} has shaped buffers, so it cannot be host-addressable",
                     path.string(), index);
  }
  for (size_t entry = 0; entry < kernels.size(); ++entry) {
    const TenonKernel& kernel = kernels[entry];
    if (kernel.layout == TENON_LAYOUT_WHOLE && !shaped) {
      fail<SetupError>(
          "{}: its {} takes whole buffers, but device {} lacks TENON_DEVICE_SHAPED_BUFFERS",
          path.string(), entry_name(entry, kernel.op), index);
    }
    if (kernel.alignment > info.alignment) {
      fail<SetupError>("{}: its {} asks for an alignment of {}, but device {} gives only {}",
                       path.string(), entry_name(entry, kernel.op), kernel.alignment, index,
                       info.alignment);
    }
  }
  return info;
}

}  // namespace tenon::detail
