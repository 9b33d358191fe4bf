// A Level Zero driver for tests, which runs kernels on PoCL. It has only the functions that the
// plugin calls. Where the specification says what an application must do, it checks, and aborts.
#pragma once

#include <ze_ddi.h>

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace emulator::ze {

using Where = std::source_location;

[[noreturn]] void violation(std::string_view rule, Where where = Where::current());

inline void require(bool holds, std::string_view rule, Where where = Where::current()) {
  if (!holds) {
    violation(rule, where);
  }
}

template <class Struct>
void require_type(const Struct* given, ze_structure_type_t type, Where where = Where::current()) {
  require(given->stype == type, "a struct has the wrong stype", where);
  require(given->pNext == nullptr, "this driver has no extension for a pNext", where);
}

/// Whether TENON_EMULATOR_FAULT is `name`.
bool has_fault(std::string_view name);

/// One lock covers the whole driver. Every entry point holds it, except while it waits.
struct State {
  std::mutex mutex;
  std::condition_variable_any changed;
  bool lost = false;
};
State& state();

/// The live objects of one kind. A queued command shares in owning those that it refers to.
template <class Object, class Handle>
struct Handles {
  static Handle add(Object object) {
    auto owned = std::make_shared<Object>(std::move(object));
    const auto handle = reinterpret_cast<Handle>(owned.get());
    live().emplace(handle, std::move(owned));
    return handle;
  }

  static const std::shared_ptr<Object>& find(Handle handle, Where where = Where::current()) {
    const auto found = live().find(handle);
    require(found != live().end(), "a handle is stale, or of another kind", where);
    return found->second;
  }

  static ze_result_t remove(Handle handle, Where where = Where::current()) {
    require(find(handle, where).use_count() == 1 || state().lost, "the object is still in use",
            where);
    live().erase(handle);
    return ZE_RESULT_SUCCESS;
  }

 private:
  static auto& live() {
    static auto& objects = *new std::map<Handle, std::shared_ptr<Object>>;
    return objects;
  }
};

// ---- devices.cpp

struct Device {
  const char* name;
  bool has_float64;
  uint32_t slices;
  uint32_t max_groups;
  uint64_t memory_bytes;
  uint64_t max_allocation;
  uint64_t resident_bytes = 0;
};

constexpr uint32_t kMaxGroupSize = 256;
constexpr uint32_t kMaxLocalBytes = 64 << 10;
constexpr uint32_t kMaxArgumentBytes = 1024;
constexpr uint32_t kComputeQueueGroup = 1;
constexpr uint32_t kMaxPatternBytes = 4;

Device& device_of(ze_device_handle_t handle, Where where = Where::current());
uint64_t read_timestamp();

struct Context {};
using Contexts = Handles<Context, ze_context_handle_t>;

// ---- memory.cpp

struct Allocation;

struct Access {
  std::byte* address;                  ///< for the host
  std::shared_ptr<Allocation> in_use;  ///< null for memory that the driver did not allocate
  const Device* device = nullptr;      ///< null for the host's memory
};

/// The bytes must lie in one allocation of the context, or be ordinary memory.
Access access(const void* address, uint64_t bytes, const Context& context,
              Where where = Where::current());

// ---- kernels.cpp

/// Takes the kernel's arguments as they are now.
std::function<void()> prepare_launch(ze_kernel_handle_t handle, const ze_group_count_t& groups,
                                     const Context& context, const Device& device);

// ---- Each file's entries of the loader's tables

void add_devices(ze_dditable_t& tables);
void add_memory(ze_dditable_t& tables);
void add_kernels(ze_dditable_t& tables);
void add_commands(ze_dditable_t& tables);

template <auto function, class... Arguments>
ze_result_t locked(Arguments... arguments) {
  const std::lock_guard lock(state().mutex);
  return function(arguments...);
}

}  // namespace emulator::ze
