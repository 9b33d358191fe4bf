// Other tests pass when these plugins do not complain, so the plugins must be seen to complain.
#include <gmock/gmock.h>

#include <array>
#include <semaphore>

#include "counters.h"
#include "raw_abi.hpp"

namespace tenon::raw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

TestCounts counts(const TenonPlugin& plugin) {
  return reinterpret_cast<const TestCounters*>(plugin.extensions[0])->read();
}

class Narrow : public testing::Test {
 protected:
  static constexpr uint64_t bytes = 16384;

  Narrow() {
    const TenonAllocation request{sizeof request, 0, bytes, 64};
    plugin.allocator->allocate(nullptr, &request, &memory.buffer);
    std::fill_n(floats(), bytes / 4, 2);
  }
  ~Narrow() override { plugin.allocator->release(nullptr, memory.buffer); }

  float* floats() { return static_cast<float*>(memory.buffer); }

  // The failure's message, or "".
  std::string complaint(uint32_t op, const Operand& in, const Operand& out) {
    const Call call(kernel(plugin, op), {in}, {out});
    return kernel(plugin, op).run(&call) == TENON_OK ? "" : message;
  }

  const TenonPlugin& plugin = load("test_plugins/libtenon_narrow.so");
  Operand memory{TENON_FLOAT32, nullptr, bytes};
};

TEST_F(Narrow, NamesEachBrokenPromise) {
  const auto exp = [&](const Ints& shape, const Ints& strides, int64_t offset) {
    return complaint(TENON_OP_EXP, memory.view(shape, strides, offset),
                     memory.view(shape, {}, 2048));
  };
  EXPECT_EQ(exp({1000}, {}, 4), "");
  EXPECT_THAT(exp({1001}, {}, 4), HasSubstr("at most 1000"));
  EXPECT_THAT(exp({4}, {2}, 0), HasSubstr("not contiguous"));
  EXPECT_THAT(exp({4}, {}, 1), HasSubstr("misaligned"));
  EXPECT_THAT(exp({2, 2, 2, 2}, {}, 0), HasSubstr("max_rank"));
  EXPECT_THAT(exp({}, {}, 0), HasSubstr("no dimensions"));
  EXPECT_THAT(exp({0}, {}, 0), HasSubstr("empty"));
  EXPECT_THAT(exp({4}, {}, 2048), HasSubstr("overlaps another"));
  EXPECT_THAT(exp({8}, {}, 4092), HasSubstr("outside its buffer"));
}

TEST_F(Narrow, FindsOverlapExactly) {
  const Operand even = memory.view({4}, {2});
  EXPECT_EQ(complaint(TENON_OP_COPY, even, memory.view({4}, {-2}, 7)), "");
  EXPECT_THAT(complaint(TENON_OP_COPY, even, memory.view({4}, {2}, 6)), HasSubstr("another"));
  EXPECT_THAT(complaint(TENON_OP_COPY, even, memory.view({4}, {0}, 9)), HasSubstr("itself"));
}

TEST_F(Narrow, MatmulNeedsItsOwnLivePlan) {
  const TenonKernel& matmul = kernel(plugin, TENON_OP_MATMUL);
  const Operand out = memory.view({2, 2}, {}, 16);
  Call call(matmul, {memory.view({2, 3}), memory.view({3, 2})}, {out});
  call.workspace = [](const TenonCall* self, uint64_t, void** buffer, uint64_t* offset) {
    *buffer = self->outputs[0]->dl.data;
    *offset = 1024;
    return TenonStatus{TENON_OK};
  };
  ASSERT_EQ(matmul.prepare(&call, &call.plan), TENON_OK);
  EXPECT_EQ(counts(plugin).plans, 1);
  EXPECT_EQ(matmul.run(&call), TENON_OK) << message;
  EXPECT_EQ(floats()[19], 12);

  Call other(matmul, {memory.view({2, 4}), memory.view({4, 2})}, {out});
  other.plan = call.plan;
  EXPECT_EQ(matmul.run(&other), TENON_FAILED);
  EXPECT_THAT(message, HasSubstr("other shapes"));

  matmul.release_plan(nullptr, call.plan);
  EXPECT_EQ(counts(plugin).plans, 0);
  EXPECT_EQ(matmul.run(&call), TENON_FAILED);
}

