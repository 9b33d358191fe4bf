// A host that breaks its promises, on the bare tables of good plugins under the layer.
#include <future>

#include "runtime/discovery.hpp"
#include "runtime/dtypes.hpp"
#include "runtime/host_services.hpp"
#include "testing.hpp"
#include "validation/validation.hpp"

namespace tenon::detail {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Shape = std::vector<int64_t>;

const Plugin& validated(const std::string& name) {
  static auto* const all = new std::map<std::string, Plugin>;
  const auto [entry, is_new] = all->emplace(name, find_plugin(name));
  if (is_new) {
    install_validation(entry->second, Validation::all);
  }
  return entry->second;
}

std::string refusal(TenonStatus status) { return status == TENON_OK ? "" : take_failure(status); }

std::string log_of(const std::function<void()>& call) {
  ::testing::internal::CaptureStderr();
  call();
  return ::testing::internal::GetCapturedStderr();
}

auto blames_host(const std::string& rule, const std::string& cause) {
  return AllOf(HasSubstr("TENON_VALIDATE: the host broke " + rule), HasSubstr(cause));
}

auto blames_host(const std::string& cause) { return blames_host("the contract", cause); }

/// An open device with a stream, and a buffer of 64 floats.
class Host : public ::testing::Test {
 protected:
  explicit Host(const std::string& name = "sim") : plugin(validated(name)) {
    EXPECT_EQ(plugin.device.open(0, &device), TENON_OK);
    plugin.device.stream_create(device, &stream);
    buffer = allocate();
  }
  ~Host() override {
    plugin.device.stream_synchronize(device, stream);
    EXPECT_EQ(log_of([&] {
                for (void* handle : buffers) {
                  plugin.allocator.release(device, handle);
                }
                plugin.device.stream_destroy(device, stream);
                plugin.device.close(device);
              }),
              "");
  }

  TenonAllocation request(DType dtype = kFloat32) const {
    static constexpr int64_t kSize = 64;
    const bool shaped = (info.flags & TENON_DEVICE_SHAPED_BUFFERS) != 0;
    return {sizeof(TenonAllocation),
            0,
            256,
            info.alignment,
            shaped ? uint32_t(dtype) : 0,
            shaped ? 1U : 0,
            shaped ? &kSize : nullptr};
  }
  void* allocate(DType dtype = kFloat32) {
    const TenonAllocation wanted = request(dtype);
    EXPECT_EQ(plugin.allocator.allocate(device, &wanted, &buffers.emplace_back()), TENON_OK);
    return buffers.back();
  }
  std::string upload(void* to, uint64_t offset, uint64_t bytes, TenonStream* on = nullptr) {
    return refusal(
        plugin.allocator.upload(device, on != nullptr ? on : stream, to, offset, zeros, bytes));
  }
  std::string release(void* handle) {
    std::string log = log_of([&] { plugin.allocator.release(device, handle); });
    if (log.empty()) {
      std::erase(buffers, handle);
    }
    return log;
  }

  /// A good call of `op` with two inputs and an output, all [2, 2], for a test to spoil.
  struct Launch {
    void* address(size_t operand) { return tensors[operand].dl.data; }
    void lay_out(size_t operand, const Shape& shape, const Shape& strides,
                 bool contiguous = false) {
      tensors[operand].dl.ndim = static_cast<int32_t>(shape.size());
      tensors[operand].dl.shape = (shapes[operand] = shape).data();
      tensors[operand].dl.strides = (steps[operand] = strides).data();
      tensors[operand].flags = contiguous ? TENON_TENSOR_CONTIGUOUS : 0;
    }

    const TenonKernel* kernel = nullptr;
    std::array<Shape, 3> shapes, steps;
    std::array<TenonTensor, 3> tensors{};
    std::array<const TenonTensor*, 3> pointers{};
    TenonCall call{};
  };

