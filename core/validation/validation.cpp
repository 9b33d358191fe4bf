#include "validation/validation.hpp"

#include <array>
#include <atomic>
#include <utility>

#include "validation/tables.hpp"

namespace tenon::detail {
namespace {

using namespace validation;

// The tables' functions have no argument that could lead to a ledger, and handles stay the plugin's
// own, for its extensions to use. So each plugin gets functions of its own, from a fixed stock.
constexpr size_t kSlots = 16;
std::array<Ledger*, kSlots> ledgers;
std::atomic<size_t> slots_taken = 0;

template <auto kCheck>
struct Entrance;

template <class Result, class... Arguments, Result (*kCheck)(Ledger&, Arguments...)>
struct Entrance<kCheck> {
  [[gnu::noinline]] static auto enter(Ledger& ledger, Arguments... arguments) {
    const auto body = [&] { return kCheck(ledger, arguments...); };
    if constexpr (std::is_void_v<Result>) {
      serve_host(ledger.plugin, name.load(), body);
    } else {
      return answer_host(ledger.plugin, name.load(), body);
    }
  }

  template <size_t kSlot>
  static auto from_slot(Arguments... arguments) {
    return enter(*ledgers[kSlot], arguments...);
  }

  /// Leaves a function that the plugin lacks null.
  template <class Function, size_t... kSlot>
  static void wrap(Function& function, size_t slot, const char* function_name,
                   std::index_sequence<kSlot...>) {
    name = function_name;
    function =
        function != nullptr ? std::array<Function, kSlots>{from_slot<kSlot>...}[slot] : nullptr;
  }

  static inline std::atomic<const char*> name;
};

const LoadStep step(LoadStage::validate, [](Plugin& plugin) {
  if (settings().validation != Validation::off) {
    install_validation(plugin, settings().validation);
  }
});

}  // namespace

void install_validation(Plugin& plugin, Validation level) {
  const size_t slot = slots_taken++;
  if (slot >= kSlots) {
    fail("TENON_VALIDATE can check {} plugins in one process, and this is one more", kSlots);
  }
  Ledger& ledger = *(ledgers[slot] = new Ledger(plugin, level));

#define TENON_WRAP(table, function)                                            \
  Entrance<validation::function>::wrap(plugin.table.function, slot, #function, \
                                       std::make_index_sequence<kSlots>())
  TENON_WRAP(device, count);
  TENON_WRAP(device, describe);
  TENON_WRAP(device, open);
  TENON_WRAP(device, close);
  TENON_WRAP(device, stream_create);
  TENON_WRAP(device, stream_destroy);
  TENON_WRAP(device, stream_synchronize);
  TENON_WRAP(device, stream_wait_event);
  TENON_WRAP(device, stream_callback);
  TENON_WRAP(device, stream_query);
  TENON_WRAP(device, event_create);
  TENON_WRAP(device, event_destroy);
  TENON_WRAP(device, event_record);
  TENON_WRAP(device, event_query);
  TENON_WRAP(device, event_synchronize);
  TENON_WRAP(device, event_elapsed);
  TENON_WRAP(allocator, allocate);
  TENON_WRAP(allocator, release);
  TENON_WRAP(allocator, upload);
  TENON_WRAP(allocator, download);
  TENON_WRAP(allocator, copy);
  TENON_WRAP(allocator, memory_info);
  TENON_WRAP(allocator, copy_to_peer);
  TENON_WRAP(allocator, allocate_pinned);
  TENON_WRAP(allocator, release_pinned);
#undef TENON_WRAP

  for (size_t i = 0; i < plugin.kernels.size(); ++i) {
    wrap_kernel(ledger, ledger.plugin.kernels[i], plugin.kernels[i]);
  }
}

}  // namespace tenon::detail
