// Programs on good plugins whose `add` has a fault. conformance/tests/variables_test.cpp has the
// faulty device and allocator tables.
#include <thread>

#include "runtime/device_state.hpp"
#include "runtime/discovery.hpp"
#include "runtime/host_services.hpp"
#include "tensor/tensor_impl.hpp"
#include "testing.hpp"
#include "validation/validation.hpp"

namespace tenon::detail {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Call = const TenonCall&;
using Fault = std::function<TenonStatus(Call)>;

Fault fault;
const Plugin* good = nullptr;

TenonStatus right(Call call) {
  return std::ranges::find_if(good->kernels,
                              [&](const TenonKernel& kernel) {
                                return kernel.op == call.op && kernel.user_data == call.user_data &&
                                       (kernel.dtypes & TENON_DTYPE(call.dtype)) != 0;
                              })
      ->run(&call);
}

/// Queues a write of 7 to the float that is `index` elements from the operand's first.
TenonStatus write(Call call, const TenonTensor* tensor, int64_t index) {
  static constexpr float kValue = 7;
  return good->allocator.upload(call.device, call.stream, tensor->dl.data,
                                tensor->dl.byte_offset + 4 * index, &kValue, 4);
}

Device run_validated(const std::string& name, Validation level = Validation::all) {
  static auto* const all = new std::map<std::pair<std::string, Validation>, Plugin>;
  good = &find_plugin(name);
  fault = right;
  const auto [entry, is_new] = all->emplace(std::pair(name, level), *good);
  if (is_new) {
    for (TenonKernel& kernel : entry->second.kernels) {
      if (kernel.op == TENON_OP_ADD) {
        kernel.run = [](const TenonCall* call) { return fault(*call); };
      }
    }
    install_validation(entry->second, level);
  }
  return Device(DeviceState::of(entry->second, 0));
}

auto blames_plugin(const std::string& rule, const std::string& cause) {
  return ::testing::ThrowsMessage<Error>(
      AllOf(HasSubstr(" broke " + rule + " in `run`"), HasSubstr("TENON_VALIDATE: the plugin "),
            HasSubstr(cause), HasSubstr("The call was add(a: float32 [3], b: float32 [3])")));
}

/// Memory that the host can touch, memory that it cannot, and memory in tiles.
class AnyMemory : public ::testing::TestWithParam<const char*> {
 protected:
  const Device device = run_validated(GetParam());
  const Tensor x = tensor({1.0F, 2.0F, 3.0F}, device);
  const Tensor y = x * 10;
  const std::function<void()> add = [this] { x + y; };
};

INSTANTIATE_TEST_SUITE_P(Of, AnyMemory, ::testing::Values("reference", "sim", "npu"),
                         [](const auto& test) { return test.param; });

TEST_P(AnyMemory, ARightKernelGivesItsResultOnceEvenInPlaceOrEqualToThePoison) {
  EXPECT_EQ(values(x + y), Values({11, 22, 33}));
  x.add_(x);
  EXPECT_EQ(values(x), Values({2, 4, 6}));
  const Tensor two = full({3}, -2, dtype(kInt64).device(device));
  EXPECT_EQ(values(two + 1), Values({-1, -1, -1}));
}

TEST_P(AnyMemory, AnUnwrittenElementIsNamed) {
  fault = [](Call call) {
    write(call, call.outputs[0], 0);
    return write(call, call.outputs[0], 2);
  };
  EXPECT_THAT(add, blames_plugin("KERNEL-2", "it did not write out[1]"));
}

TEST_P(AnyMemory, AChangedInputIsNamed) {
  fault = [](Call call) {
    right(call);
    return write(call, call.inputs[1], 2);
  };
  EXPECT_THAT(add, blames_plugin("KERNEL-4", "it changed the input b[2]"));
}

TEST_P(AnyMemory, AResultThatChangesFromRunToRunIsNamed) {
  fault = [runs = 0](Call call) mutable {
    right(call);
    return ++runs % 2 == 0 ? write(call, call.outputs[0], 1) : TENON_OK;
  };
  EXPECT_THAT(add, blames_plugin("KERNEL-5", "out[1] differs"));
}

TEST_P(AnyMemory, ADeclineNeedsAReasonAndUntouchedOutputs) {
  fault = [](Call) { return TENON_DECLINED; };
  EXPECT_THAT(add, blames_plugin("KERNEL-6", "without a reason"));
  fault = [](Call call) {
    write(call, call.outputs[0], 0);
    return call.host->fail(TENON_DECLINED, "too late");
  };
  EXPECT_THAT(add, blames_plugin("KERNEL-6", "after it had written out[0]"));
  fault = [](Call call) { return call.host->fail(TENON_DECLINED, "in time"); };
  const PolicyGuard quiet(FallbackPolicy::allow);
  EXPECT_EQ(values(x + y), Values({11, 22, 33}));
}

TEST_P(AnyMemory, AFailureNeedsAStatusAndAMessageOfItsOwn) {
  host_services.fail(TENON_FAILED, "an earlier call's");
  fault = [](Call) { return TENON_FAILED; };
  EXPECT_THAT(add, blames_plugin("ABI-3", "without a message"));
  fault = [](Call call) { return call.host->fail(-22, "EINVAL"); };
  EXPECT_THAT(add, blames_plugin("ABI-3", "-22, which is no TenonStatus"));
  fault = [](Call) { return TENON_NOT_READY; };
  EXPECT_THAT(add, blames_plugin("ABI-3", "only a query"));
  fault = [](Call) -> TenonStatus { throw std::out_of_range("vector::at"); };
  EXPECT_THAT(add, blames_plugin("ABI-3", "let an exception out: vector::at"));
  fault = [](Call call) { return call.host->fail(TENON_BAD_INDEX, "index 9"); };
  EXPECT_THAT(add, AllOf(throws<IndexError>("add on "), throws<IndexError>(":0: index 9")));
}

TEST_P(AnyMemory, AWorkspaceMayNotBeOverrunNorAskedForOnAnotherThread) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  fault = [&](Call call) {
    call.workspace(&call, 100, &buffer, &offset);
    good->allocator.upload(call.device, call.stream, buffer, offset + 99, "ab", 2);
    return right(call);
  };
  EXPECT_THAT(add, blames_plugin("KERNEL-3", "byte 100 of a workspace of 100 bytes"));
  fault = [&](Call call) {
    std::thread([&] { call.workspace(&call, 100, &buffer, &offset); }).join();
    return right(call);
  };
  EXPECT_THAT(add, blames_plugin("the contract", "on another thread"));
}

