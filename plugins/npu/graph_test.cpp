// Compiled functions on npu, by its counters, and against the host's eager results.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tenon/compile.hpp>
#include <tenon/tenon.hpp>

#include "counters.h"

namespace tenon {
namespace {

using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

class NpuGraph : public testing::Test {
 protected:
  NpuGraph() {
    set_fallback_policy(FallbackPolicy::error);
    manual_seed(0);
  }

  static Tensors drawn(const std::vector<std::vector<int64_t>>& shapes) {
    Tensors all;
    for (const std::vector<int64_t>& shape : shapes) {
      all.push_back(randn(shape, host_device()) / 2);
    }
    return all;
  }

  Tensors sent(Tensors tensors) const {
    for (Tensor& tensor : tensors) {
      tensor = tensor.to(device);
    }
    return tensors;
  }

  static void expect_near(const Tensor& found, const Tensor& expected) {
    EXPECT_THAT(found.to_vector<double>(),
                testing::Pointwise(testing::DoubleNear(2e-4), expected.to_vector<double>()));
  }

  /// How far the counter moves while the device does the work.
  uint64_t change_of(uint64_t (*counter)(), const std::function<void()>& work) const {
    device.synchronize();
    const uint64_t before = counter();
    work();
    device.synchronize();
    return counter() - before;
  }

  const Device device{"npu"};
  const NpuCounters& counters = *reinterpret_cast<const NpuCounters*>(
      device.extension(NPU_COUNTERS_NAME, NPU_COUNTERS_VERSION));
};

Tensor two_layers(const Tensors& in) {
  return softmax(gelu(linear(relu(matmul(in[0], in[1].t()) + in[2]), in[3], in[4])), -1);
}

TEST_F(NpuGraph, AModelIsOneLaunchThatPreparesAndConvertsNothing) {
  const std::vector<std::vector<int64_t>> shapes = {{5, 40}, {33, 40}, {33}, {7, 33}, {7}};
  const auto compiled = compile(two_layers, {.fullgraph = true});
  EXPECT_EQ(change_of(counters.ops_fused, [&] { compiled(sent(drawn(shapes))); }), 3)
      << "a bias and two activations";

  const Tensors on_host = drawn(shapes);
  const Tensors inputs = sent(on_host);
  EXPECT_GT(change_of(counters.launches, [&] { two_layers(inputs); }), 6);
  EXPECT_GT(change_of(counters.format_conversions, [&] { two_layers(inputs); }), 0);
  EXPECT_EQ(change_of(counters.launches, [&] { compiled(inputs); }), 1);
  EXPECT_EQ(change_of(counters.format_conversions, [&] { compiled(inputs); }), 0);
  EXPECT_EQ(change_of(counters.plans_prepared, [&] { compiled(inputs); }), 0);
  expect_near(compiled(inputs), two_layers(on_host));
}

TEST_F(NpuGraph, IntermediatesShareLocalMemoryAndTakeNoneOfTheHosts) {
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 10; ++i) {
      x = sin(x) * x + 1;
    }
    return x;
  };
  const auto compiled = compile(chain, {.fullgraph = true});
  const Tensor x = zeros({32, 32}, device);
  EXPECT_EQ(change_of(counters.intermediate_bytes, [&] { compiled(x); }), 2 * 32 * 32 * 4);
  device.reset_peak_memory_stats();
  const int64_t before = device.memory_stats().allocated_bytes;
  const Tensor result = compiled(x);
  EXPECT_EQ(device.memory_stats().peak_allocated_bytes - before, 32 * 32 * 4);
  EXPECT_TRUE(equal(result, chain(x)));
}

TEST_F(NpuGraph, AProductThatIsAlsoAResultIsNotFusedAway) {
  const auto both = [](const Tensors& in) {
    const Tensor product = matmul(in[0], in[1]);
    return Tensors{product, tanh(product)};
  };
  const auto compiled = compile(both, {.fullgraph = true});
  const Tensors on_host = drawn({{3, 4}, {4, 5}});
  EXPECT_EQ(change_of(counters.ops_fused, [&] { compiled(sent(on_host)); }), 0);
  const Tensors found = compiled(sent(on_host));
  expect_near(found[0], both(on_host)[0]);
  expect_near(found[1], both(on_host)[1]);
}

