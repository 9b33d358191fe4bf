#include "device/grid.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <emulator/threads.hpp>
#include <map>
#include <memory>

#include "device/block.hpp"
#include "device/sanitizer.hpp"
#include "device/symbols.hpp"

namespace emulator {

Position position;

/// The `__shared__` variables of one function.
struct SharedVariables {
  std::vector<std::span<std::byte>> ranges;
  uint64_t block_serial = 0;
};

namespace {

thread_local bool is_in_kernel = false;
size_t shared_limit_now = 0;
size_t shared_in_use = 0;

SharedVariables* find_shared(const SharedMarker& marker) {
  static auto& known = *new std::map<std::byte*, SharedVariables>;
  const std::vector<std::span<std::byte>> ranges = statics_beside(&marker);
  SharedVariables& variables = known[ranges.empty() ? nullptr : ranges.front().data()];
  variables.ranges = ranges;
  return &variables;
}

std::string text(Dim3 index) {
  return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
         std::to_string(index.z) + ")";
}

}  // namespace

void claim_shared(SharedMarker& marker) {
  if (marker.variables == nullptr) {
    marker.variables = find_shared(marker);
  }
  marker.block_serial = position.block_serial;
  if (marker.variables->block_serial == position.block_serial) {
    return;
  }
  marker.variables->block_serial = position.block_serial;
  for (const std::span<std::byte> range : marker.variables->ranges) {
    std::memset(range.data(), kPoison, range.size());
    shared_in_use += range.size();
  }
  if (shared_in_use > shared_limit_now) {
    end_block({kLaunchOutOfResources, "static and dynamic shared memory come to " +
                                          std::to_string(shared_in_use) + " bytes, of at most " +
                                          std::to_string(shared_limit_now)});
  }
}

void trap(Error error, const char* what, Site site) {
  end_block({error, what + (" at " + text(site)) + " in thread " + text(position.thread)});
}

void run_grid(const Launch& launch, int warp_size, size_t shared_limit) {
  const auto shared = std::make_unique<unsigned char[]>(launch.dynamic_shared);
  position.block_size = launch.block;
  position.grid_size = launch.grid;
  position.warp_size = warp_size;
  position.dynamic_shared = shared.get();
  shared_limit_now = shared_limit;
  prepare_blocks(launch);
  const uint64_t count = uint64_t{launch.grid.x} * launch.grid.y * launch.grid.z;
  for (uint64_t turn = 0; turn < count; ++turn) {
    position.block = unflatten(is_reversed() ? count - 1 - turn : turn, launch.grid);
    ++position.block_serial;
    shared_in_use = launch.dynamic_shared;
    std::memset(shared.get(), kPoison, launch.dynamic_shared);
    is_in_kernel = true;
    const std::optional<Fault> fault = run_block();
    is_in_kernel = false;
    if (fault) {
      throw Fault{fault->error,
                  name_of(launch.kernel) + ", block " + text(position.block) + ": " + fault->what};
    }
  }
}

}  // namespace emulator

/// Code that is compiled with -fsanitize=alignment calls this. `source` starts with its place.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void __ubsan_handle_type_mismatch_v1(const emulator::Site* source, void* /*address*/) {
  if (emulator::is_in_kernel) {
    emulator::trap(emulator::kMisalignedAddress, "a misaligned access", *source);
  }
  std::fprintf(stderr, "%s:%d: a misaligned access in host code\n", source->file, source->line);
  std::abort();
}