class Queue : public testing::Test {
 protected:
  Queue() {
    table.open(1, &device);
    table.stream_create(device, &stream);
  }
  ~Queue() override {
    table.stream_destroy(device, stream);
    table.close(device);
    const TestCounts left = counts(plugin);
    EXPECT_THAT((std::array{left.buffers, left.buffer_bytes, left.events, left.streams}),
                testing::Each(0));
  }

  TenonStatus allocate(uint64_t bytes, void** buffer) {
    const TenonAllocation request{sizeof request, 0, bytes, 64};
    return memory.allocate(device, &request, buffer);
  }

  // Holds the stream back until `gate` is released.
  void stall() {
    table.stream_callback(
        device, stream, [](void* held) { static_cast<std::binary_semaphore*>(held)->acquire(); },
        &gate);
  }

  // Queues x[0:2] /= divisor. The call and its scalar are gone before the work runs.
  TenonStatus divide(void* x, int32_t divisor) {
    const TenonKernel& div = kernel(plugin, TENON_OP_DIV);
    const Operand elements{TENON_INT32, x, 64, {2}};
    Call call(div, {elements, {TENON_INT32, &divisor, 4, {2}, {0}}}, {elements});
    call.tensor(1).flags = TENON_TENSOR_SCALAR;
    call.device = device;
    call.stream = stream;
    return div.run(&call);
  }

  const TenonPlugin& plugin = load("test_plugins/libtenon_queue.so");
  const TenonDeviceTable& table = *plugin.device;
  const TenonAllocatorTable& memory = *plugin.allocator;
  TenonDevice* device = nullptr;
  TenonStream* stream = nullptr;
  std::binary_semaphore gate{0};
};

TEST_F(Queue, AFailureSurfacesOnceAndLaterWorkRuns) {
  void* x = nullptr;
  ASSERT_EQ(allocate(64, &x), TENON_OK);
  int32_t values[] = {6, 9};
  stall();
  EXPECT_EQ(divide(x, 0), TENON_OK);
  memory.upload(device, stream, x, 0, values, 8);
  EXPECT_EQ(divide(x, 3), TENON_OK);
  memory.download(device, stream, values, x, 0, 8);
  EXPECT_THAT(values, ElementsAre(6, 9));
  gate.release();
  EXPECT_EQ(table.stream_synchronize(device, stream), TENON_DIVISION_BY_ZERO);
  EXPECT_EQ(message, "the op: integer division by zero");
  EXPECT_EQ(table.stream_synchronize(device, stream), TENON_OK);
  EXPECT_THAT(values, ElementsAre(2, 3));
  memory.release(device, x);
}

TEST_F(Queue, AWaitOutlivesItsEventsRecording) {
  TenonStream* waiter = nullptr;
  TenonEvent* event = nullptr;
  table.stream_create(device, &waiter);
  table.event_create(device, &event);
  EXPECT_EQ(table.event_query(device, event), TENON_OK);
  stall();
  table.event_record(device, event, stream);
  table.stream_wait_event(device, waiter, event);
  table.event_record(device, event, waiter);
  EXPECT_EQ(table.event_query(device, event), TENON_NOT_READY);
  table.event_destroy(device, event);
  gate.release();
  EXPECT_EQ(table.stream_synchronize(device, waiter), TENON_OK);
  table.stream_destroy(device, waiter);
}

TEST_F(Queue, WorkThatOutlivesItsBufferReadsJunk) {
  void* x = nullptr;
  void* more = nullptr;
  ASSERT_EQ(allocate(64 << 20, &x), TENON_OK);
  EXPECT_EQ(allocate(64, &more), TENON_OUT_OF_MEMORY);
  float value = 7;
  memory.upload(device, stream, x, 0, &value, 4);
  table.stream_synchronize(device, stream);
  stall();
  memory.download(device, stream, &value, x, 0, 4);
  memory.release(device, x);
  gate.release();
  table.stream_synchronize(device, stream);
  EXPECT_THAT(value, IsNan());
  EXPECT_EQ(divide(x, 1), TENON_FAILED);
}

}  // namespace
}  // namespace tenon::raw
