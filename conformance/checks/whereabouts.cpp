#include "checks/whereabouts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dispatch/op.hpp"

namespace tenon::conformance {
namespace {

Whereabouts own;
Whereabouts* current = &own;

template <auto Member>
struct Traced;

template <class Table, class Returned, class... Arguments, Returned (*Table::*Member)(Arguments...)>
struct Traced<Member> {
  static void install(detail::Plugin& plugin, size_t position) {
    auto& function = std::get<Table&>(std::tie(plugin.device, plugin.allocator)).*Member;
    slot = position;
    original = function;
    function = function != nullptr ? call : nullptr;
  }

  static Returned call(Arguments... arguments) {
    const Inside inside(slot);
    return original(arguments...);
  }

  static inline size_t slot;
  static inline Returned (*original)(Arguments...);
};

struct Function {
  std::string_view name;
  void (*install)(detail::Plugin& plugin, size_t slot) = nullptr;
};

using Device = TenonDeviceTable;
using Allocator = TenonAllocatorTable;

/// A kernel that asks for a workspace is in `allocate` too, so later ones are the inner ones.
constexpr Function kFunctions[] = {
    {"run"},
    {"prepare"},
    {"count", Traced<&Device::count>::install},
    {"describe", Traced<&Device::describe>::install},
    {"open", Traced<&Device::open>::install},
    {"close", Traced<&Device::close>::install},
    {"stream_create", Traced<&Device::stream_create>::install},
    {"stream_destroy", Traced<&Device::stream_destroy>::install},
    {"stream_synchronize", Traced<&Device::stream_synchronize>::install},
    {"stream_wait_event", Traced<&Device::stream_wait_event>::install},
    {"stream_callback", Traced<&Device::stream_callback>::install},
    {"stream_query", Traced<&Device::stream_query>::install},
    {"event_create", Traced<&Device::event_create>::install},
    {"event_destroy", Traced<&Device::event_destroy>::install},
    {"event_record", Traced<&Device::event_record>::install},
    {"event_query", Traced<&Device::event_query>::install},
    {"event_synchronize", Traced<&Device::event_synchronize>::install},
    {"event_elapsed", Traced<&Device::event_elapsed>::install},
    {"allocate", Traced<&Allocator::allocate>::install},
    {"release", Traced<&Allocator::release>::install},
    {"upload", Traced<&Allocator::upload>::install},
    {"download", Traced<&Allocator::download>::install},
    {"copy", Traced<&Allocator::copy>::install},
    {"memory_info", Traced<&Allocator::memory_info>::install},
    {"copy_to_peer", Traced<&Allocator::copy_to_peer>::install},
    {"allocate_pinned", Traced<&Allocator::allocate_pinned>::install},
    {"release_pinned", Traced<&Allocator::release_pinned>::install}};
static_assert(std::size(kFunctions) <= std::tuple_size_v<decltype(Whereabouts::inside)>);

}  // namespace

void Whereabouts::start_case() {
  std::ranges::fill(called, false);
  last_op = refused_op = 0;
  last_kernel = KernelKey{};
}

bool Whereabouts::admit(uint32_t op, KernelKey kernel) {
  for (size_t i = 0; i < barred.size() && barred[i].load().is_set(); ++i) {
    if (barred[i].load() == kernel) {
      refused_op = op;
      refused_dtype = kernel.dtype;
      return false;
    }
  }
  if (op < kOps) {
    called[op] = true;
  }
  last_op = op;
  last_kernel = kernel;
  return true;
}

void Whereabouts::bar(KernelKey kernel) {
  const auto place = std::ranges::find_if(
      barred, [&](KernelKey other) { return other == kernel || !other.is_set(); });
  if (place != barred.end()) {
    *place = kernel;
  }
}

std::vector<std::string> Whereabouts::kernels_called() const {
  std::vector<std::string> names;
  for (uint32_t id = 0; id < kOps; ++id) {
    if (const detail::Op* op = called[id] ? detail::find_op(id) : nullptr) {
      names.emplace_back(op->name);
    }
  }
  return names;
}

std::string Whereabouts::describe() const {
  const detail::Op* op = detail::find_op(last_op);
  const std::string launch = op != nullptr ? fmt::format(", after a launch of {}", op->name) : "";
  for (size_t slot = std::size(kFunctions); slot-- > 0;) {
    const std::string_view name = kFunctions[slot].name;
    if (inside[slot] > 0) {
      // While the host waits, the device runs what was launched.
      return fmt::format("in the plugin's `{}`{}", name,
                         slot <= kInPrepare && op != nullptr ? fmt::format(" of {}", op->name)
                         : name.ends_with("_synchronize")    ? launch
                                                             : "");
    }
  }
  return "between calls of the plugin" + launch;
}

Whereabouts& whereabouts() { return *current; }

void share_whereabouts(Whereabouts& shared) { current = &shared; }

void trace_tables(detail::Plugin& plugin) {
  for (size_t slot = kInPrepare + 1; slot < std::size(kFunctions); ++slot) {
    kFunctions[slot].install(plugin, slot);
  }
}

}  // namespace tenon::conformance
