// Command lists and events. Work runs as late as it may: when the host waits for an event behind
// it, or asks about that event a second time. Commands without a barrier between them run last
// first.
#include <algorithm>
#include <cstring>
#include <deque>
#include <iterator>
#include <ranges>
#include <utility>

#include "driver.hpp"

namespace emulator::ze {
namespace {

struct Pool {
  const Context* context;
  bool host_visible;
  std::vector<bool> taken;
};

struct List;

struct Event {
  std::shared_ptr<Pool> pool;
  bool flushes_for_host;
  bool signalled = false;
  bool asked = false;
  List* signaller = nullptr;
};

/// Work, or else a barrier.
struct Command {
  std::function<void()> work;
  std::shared_ptr<Event> signal;
  std::vector<std::shared_ptr<Event>> waits;
};

struct List {
  const Context* context;
  const Device* device;
  uint32_t group;
  std::deque<Command> queued;
  std::vector<std::function<void()>> started;  ///< since the last barrier
};

using Pools = Handles<Pool, ze_event_pool_handle_t>;
using Events = Handles<Event, ze_event_handle_t>;
using Lists = Handles<List, ze_command_list_handle_t>;

/// Runs what the event needs. False if that includes a signal which the host has yet to give.
bool reach(const Event& event) {
  while (!event.signalled && event.signaller != nullptr && !state().lost) {
    List& list = *event.signaller;
    Command& next = list.queued.front();
    if (!std::ranges::all_of(next.waits, [](const auto& awaited) { return reach(*awaited); })) {
      return false;
    }
    if (next.work) {
      list.started.push_back(std::move(next.work));
    } else if (next.waits.empty()) {
      for (const std::function<void()>& work : std::views::reverse(list.started)) {
        work();
      }
      list.started.clear();
    }
    if (next.signal && !state().lost) {
      next.signal->signalled = true;
      next.signal->signaller = nullptr;
    }
    list.queued.pop_front();
  }
  return event.signalled;
}

ze_result_t outcome() { return state().lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS; }

/// As from Intel's driver, which has no other word for a submission that is refused.
ze_result_t outcome_of_append() {
  return state().lost ? ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY : ZE_RESULT_SUCCESS;
}

// ---- Events

ze_result_t pool_create(ze_context_handle_t context, const ze_event_pool_desc_t* description,
                        uint32_t device_count, ze_device_handle_t* /*devices*/,
                        ze_event_pool_handle_t* pool) {
  require_type(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
  require(device_count == 0, "this driver has only pools that all devices see");
  *pool = Pools::add({Contexts::find(context).get(),
                      (description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0,
                      std::vector<bool>(description->count)});
  return ZE_RESULT_SUCCESS;
}

ze_result_t event_create(ze_event_pool_handle_t handle, const ze_event_desc_t* description,
                         ze_event_handle_t* event) {
  require_type(description, ZE_STRUCTURE_TYPE_EVENT_DESC);
  const std::shared_ptr<Pool>& pool = Pools::find(handle);
  require(description->index < pool->taken.size() && !pool->taken[description->index],
          "the pool has no free place with this index");
  pool->taken[description->index] = true;
  *event = Events::add({pool, (description->signal & ZE_EVENT_SCOPE_FLAG_HOST) != 0});
  return ZE_RESULT_SUCCESS;
}

Event& for_host(ze_event_handle_t handle) {
  Event& event = *Events::find(handle);
  require(event.pool->host_visible && event.flushes_for_host,
          "the host would not see this event, or the work before it");
  return event;
}

ze_result_t host_signal(ze_event_handle_t handle) {
  for_host(handle).signalled = true;
  state().changed.notify_all();
  return outcome();
}

ze_result_t host_reset(ze_event_handle_t handle) {
  if (!state().lost) {
    require(Events::find(handle).use_count() == 1, "a queued command refers to the event");
    Event& event = for_host(handle);
    event.signalled = event.asked = false;
  }
  return outcome();
}

ze_result_t host_synchronize(ze_event_handle_t handle, uint64_t nanoseconds) {
  Event& event = for_host(handle);
  if (nanoseconds == UINT64_MAX) {
    state().changed.wait(state().mutex, [&] { return reach(event) || state().lost; });
  } else if (std::exchange(event.asked, true)) {
    reach(event);
  }
  state().changed.notify_all();
  // A query does not notice a hang.
  return event.signalled || nanoseconds == UINT64_MAX ? outcome() : ZE_RESULT_NOT_READY;
}

// ---- Lists

ze_result_t create_immediate(ze_context_handle_t context, ze_device_handle_t device,
                             const ze_command_queue_desc_t* description,
                             ze_command_list_handle_t* list) {
  require_type(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  require(description->ordinal < 2 && description->index == 0, "there is no such queue");
  require(description->mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
          "this driver has only asynchronous lists");
  *list = Lists::add({Contexts::find(context).get(), &device_of(device), description->ordinal});
  return ZE_RESULT_SUCCESS;
}

ze_result_t list_destroy(ze_command_list_handle_t handle) {
  const List& list = *Lists::find(handle);
  require((list.queued.empty() && list.started.empty()) || state().lost,
          "the list has commands that nobody has waited for");
  return Lists::remove(handle);
}

ze_result_t append_barrier(ze_command_list_handle_t handle, ze_event_handle_t signal,
                           uint32_t count, ze_event_handle_t* waits) {
  if (state().lost) {
    return outcome_of_append();
  }
  List& list = *Lists::find(handle);
  const auto find = [&](ze_event_handle_t event) {
    require(Events::find(event)->pool->context == list.context, "the event is another context's");
    return Events::find(event);
  };
  Command& barrier = list.queued.emplace_back();
  std::transform(waits, waits + count, std::back_inserter(barrier.waits), find);
  if (signal != nullptr) {
    barrier.signal = find(signal);
    require(!barrier.signal->signalled && barrier.signal->signaller == nullptr,
            "an event must be reset before it is signalled again");
    barrier.signal->signaller = &list;
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t append(List& list, ze_event_handle_t signal, uint32_t waits,
                   std::function<void()> work) {
  require(signal == nullptr && waits == 0, "in this driver only barriers take events");
  list.queued.push_back({std::move(work)});
  return outcome_of_append();
}

Access access_from(const List& list, const void* address, uint64_t bytes) {
  Access accessed = access(address, bytes, *list.context);
  require(accessed.device == nullptr || accessed.device == list.device || !has_fault("no_link"),
          "the memory is that of a device which this one cannot access");
  return accessed;
}

ze_result_t append_copy(ze_command_list_handle_t handle, void* target, const void* source,
                        size_t bytes, ze_event_handle_t signal, uint32_t waits,
                        ze_event_handle_t* /*events*/) {
  List& list = *Lists::find(handle);
  const Access to = access_from(list, target, bytes);
  const Access from = access_from(list, source, bytes);
  require(to.address >= from.address + bytes || from.address >= to.address + bytes,
          "the ranges overlap");
  return append(list, signal, waits, [=] { std::memcpy(to.address, from.address, bytes); });
}

ze_result_t append_fill(ze_command_list_handle_t handle, void* target, const void* pattern,
                        size_t pattern_bytes, size_t bytes, ze_event_handle_t signal,
                        uint32_t waits, ze_event_handle_t* /*events*/) {
  List& list = *Lists::find(handle);
  require(pattern_bytes > 0 && kMaxPatternBytes % pattern_bytes == 0,
          "a pattern's size must be a power of two, up to maxMemoryFillPatternSize");
  const std::string kept(static_cast<const char*>(pattern), pattern_bytes);
  return append(list, signal, waits, [=, to = access_from(list, target, bytes)] {
    for (size_t i = 0; i < bytes; ++i) {
      to.address[i] = static_cast<std::byte>(kept[i % pattern_bytes]);
    }
  });
}

ze_result_t append_timestamp(ze_command_list_handle_t handle, uint64_t* target,
                             ze_event_handle_t signal, uint32_t waits,
                             ze_event_handle_t* /*events*/) {
  List& list = *Lists::find(handle);
  const Access to = access_from(list, target, sizeof *target);
  require(to.in_use && reinterpret_cast<uintptr_t>(target) % 8 == 0,
          "a timestamp goes to aligned memory of the context");
  return append(list, signal, waits,
                [=] { *reinterpret_cast<uint64_t*>(to.address) = read_timestamp(); });
}

ze_result_t append_launch(ze_command_list_handle_t handle, ze_kernel_handle_t kernel,
                          const ze_group_count_t* groups, ze_event_handle_t signal, uint32_t waits,
                          ze_event_handle_t* /*events*/) {
  List& list = *Lists::find(handle);
  require(list.group == kComputeQueueGroup, "this list's queue group only copies");
  return append(list, signal, waits, prepare_launch(kernel, *groups, *list.context, *list.device));
}

}  // namespace

void add_commands(ze_dditable_t& tables) {
  tables.EventPool.pfnCreate = locked<pool_create>;
  tables.Event.pfnCreate = locked<event_create>;
  tables.Event.pfnHostSignal = locked<host_signal>;
  tables.Event.pfnHostReset = locked<host_reset>;
  tables.Event.pfnHostSynchronize = locked<host_synchronize>;
  tables.CommandList.pfnCreateImmediate = locked<create_immediate>;
  tables.CommandList.pfnDestroy = locked<list_destroy>;
  tables.CommandList.pfnAppendBarrier = locked<append_barrier>;
  tables.CommandList.pfnAppendMemoryCopy = locked<append_copy>;
  tables.CommandList.pfnAppendMemoryFill = locked<append_fill>;
  tables.CommandList.pfnAppendWriteGlobalTimestamp = locked<append_timestamp>;
  tables.CommandList.pfnAppendLaunchKernel = locked<append_launch>;
}

}  // namespace emulator::ze