  void describe(Launch& launch, uint32_t op) {
    launch.kernel = &*std::ranges::find_if(plugin.kernels, [&](const TenonKernel& kernel) {
      return kernel.op == op && contains(kernel.dtypes, kFloat32);
    });
    for (size_t i = 0; i < 3; ++i) {
      launch.tensors[i] = {.struct_size = sizeof(TenonTensor),
                           .dtype = TENON_FLOAT32,
                           .dl = {.data = allocate(),
                                  .device = {static_cast<DLDeviceType>(info.dl_device_type), 0},
                                  .dtype = to_dlpack(kFloat32)},
                           .buffer_bytes = 256};
      upload(launch.address(i), 0, 256);
      op == TENON_OP_MATMUL ? launch.lay_out(i, {2, 2}, {2, 1}, true)
                            : launch.lay_out(i, {64}, {1}, true);
      launch.pointers[i] = &launch.tensors[i];
    }
    launch.call = {.struct_size = sizeof(TenonCall),
                   .op = op,
                   .dtype = TENON_FLOAT32,
                   .input_count = 2,
                   .output_count = 1,
                   .inputs = launch.pointers.data(),
                   .outputs = &launch.pointers[2],
                   .host = &host_services,
                   .device = device,
                   .stream = stream,
                   .user_data = launch.kernel->user_data,
                   .workspace = [](const TenonCall*, uint64_t, void**, uint64_t*) { return 1; },
                   .op_name = "test"};
  }
  std::string run(uint32_t op, const std::function<void(Launch&)>& spoil) {
    Launch launch;
    describe(launch, op);
    spoil(launch);
    return refusal(launch.kernel->run(&launch.call));
  }