TEST(StrayWrite, IsNamedBeforeItHarmsATensor) {
  for (const char* name : {"reference", "sim"}) {
    const Tensor all = zeros({5}, run_validated(name));
    const Tensor x = ones({3}, all.device());
    for (const auto& [index, place] : {std::pair(3, "out[3], which is after the output"),
                                       std::pair(-1, "out[-1], which is before the output")}) {
      fault = [at = index](Call call) {
        right(call);
        return write(call, call.outputs[0], at);
      };
      EXPECT_THAT([&] { all.slice(0, 1, 4).add_(x); }, blames_plugin("KERNEL-3", place));
      EXPECT_EQ(values(all), Values(5, 0));
    }
  }
}

TEST(StrayWrite, IntoAGapIsNamed) {
  const Tensor all = zeros({6}, run_validated("reference"));
  fault = [](Call call) {
    right(call);
    return write(call, call.outputs[0], 3);
  };
  EXPECT_THAT([&] { all.slice(0, 0, 6, 2).add_(1); }, throws("out[3], which is a gap in"));
}

TEST(Validation, AKernelsFailureComesFromItsOpAndACopysFromTheNextSynchronisation) {
  for (const Validation level : {Validation::all, Validation::calls}) {
    const Device sim = run_validated("sim", level);
    const Tensor index = tensor({7}, dtype(kInt64).device(sim));
    EXPECT_THAT([&] { ones({3}, sim).gather(0, index); }, throws<IndexError>("gather on sim:0"));
    EXPECT_NO_THROW(sim.synchronize());
  }
  const Device npu = run_validated("npu");
  const Tensor wide = empty({1}, dtype(kInt64).device(npu));
  const int64_t value = int64_t{1} << 40;
  DeviceState& state = npu.state();
  state.plugin.allocator.upload(state.handle, state.current_stream().handle,
                                impl(wide).storage->buffer, 0, &value, sizeof value);
  EXPECT_NO_THROW(ones({3}, npu));
  EXPECT_THAT([&] { npu.synchronize(); }, throws("upload: the int64 value"));
  EXPECT_NO_THROW(npu.synchronize());
}

TEST(Validation, OfCallsAloneRunsEachKernelOnce) {
  const Tensor x = ones({3}, run_validated("sim", Validation::calls));
  int runs = 0;
  fault = [&](Call call) { return ++runs == 1 ? right(call) : TENON_FAILED; };
  EXPECT_EQ(values(x + x), Values({2, 2, 2}));
  EXPECT_THAT([&] { x + x; }, blames_plugin("ABI-3", "without a message"));
}

TEST(Validation, ThreadsThatWriteSideBySideRaiseNoAlarm) {
  for (const char* name : {"reference", "sim"}) {
    const Tensor all = zeros({3, 5}, run_validated(name));
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int row = 0; row < 3; ++row) {
      threads.emplace_back([&all, row] {
        const Tensor own = all[row];
        for (int step = 0; step < 50; ++step) {
          EXPECT_NO_THROW(own.add_(1));
        }
      });
    }
    threads.clear();
    EXPECT_EQ(values(all), Values(15, 50));
  }
}

TEST(Validation, SaysOnceForEachOpWhenACallIsTooLargeToRehearse) {
  const Tensor large = empty({(257 << 20) + 1}, dtype(kUInt8).device(run_validated("reference")));
  const Tensor ends = large.slice(0, 0, large.numel(), 257 << 20);
  ::testing::internal::CaptureStderr();
  ends.fill_(1);
  ends.fill_(2);
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, ::testing::HasSubstr("is not checked in fill("));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
  EXPECT_EQ(large[-1].item<int>(), 2);
}

}  // namespace
}  // namespace tenon::detail
