// What is special to npu, and what core does for such a device. Conformance checks the rest.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <iostream>
#include <tenon/tenon.hpp>
#include <thread>

#include "counters.h"

namespace tenon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Npu : public testing::Test {
 protected:
  Npu() {
    set_fallback_policy(FallbackPolicy::error);
    device.synchronize();
  }

  const Device device{"npu"};
  const TensorOptions int64 = TensorOptions(kInt64).device(device);
  const NpuCounters& counters = *reinterpret_cast<const NpuCounters*>(
      device.extension(NPU_COUNTERS_NAME, NPU_COUNTERS_VERSION));
};

TEST_F(Npu, PadsBuffersToTilesAndHalvesInt64) {
  device.empty_cache();
  const auto cost = [&](IntArrayRef shape, DType dtype) {
    const int64_t before = device.memory_info()->free_bytes;
    const Tensor held = empty(shape, TensorOptions(dtype).device(device));
    return before - device.memory_info()->free_bytes;
  };
  EXPECT_EQ(cost({33, 65}, kFloat32), 64 * 96 * 4);
  EXPECT_EQ(cost({64, 64}, kInt64), 64 * 64 * 4);
  EXPECT_EQ(cost({1025}, kInt16), 2048 * 2);
}

TEST_F(Npu, ViewsThatCrossTilesHaveTheirElements) {
  const auto view = [](const Tensor& x) {
    return x.permute({2, 0, 1}).slice(0, 3, 70, 3).flip({2});
  };
  const Tensor x = arange(3 * 37 * 70, host_device()).view({3, 37, 70});
  EXPECT_EQ(view(x.to(device)).to_vector<int64_t>(), view(x).to_vector<int64_t>());
}

TEST_F(Npu, RunsNothingUntilSomeoneWaitsOrAsks) {
  const uint64_t before = counters.launches();
  const Tensor x = ones({4}, device) + 1;
  Event event;
  event.record(current_stream(device));
  const Tensor y = x * 3;
  EXPECT_EQ(counters.launches(), before);
  while (!event.query()) {
    std::this_thread::yield();
  }
  EXPECT_EQ(counters.launches(), before + 2) << "the product comes after the event";
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(6, 6, 6, 6));
}

TEST_F(Npu, NamesEachInt64ThatDoesNotFitAndGoesOn) {
  const auto refuses = [&](const std::string& op, const std::string& value, auto make) {
    EXPECT_THAT(
        [&] {
          make();
          device.synchronize();
        },
        ThrowsMessage<Error>(AllOf(HasSubstr(op), HasSubstr(value + " does not fit"))));
  };
  const Tensor ends = tensor({INT32_MIN, INT32_MAX}, int64);
  refuses("upload", "2147483648", [&] { tensor({int64_t{0}, int64_t{1} << 31}, int64); });
  refuses("fill", "-2147483649", [&] { full({2}, int64_t{INT32_MIN} - 1, int64); });
  refuses("lt", "4294967296", [&] { return ends < (int64_t{1} << 32); });
  refuses("add", "2147483648", [&] { return ends + 1; });
  refuses("reduce", "4294967294", [&] { ends[1].expand({2}).sum(); });
  refuses("copy", "3000000000", [&] { full({1}, 3e9, device).to(kInt64); });
  EXPECT_THAT(ends.to_vector<int64_t>(), ElementsAre(INT32_MIN, INT32_MAX));
}

TEST_F(Npu, HasNoFloat64) {
  EXPECT_THAT([&] { ones({2}, device).to(kFloat64); },
              ThrowsMessage<TypeError>(HasSubstr("float64")));
}

TEST_F(Npu, FlushesSubnormalsInArithmeticButMovesThem) {
  const Tensor x = tensor({0x1p-130, 0x1p-126}, device);
  EXPECT_THAT((x * 0x1p20).to_vector<float>(), ElementsAre(0, 0x1p-106F));
  EXPECT_THAT((x * 0.5).to_vector<float>(), ElementsAre(0, 0));
  EXPECT_THAT(x.flip({0}).to_vector<float>(), ElementsAre(0x1p-126F, 0x1p-130F));
}

TEST_F(Npu, DividesToEighteenBits) {
  // A third is 0.010101... in binary.
  EXPECT_EQ((ones({1}, device) / full({1}, 3.0, device)).item<float>(), 0x2aaab * 0x1p-19F);
}

TEST_F(Npu, MultipliesMatricesWithFewerBitsOnlyIfTheProgramAllows) {
  const auto product = [&] {
    return matmul(full({1, 1}, 1 + 0x1p-10 + 0x1p-12, device), ones({1, 1}, device)).item<double>();
  };
  EXPECT_EQ(product(), 1 + 0x1p-10 + 0x1p-12);
  set_float32_matmul_precision("high");
  EXPECT_EQ(product(), 1 + 0x1p-10);
  set_float32_matmul_precision("highest");
}