  const Plugin& plugin;
  const TenonDeviceInfo info = plugin.describe(0);
  TenonDevice* device = nullptr;
  TenonStream* stream = nullptr;
  void* buffer = nullptr;
  std::vector<void*> buffers;
  const char zeros[512] = {};
};

class ShapedHost : public Host {
 protected:
  ShapedHost() : Host("npu") {}
};

TEST_F(Host, MayNotNameADeviceThatIsNotOpenOrOpenOneTwice) {
  TenonDevice* other = nullptr;
  EXPECT_THAT(refusal(plugin.device.open(0, &other)), blames_host("device 0 is open already"));
  ASSERT_EQ(plugin.device_count(), 2);
  EXPECT_THAT(refusal(plugin.device.open(2, &other)), blames_host("there is no device 2"));
  ASSERT_EQ(plugin.device.open(1, &other), TENON_OK);
  EXPECT_THAT(refusal(plugin.device.stream_synchronize(other, stream)),
              blames_host("never was this device's"));
  plugin.device.close(other);
  TenonStream* unmade = nullptr;
  EXPECT_THAT(refusal(plugin.device.stream_create(other, &unmade)), blames_host("is not open"));
}

TEST_F(Host, MayNotCloseADeviceThatStillHasAnything) {
  EXPECT_THAT(log_of([&] { plugin.device.close(device); }),
              blames_host("in `close`: the device still has 1 of its buffers, 1 of its streams"));
}

TEST_F(Host, MayAskOnlyForWholeAlignmentsUpToTheLargestBuffer) {
  const auto ask = [&](const std::function<void(TenonAllocation&)>& spoil) {
    TenonAllocation wanted = request();
    spoil(wanted);
    void* unmade = nullptr;
    return refusal(plugin.allocator.allocate(device, &wanted, &unmade));
  };
  EXPECT_THAT(ask([](auto& r) { r.bytes = 0; }), blames_host("0 bytes"));
  EXPECT_THAT(ask([](auto& r) { r.bytes = 257; }), blames_host("257 bytes"));
  EXPECT_THAT(ask([](auto& r) { r.bytes = uint64_t{4} << 30; }), blames_host("at most 2147483648"));
  EXPECT_THAT(ask([](auto& r) { r.alignment = 8; }), blames_host("the alignment is 8"));
  EXPECT_THAT(ask([](auto& r) { r.rank = 1; }), blames_host("not shaped"));
  EXPECT_THAT(ask([](auto& r) { r.struct_size = 0; }), blames_host("ABI-1", "`request` is 0"));
}

TEST_F(Host, MayCopyOnlyInsideLiveBuffers) {
  EXPECT_EQ(upload(buffer, 255, 1), "");
  EXPECT_THAT(upload(buffer, 255, 2), blames_host("2 bytes at offset 255"));
  EXPECT_THAT(upload(buffer, UINT64_MAX, 2), blames_host("leave its buffer of 256"));
  EXPECT_THAT(upload(buffer, 0, 0), blames_host("the copy is empty"));
  EXPECT_THAT(refusal(plugin.allocator.download(device, stream, nullptr, buffer, 0, 4)),
              blames_host("`target` is NULL"));
  EXPECT_EQ(refusal(plugin.allocator.copy(device, stream, buffer, 8, buffer, 0, 8)), "");
  EXPECT_THAT(refusal(plugin.allocator.copy(device, stream, buffer, 7, buffer, 0, 8)),
              blames_host("overlap"));
  EXPECT_THAT(
      refusal(plugin.allocator.copy_to_peer(device, stream, device, buffer, 8, buffer, 0, 8)),
      blames_host("ALLOC-8", "the device itself"));
  void* gone = allocate();
  EXPECT_EQ(release(gone), "");
  EXPECT_THAT(upload(gone, 0, 4), blames_host("was released"));
  EXPECT_THAT(release(gone), blames_host("released before"));
}

TEST_F(Host, MayReleaseABufferOnlyOnceItHasWaitedForItsWorkDirectlyOrThroughEvents) {
  TenonStream* other = nullptr;
  TenonEvent* event = nullptr;
  plugin.device.stream_create(device, &other);
  plugin.device.event_create(device, &event);
  plugin.device.event_record(device, event, stream);
  upload(buffer, 0, 4);
  plugin.device.event_synchronize(device, event);
  EXPECT_THAT(release(buffer), blames_host("ALLOC-4", "has not waited")) << "an earlier recording";
  plugin.device.event_record(device, event, stream);
  plugin.device.stream_synchronize(device, other);
  EXPECT_THAT(release(buffer), blames_host("ALLOC-4", "has not waited")) << "another stream";
  plugin.device.stream_wait_event(device, other, event);
  plugin.device.stream_synchronize(device, other);
  EXPECT_EQ(release(buffer), "");

  upload(allocate(), 0, 4, other);
  EXPECT_THAT(log_of([&] { plugin.device.stream_destroy(device, other); }),
              blames_host("not synchronised"));
  plugin.device.stream_synchronize(device, other);
  plugin.device.stream_destroy(device, other);
  EXPECT_THAT(upload(buffers[0], 0, 4, other), blames_host("was destroyed"));
  plugin.device.event_destroy(device, event);
  EXPECT_THAT(refusal(plugin.device.event_query(device, event)), blames_host("was destroyed"));
}

TEST_F(Host, LearnsNothingFromTheLayersOwnWaitAfterAKernel) {
  void* output = nullptr;
  EXPECT_EQ(run(TENON_OP_ADD,
                [&](Launch& l) {
                  output = l.address(2);
                  plugin.device.stream_synchronize(device, stream);
                }),
            "");
  EXPECT_THAT(release(output), blames_host("ALLOC-4", "has not waited"));
}

TEST_F(Host, MayNotOverrunOrReleaseEarlyThePinnedMemoryOfACopy) {
  void* pinned = nullptr;
  plugin.allocator.allocate_pinned(device, 64, &pinned);
  EXPECT_THAT(refusal(plugin.allocator.download(device, stream, pinned, buffer, 0, 65)),
              blames_host("leave their pinned memory"));
  EXPECT_EQ(refusal(plugin.allocator.download(device, stream, pinned, buffer, 0, 64)), "");
  EXPECT_THAT(log_of([&] { plugin.allocator.release_pinned(device, pinned); }),
              blames_host("ALLOC-4", "pinned memory"));
  plugin.device.stream_synchronize(device, stream);
  plugin.allocator.release_pinned(device, pinned);
}

TEST_F(Host, MayTimeOnlyEventsThatItKnowsToBeReady) {
  TenonEvent* event = nullptr;
  plugin.device.event_create(device, &event);
  const auto time = [&] {
    double seconds = 0;
    return refusal(plugin.device.event_elapsed(device, event, event, &seconds));
  };
  EXPECT_THAT(time(), blames_host("was not recorded"));
  upload(buffer, 0, 4);
  plugin.device.event_record(device, event, stream);
  EXPECT_THAT(time(), blames_host("may not be ready"));
  plugin.device.event_synchronize(device, event);
  EXPECT_EQ(time(), "");
  plugin.device.event_destroy(device, event);
}

TEST_F(Host, CanQueueAKernelBehindACallbackThatBlocks) {
  std::promise<void> released;
  std::future<void> gate = released.get_future();
  plugin.device.stream_callback(
      device, stream, [](void* held) { static_cast<std::future<void>*>(held)->wait(); }, &gate);
  EXPECT_EQ(run(TENON_OP_ADD, [](Launch&) {}), "");
  released.set_value();
  EXPECT_EQ(refusal(plugin.device.stream_synchronize(device, stream)), "");
}

TEST_F(Host, MustGiveAKernelTheCallThatItsOpAndEntryDeclare) {
  const std::pair<std::function<void(Launch&)>, const char*> cases[] = {
      {[](Launch& l) { l.call.op = TENON_OP_SUB; }, "an entry of add got a call of op"},
      {[](Launch& l) { l.call.dtype = 60; }, "the dtype 60"},
      {[](Launch& l) { l.call.input_count = 1; }, "1 inputs"},
      {[](Launch& l) { l.call.op_name = nullptr; }, "is NULL"},
      {[](Launch& l) { l.call.stream = nullptr; }, "the stream 0x0"},
      {[](Launch& l) { l.call.plan = &l; }, "has a plan"},
      {[](Launch& l) { l.pointers[1] = nullptr; }, "`b` is NULL"},
      {[](Launch& l) { l.tensors[0].dtype = TENON_INT32; }, "a has the dtype 4"},
      {[](Launch& l) { l.tensors[0].dl.dtype.bits = 16; }, "`dl.dtype` of a differ"},
      {[](Launch& l) { l.tensors[0].dl.device.device_id = 1; }, "not the call's device"},
      {[](Launch& l) { l.tensors[0].dl.data = &l; }, "the buffer of a"},
      {[](Launch& l) { l.tensors[0].dl.strides = nullptr; }, "no strides"},
      {[](Launch& l) { l.tensors[0].dl.byte_offset = 4; }, "a leaves its buffer"},
      {[](Launch& l) { l.tensors[0].buffer_bytes = 512; }, "buffer_bytes of a is 512"},
      {[](Launch& l) { l.tensors[0].flags = 0; }, "TENON_TENSOR_CONTIGUOUS of a"},
      {[](Launch& l) { l.tensors[0].flags = TENON_TENSOR_SCALAR; }, "the strides [1]"},
      {[](Launch& l) { l.tensors[2].flags = TENON_TENSOR_SCALAR; }, "out is a scalar"},
      {[](Launch& l) { l.lay_out(0, {}, {}, true); }, "a has 0 dimensions"},
      {[](Launch& l) { l.lay_out(0, {8, 8}, {8, 1}, true); }, "the entry takes 1 to 1"},
      {[](Launch& l) { l.lay_out(0, {0}, {1}, true); }, "without an element"},
      {[](Launch& l) { l.lay_out(0, {64}, {0}); }, "a is not contiguous"},
      {[](Launch& l) { l.lay_out(0, {64}, {-1}); }, "a leaves its buffer"},
      {[](Launch& l) { l.lay_out(0, {64}, {INT64_MAX / 2}); }, "a leaves its buffer"},
      {[](Launch& l) { l.lay_out(0, {1}, {1}, true); }, "the output of this elementwise op [64]"}};
  for (const auto& [spoil, cause] : cases) {
    EXPECT_THAT(run(TENON_OP_ADD, spoil), blames_host(cause));
  }
  EXPECT_EQ(run(TENON_OP_MATMUL, [](Launch& l) { l.lay_out(0, {2, 2}, {1, 2}); }), "");
  EXPECT_THAT(run(TENON_OP_MATMUL, [](Launch& l) { l.lay_out(0, {2, 2}, {3, 1}); }),
              blames_host("a is not dense"));
  EXPECT_THAT(run(TENON_OP_MATMUL, [](Launch& l) { l.tensors[1].dl.byte_offset = 4; }),
              blames_host("no multiple of 16"));
}

TEST_F(Host, MustGiveAttributesOfTheirKindAndRange) {
  const auto scan = [&](TenonAttr dim) {
    const TenonAttr attrs[] = {dim, {TENON_ATTR_INT, 0, {.i = TENON_COMBINE_SUM}}};
    return run(TENON_OP_SCAN, [&](Launch& l) {
      l.call.input_count = 1;
      l.call.attr_count = 2;
      l.call.attrs = attrs;
    });
  };
  EXPECT_EQ(scan({TENON_ATTR_INT, 0, {.i = 0}}), "");
  EXPECT_THAT(scan({TENON_ATTR_INT, 0, {.i = -1}}), blames_host("dim is -1"));
  EXPECT_THAT(scan({TENON_ATTR_FLOAT, 0, {.f = 0}}), blames_host("dim is of the kind 2"));
}

TEST_F(Host, MayLetAnOutputMeetAnInputOnlyInPlace) {
  const auto in_place = [](Launch& l) { l.tensors[2].dl.data = l.address(0); };
  EXPECT_EQ(run(TENON_OP_ADD, in_place), "");
  EXPECT_THAT(run(TENON_OP_MATMUL, in_place), blames_host("does not take in place"));
  const auto copy = [&](const Shape& strides, uint64_t output_offset) {
    return run(TENON_OP_COPY, [&](Launch& l) {
      in_place(l);
      l.call.input_count = 1;
      l.lay_out(0, {3, 2}, {8, 2});
      l.lay_out(2, {3, 2}, strides);
      l.tensors[2].dl.byte_offset = output_offset;
    });
  };
  EXPECT_EQ(copy({8, 2}, 4), "") << "interleaved";
  EXPECT_THAT(copy({8, 2}, 8), blames_host("out overlaps x"));
  EXPECT_THAT(copy({2, 4}, 128), blames_host("out overlaps itself"));
  EXPECT_THAT(copy({2, 0}, 128), blames_host("out overlaps itself"));
}

TEST_F(ShapedHost, MustUseABufferWithItsOwnDTypeInWholeElements) {
  EXPECT_THAT(upload(buffer, 2, 4), blames_host("ALLOC-7", "not whole elements"));
  EXPECT_THAT(upload(allocate(kInt8), 0, 65), blames_host("leave its buffer of 64"));
  EXPECT_THAT(refusal(plugin.allocator.copy(device, stream, allocate(kInt32), 0, buffer, 0, 4)),
              blames_host("ALLOC-7", "float32 to one of int32"));
  void* unmade = nullptr;
  TenonAllocation wanted = request(kInt64);
  EXPECT_THAT(refusal(plugin.allocator.allocate(device, &wanted, &unmade)),
              blames_host("ALLOC-7", "needs more than 256 bytes"));
  wanted.rank = 0;
  EXPECT_THAT(refusal(plugin.allocator.allocate(device, &wanted, &unmade)),
              blames_host("ALLOC-7", "needs a shape"));
  EXPECT_THAT(run(TENON_OP_ADD, [&](Launch& l) { l.tensors[0].dl.data = allocate(kInt32); }),
              blames_host("ALLOC-7", "in a buffer of int32"));
  EXPECT_THAT(run(TENON_OP_ADD, [](Launch& l) { l.lay_out(2, {8, 8}, {8, 1}, true); }),
              blames_host("out is not a whole buffer"));
}

TEST_F(ShapedHost, MayUseAPlanOnlyForItsOwnCallAndReleaseItOnlyOnceItIsIdle) {
  Launch launch;
  describe(launch, TENON_OP_ADD);
  const TenonKernel& kernel = *launch.kernel;
  EXPECT_THAT(refusal(kernel.run(&launch.call)), blames_host("KERNEL-8", "never prepared"));
  void* plan = nullptr;
  ASSERT_EQ(refusal(kernel.prepare(&launch.call, &plan)), "");
  EXPECT_THAT(run(TENON_OP_MUL, [&](Launch& l) { l.call.plan = plan; }),
              blames_host("KERNEL-8", "prepared for another call"));
  EXPECT_EQ(run(TENON_OP_ADD, [&](Launch& l) { l.call.plan = plan; }), "");
  const auto release_plan = [&] { return log_of([&] { kernel.release_plan(device, plan); }); };
  EXPECT_THAT(release_plan(), blames_host("uses a plan of add"));
  plugin.device.stream_synchronize(device, stream);
  EXPECT_EQ(release_plan(), "");
  EXPECT_THAT(release_plan(), blames_host("released before"));
}

}  // namespace
}  // namespace tenon::detail
