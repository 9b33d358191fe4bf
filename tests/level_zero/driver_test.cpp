// The test driver is as strict as the plugin's tests need it to be.
#include <gtest/gtest.h>
#include <ze_ddi.h>

#include "driver/driver.hpp"

namespace emulator::ze {
namespace {

class Driver : public testing::Test {
 protected:
  Driver() {
    add_devices(api);
    add_memory(api);
    add_commands(api);
    uint32_t one = 1;
    api.Global.pfnInit(0);
    api.Driver.pfnGet(&one, &driver);
    api.Device.pfnGet(driver, &one, &device);
    const ze_context_desc_t for_context = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    api.Context.pfnCreate(driver, &for_context, &context);
    const ze_command_queue_desc_t for_list = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                              .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    api.CommandList.pfnCreateImmediate(context, device, &for_list, &list);
    const ze_event_pool_desc_t for_pool = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                           ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_pool_handle_t pool = nullptr;
    api.EventPool.pfnCreate(context, &for_pool, 0, nullptr, &pool);
    const ze_event_desc_t for_event = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                       .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    api.Event.pfnCreate(pool, &for_event, &event);
    const ze_device_mem_alloc_desc_t for_memory = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    api.Mem.pfnAllocDevice(context, &for_memory, sizeof(int), 0, device, &memory);
  }

  void copy(void* target, const void* source, size_t bytes = sizeof(int)) const {
    api.CommandList.pfnAppendMemoryCopy(list, target, source, bytes, nullptr, 0, nullptr);
  }
  void barrier(ze_event_handle_t signal) const {
    api.CommandList.pfnAppendBarrier(list, signal, 0, nullptr);
  }

  ze_dditable_t api{};
  ze_driver_handle_t driver{};
  ze_device_handle_t device{};
  ze_context_handle_t context{};
  ze_command_list_handle_t list{};
  ze_event_handle_t event{};
  void* memory{};
  int sent = 7;
  int received = 0;
};

TEST_F(Driver, RunsNothingUntilTheHostWaits) {
  copy(memory, &sent);
  barrier(nullptr);
  copy(&received, memory);
  barrier(event);
  EXPECT_EQ(api.Event.pfnHostSynchronize(event, 0), ZE_RESULT_NOT_READY);
  EXPECT_EQ(received, 0);
  EXPECT_EQ(api.Event.pfnHostSynchronize(event, UINT64_MAX), ZE_RESULT_SUCCESS);
  EXPECT_EQ(received, 7);
}

TEST_F(Driver, ReordersCommandsThatNoBarrierSeparates) {
  copy(memory, &sent);
  copy(&received, memory);
  barrier(event);
  api.Event.pfnHostSynchronize(event, UINT64_MAX);
  EXPECT_EQ(received, -1);
}

TEST_F(Driver, AbortsOnAWrongStypeHandleOrRange) {
  const ze_context_desc_t wrong = {ZE_STRUCTURE_TYPE_EVENT_DESC};
  EXPECT_DEATH(api.Context.pfnCreate(driver, &wrong, &context), "wrong stype");
  EXPECT_DEATH(copy(memory, &api, 5), "ends past its allocation");
  EXPECT_DEATH(*static_cast<volatile int*>(memory) = 1, "");
  api.CommandList.pfnDestroy(list);
  EXPECT_DEATH(barrier(nullptr), "a handle is stale");
}

TEST_F(Driver, AbortsWhenWhatACommandUsesIsTakenAway) {
  copy(memory, &sent);
  barrier(event);
  EXPECT_DEATH(api.Mem.pfnFree(context, memory), "a queued command uses the memory");
  EXPECT_DEATH(api.Event.pfnHostReset(event), "a queued command refers to the event");
  EXPECT_DEATH(barrier(event), "must be reset before");
  EXPECT_DEATH(api.CommandList.pfnDestroy(list), "nobody has waited for");
}

}  // namespace
}  // namespace emulator::ze