TEST(NpuOption, MakesEveryFactorBFloat16OrIsRefusedByName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto print_product = [](const char* factors) {
    try {
      set_backend_option("npu", "factors", factors);
      const Tensor x = full({1, 1}, 257.0 / 256 + 3.0 / 512, Device("npu"));
      std::cerr << matmul(x, ones_like(x)).item<double>() * 128 << " parts";
    } catch (const SetupError& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(print_product("bfloat16"), testing::ExitedWithCode(0), "^129 parts");
  EXPECT_EXIT(print_product("int4"), testing::ExitedWithCode(0), "npu.factors=int4: expected");
}

TEST_F(Npu, ATrainingStepPreparesNothingAfterWarmUp) {
  manual_seed(0);
  const Tensor x = randn({8, 2, 6, 6}, device);
  const Tensor labels = randint(3, {8}, int64);
  const Tensor filters = (randn({4, 2, 3, 3}, device) / 4).requires_grad_();
  const Tensor weight = (randn({3, 64}, device) / 8).requires_grad_();
  const Tensor bias = zeros({3}, device).requires_grad_();
  optim::Adam optimizer({filters, weight, bias}, optim::AdamOptions(0.05));
  optim::CosineAnnealingLR schedule(optimizer, 20);
  const auto step = [&] {
    const Tensor features = layer_norm(relu(conv2d(x, filters)).flatten(1), {64});
    const Tensor loss = cross_entropy(linear(dropout(features, 0.1, true), weight, bias), labels);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    schedule.step();
    return loss.item<double>();
  };
  const uint64_t cold = counters.plans_prepared();
  const double first = step();
  const uint64_t warm = counters.plans_prepared();
  double last = first;
  for (int i = 0; i < 15; ++i) {
    last = step();
  }
  EXPECT_GT(warm, cold);
  EXPECT_EQ(counters.plans_prepared(), warm);
  EXPECT_LT(last, first / 4);
}

TEST_F(Npu, AChainOfNativeOpsConvertsNoFormat) {
  const auto drawn = [](IntArrayRef shape) { return randn(shape, host_device()); };
  const std::vector<Tensor> on_host = {drawn({2, 3, 7, 35}), drawn({4, 3, 3, 3}), drawn({4}),
                                       drawn({2, 4, 33, 40}), drawn({40})};
  std::vector<Tensor> on_npu;
  for (const Tensor& operand : on_host) {
    on_npu.push_back(operand.to(device));
  }
  const auto chain = [](const std::vector<Tensor>& in) {
    const Tensor y = layer_norm(matmul(conv2d(in[0], in[1], in[2]), in[3]), {40}, in[4]);
    return softmax(tanh(y) * y + 1, -1).sum({2}, true);
  };
  const uint64_t before = counters.format_conversions();
  const Tensor result = chain(on_npu);
  EXPECT_EQ(counters.format_conversions(), before);
  EXPECT_THAT(result.to_vector<double>(),
              testing::Pointwise(testing::DoubleNear(1e-4), chain(on_host).to_vector<double>()));
  exp(result.slice(3, 1, 9));
  EXPECT_GT(counters.format_conversions(), before) << "a view has to be converted";
}

TEST_F(Npu, OpsKeepTheirOwnIntegersWithin32Bits) {
  const Tensor x = tensor({5, -7, 2, 9}, int64);
  const Tensor index = tensor({0, 0, 1, 1}, int64);
  EXPECT_THAT(x.scatter_reduce(0, index, x, "amax", false).to_vector<int64_t>(),
              ElementsAre(5, 9, 2, 9));
  EXPECT_THAT(x.scatter_reduce(0, index, x, "amin", false).to_vector<int64_t>(),
              ElementsAre(-7, 2, 2, 9));
  EXPECT_THAT(max_pool2d(-x.view({1, 1, 2, 2}), 2, 2, 1).to_vector<int64_t>(),
              ElementsAre(-5, 7, -2, -9));
  EXPECT_THAT(arange(-2'000'000'000, 2'000'000'001, 2'000'000'000, int64).to_vector<int64_t>(),
              ElementsAre(-2'000'000'000, 0, 2'000'000'000));
  EXPECT_GT(empty({100}, int64).random_().amax().item<int64_t>(), 1 << 30);
}

TEST_F(Npu, DrawsIntegersAndPermutationsWithin32Bits) {
  manual_seed(3);
  for (const int64_t high : {int64_t{-4}, int64_t{2}, int64_t{1} << 29, int64_t{INT32_MAX - 5}}) {
    const Tensor drawn = randint(-5, high, {4000}, int64).to(host_device());
    const auto count = static_cast<double>(high + 5);
    EXPECT_GE(drawn.amin().item<int64_t>(), -5);
    EXPECT_LT(drawn.amax().item<int64_t>(), high);
    EXPECT_NEAR(drawn.to(kFloat64).mean().item<double>(), (high - 6) / 2.0,
                5 * count / std::sqrt(12 * 4000));
  }
  const Tensor order = randperm(500, int64);
  EXPECT_FALSE(equal(order, arange(500, int64)));
  EXPECT_TRUE(equal(std::get<0>(sort(order)), arange(500, int64)));
}

}  // namespace
}  // namespace tenon
