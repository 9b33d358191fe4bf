// The kernel table, and what every entry of it runs inside.
#include <array>

#include "base/table.hpp"
#include "host/tables.hpp"

namespace tenon::gpu {
namespace {

using Entries = std::vector<TenonKernel>;

auto& by_preference() {
  static std::array<Entries, static_cast<size_t>(Preference::general) + 1> entries;
  return entries;
}

void run_body(const TenonCall* call, void** plan, TenonStatus (*body)(const TenonCall&, void**),
              TenonStatus* status) {
  const DeviceScope scope(*call->device);
  *status = body(*call, plan);
}

}  // namespace

Registration::Registration(Preference preference, std::initializer_list<TenonKernel> entries) {
  Entries& known = by_preference()[static_cast<size_t>(preference)];
  known.insert(known.end(), entries);
}

std::span<const TenonKernel> kernel_table() {
  // Never destroyed (ABI-5).
  static const Entries* const table = [] {
    auto* all = new Entries;
    for (const Entries& entries : by_preference()) {
      all->insert(all->end(), entries.begin(), entries.end());
    }
    return all;
  }();
  return *table;
}

TenonStatus on_device(const TenonCall& call, void** plan,
                      TenonStatus (*body)(const TenonCall&, void**)) noexcept {
  TenonStatus returned = TENON_OK;
  const TenonStatus thrown = sdk::guarded<run_body>(&call, plan, body, &returned);
  return thrown != TENON_OK ? thrown : returned;
}

}  // namespace tenon::gpu