TEST_F(NpuGraph, OneOfTwoProductsTakesTheOtherAsItsBias) {
  const auto cell = [](const Tensors& in) {
    return sigmoid(matmul(in[0], in[1]) + matmul(in[0], in[2]));
  };
  const auto compiled = compile(cell, {.fullgraph = true});
  const Tensors on_host = drawn({{1, 4}, {4, 5}, {4, 5}});
  EXPECT_EQ(change_of(counters.ops_fused, [&] { compiled(sent(on_host)); }), 2);
  expect_near(compiled(sent(on_host)), cell(on_host));
}

TEST_F(NpuGraph, TheHostSortsBetweenTwoExecutables) {
  const auto ranked = [](const Tensor& x) { return exp(std::get<0>(sort(tanh(x) * 2, 1))) + x; };
  const auto compiled = compile(ranked, {.fullgraph = true});
  EXPECT_EQ(change_of(counters.executables_compiled, [&] { compiled(ones({4, 9}, device)); }), 2);
  const Tensor on_host = drawn({{4, 9}})[0];
  const Tensor x = on_host.to(device);
  EXPECT_EQ(change_of(counters.launches, [&] { compiled(x); }), 3);
  expect_near(compiled(x), ranked(on_host));
}

TEST_F(NpuGraph, AnInputMayBeAViewOfABufferOfAnotherShape) {
  const auto compiled = compile([](const Tensor& x) { return exp(x) * x; }, {.fullgraph = true});
  compiled(ones({4, 6}, device));
  const Tensor on_host = drawn({{3, 24}})[0];
  const Tensor part = on_host[1].view({4, 6});
  const auto run = [&] {
    expect_near(compiled(on_host.to(device)[1].view({4, 6})), exp(part) * part);
  };
  EXPECT_EQ(change_of(counters.executables_compiled, run), 0);
}

TEST_F(NpuGraph, ABackwardPassIsOneLaunchToo) {
  const Tensors on_host = drawn({{5, 40}, {33, 40}, {33}, {7, 33}, {7}});
  const Tensor weights = drawn({{5, 7}})[0];
  const auto gradients = [&](const auto& function, Tensors in, const Tensor& seed) {
    for (Tensor& leaf : in) {
      leaf = leaf.detach().requires_grad_();
    }
    return autograd::grad({function(in)}, in, {seed});
  };
  const auto compiled = compile(two_layers, {.fullgraph = true});
  const Tensors inputs = sent(on_host);
  const Tensor seed = weights.to(device);
  gradients(compiled, inputs, seed);
  Tensors found;
  EXPECT_EQ(change_of(counters.launches, [&] { found = gradients(compiled, inputs, seed); }), 2)
      << compiled.explain();
  const Tensors expected = gradients(two_layers, on_host, weights);
  for (size_t i = 0; i < expected.size(); ++i) {
    expect_near(found[i], expected[i]);
  }
}

TEST_F(NpuGraph, AnExecutableIsReleasedOnceItsQueuedWorkHasRun) {
  const Tensor x = full({4}, 2.0, device);
  device.empty_cache();
  const uint64_t before = counters.executables_released();
  Tensor result;
  {
    const auto compiled = compile([](const Tensor& y) { return y * y + 1; });
    compiled(x);
    result = compiled(x);
  }
  EXPECT_EQ(counters.executables_released(), before);
  EXPECT_THAT(result.to_vector<float>(), testing::Each(5));
  device.empty_cache();
  EXPECT_EQ(counters.executables_released(), before + 1);
}

TEST_F(NpuGraph, AnIntermediateThatDoesNotFitIsNamedAsInEager) {
  const auto compiled = compile([](const Tensor& x) { return x * x * 0; });
  const TensorOptions int64 = TensorOptions(kInt64).device(device);
  compiled(full({2}, 3, int64));
  EXPECT_THAT([&] { compiled(full({2}, 1 << 16, int64)).to_vector<int64_t>(); },
              testing::ThrowsMessage<Error>(HasSubstr("mul: the int64 value 4294967296")));
}

TEST_F(NpuGraph, FollowsTheMatmulPrecision) {
  const auto compiled = compile([](const Tensor& a) { return matmul(a, ones_like(a)); });
  const Tensor x = full({1, 1}, 1 + 0x1p-10 + 0x1p-12, device);
  const auto replayed = [&] { return compiled(x), compiled(x).item<double>(); };
  set_float32_matmul_precision("high");
  EXPECT_EQ(replayed(), 1 + 0x1p-10);
  set_float32_matmul_precision("highest");
  EXPECT_EQ(replayed(), 1 + 0x1p-10 + 0x1p-12);
}

}  // namespace
}  // namespace tenon
