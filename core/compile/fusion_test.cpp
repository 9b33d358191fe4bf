// What fuses, and that it still gives eager's results. `sim` can compile on any machine.
#include "compile/specialization.hpp"
#include "compile/testing.hpp"
#include "graph/memory_plan.hpp"
#include "graph/passes.hpp"
#include "graph/plan.hpp"

namespace tenon {
namespace {

using Tensors = std::vector<Tensor>;
using Shapes = std::vector<std::vector<int64_t>>;
using Chain = Tensors (*)(const Tensors&);

struct Fused {
  detail::GraphCounts counts;
  std::string text;
};

Tensors random_inputs(const Shapes& shapes, const TensorOptions& options) {
  Tensors inputs;
  for (const auto& shape : shapes) {
    inputs.push_back(randn(shape, options));
  }
  return inputs;
}

/// Checks a second run against eager.
Fused fuse(const Shapes& shapes, Chain chain, const TensorOptions& options = Device("sim"),
           double tolerance = 1e-5) {
  const Tensors first = random_inputs(shapes, options);
  detail::Capture capture;
  const Tensors recorded = chain(first);
  const detail::Specialization compiled(capture.finish(first, recorded));
  manual_seed(7);
  const Tensors inputs = random_inputs(shapes, options);
  manual_seed(7);
  const Tensors own = random_inputs(shapes, options);
  const Tensors found = compiled.run(inputs).value();
  const Tensors expected = chain(own);
  for (size_t i = 0; i < found.size(); ++i) {
    expect_same(found[i], expected[i], tolerance);
  }
  if (options.requires_grad()) {
    found[0].sum().backward();
    expected[0].sum().backward();
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    expect_same(inputs[i], own[i], tolerance);
    expect_same(inputs[i].grad(), own[i].grad(), tolerance);
  }
  return {compiled.counts(), compiled.describe()};
}

void expect_steps(const Fused& fused, int64_t kernels, int64_t calls = 0) {
  EXPECT_EQ(fused.counts.fused_kernels, kernels) << fused.text;
  EXPECT_EQ(fused.counts.kernel_calls, calls) << fused.text;
}

Tensors gelu_by_parts(const Tensors& in) {
  return {0.5 * in[0] * (1 + tanh(0.79788456 * (in[0] + 0.044715 * in[0] * in[0] * in[0])))};
}

Tensors norm_by_parts(const Tensors& in) {
  const Tensor centred = in[0] - in[0].mean(-1, true);
  return {centred * rsqrt((centred * centred).mean(-1, true) + 1e-5) * in[1] + in[2]};
}

TEST(Fusion, AnElementwiseChainIsOneKernel) { expect_steps(fuse({{5, 7}}, gelu_by_parts), 1); }

TEST(Fusion, ANormIsOneKernel) { expect_steps(fuse({{2, 3, 8}, {8}, {8}}, norm_by_parts), 1); }

TEST(Fusion, ASoftmaxIsOneKernelAlongAnyDimension) {
  const Chain chain = [](const Tensors& in) -> Tensors {
    const Tensor powers = exp(in[0] - in[0].amax(1, true));
    return {powers / powers.sum(1, true)};
  };
  expect_steps(fuse({{4, 9}}, chain), 1);
  expect_steps(fuse({{2, 9, 3}}, chain), 1);
}

TEST(Fusion, AFusedOpDissolvesOnlyIfItHasANeighbour) {
  expect_steps(
      fuse({{4, 9}, {9}}, [](const Tensors& in) { return Tensors{softmax(in[0] * 2 + in[1], 1)}; }),
      1);
  expect_steps(
      fuse(
          {{4, 9}}, [](const Tensors& in) { return Tensors{softmax(in[0], 1)}; }, Device("cpu")),
      0, 1);
}

TEST(Fusion, AnLstmCellIsTwoProductsAndOneKernel) {
  const Chain cell = [](const Tensors& in) -> Tensors {
    const Tensors gates = (in[0].matmul(in[3]) + in[1].matmul(in[4]) + in[5]).chunk(4, 1);
    const Tensor c = sigmoid(gates[1]) * in[2] + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(c), c};
  };
  expect_steps(fuse({{3, 5}, {3, 4}, {3, 4}, {5, 16}, {4, 16}, {16}}, cell), 1, 2);
}

TEST(Fusion, AnOptimizerStepIsOneKernelInPlace) {
  const Chain step = [](const Tensors& in) -> Tensors {
    in[2].mul_(0.9).add_(in[1], 0.1);
    in[3].abs_().mul_(0.99).addcmul_(in[1], in[1], 0.01);
    in[0].sub_(0.1 * in[2] / (sqrt(in[3]) + 1e-8));
    return {};
  };
  expect_steps(fuse({{6, 5}, {6, 5}, {6, 5}, {6, 5}}, step), 1);
}

TEST(Fusion, TransposesAndReshapesAreOnlyIndices) {
  const Chain heads = [](const Tensors& in) -> Tensors {
    return {((in[0] + in[1]).view({2, 3, 4, 2}).transpose(1, 2) * 2).contiguous()};
  };
  expect_steps(fuse({{6, 8}, {8}}, heads), 1);
}

TEST(Fusion, AReductionOverSeveralDimensionsIsOneKernel) {
  const Chain channels = [](const Tensors& in) -> Tensors {
    return {in[0] - (in[0] * in[0]).mean({0, 2, 3}, true)};
  };
  expect_steps(fuse({{2, 3, 4, 5}}, channels), 1);
}

TEST(Fusion, AValueThatIsNeededAtOtherIndicesIsStored) {
  const Chain symmetric = [](const Tensors& in) -> Tensors {
    const Tensor y = exp(in[0]) * 2;
    return {(y + y.t()) * 3};
  };
  expect_steps(fuse({{4, 4}}, symmetric), 2);
  const Chain shifted = [](const Tensors& in) -> Tensors {
    in[0].slice(0, 1).add_(in[0].slice(0, 0, -1) * 2);
    return {in[0] + 1};
  };
  fuse({{9}}, shifted);
}

TEST(Fusion, NeverClosesACycleAroundAProduct) {
  const Chain residual = [](const Tensors& in) -> Tensors {
    const Tensor y = tanh(in[0] * 2);
    return {(y + y.matmul(y)) * 3};
  };
  expect_steps(fuse({{4, 4}}, residual), 2, 1);
}

TEST(Fusion, SixteenBitValuesAreRoundedAsEagerRoundsThem) {
  const Chain lossy = [](const Tensors& in) { return Tensors{(in[0] + 256) - 256}; };
  expect_steps(fuse({{33}}, lossy, dtype(kBFloat16).device(Device("sim")), 0), 1);
}

TEST(Fusion, AChainWithTooManyOperandsIsCut) {
  const Chain total = [](const Tensors& in) -> Tensors {
    Tensor sum = in[0];
    for (const Tensor& next : in) {
      sum = sum * 0.5 + next;
    }
    return {sum};
  };
  const Fused fused = fuse(Shapes(70, {3}), total);
  EXPECT_GT(fused.counts.fused_kernels, 1);
  EXPECT_LT(fused.counts.fused_kernels + fused.counts.kernel_calls, 12);
}

TEST(Fusion, BackwardComputesAgainWhatWouldCostMoreToSave) {
  const Fused fused = fuse({{5, 7}}, gelu_by_parts, requires_grad().device(Device("sim")));
  EXPECT_THAT(fused.text, ::testing::ContainsRegex("return t[0-9]+: float32.5, 7.\nbackward"));
  EXPECT_EQ(count_in(fused.text, "fused["), 2) << fused.text;
  fuse({{2, 3, 8}, {8}, {8}}, norm_by_parts, requires_grad().device(Device("sim")), 1e-4);
}

TEST(Fusion, BackwardDoesNotComputeALongRecurrenceAgain) {
  const Chain recurrence = [](const Tensors& in) {
    Tensor h = in[0];
    for (int step = 0; step < 50; ++step) {
      h = tanh(h * in[1] + 0.5);
    }
    return Tensors{h};
  };
  const Fused fused = fuse({{5}, {5}}, recurrence, requires_grad().device(Device("sim")), 1e-3);
  // Backward starts from values that were saved along the way, not from the first step.
  const std::string forward = fused.text.substr(0, fused.text.find("backward"));
  EXPECT_GE(count_in(forward.substr(forward.find("return")), "float32"), 5) << forward;
}

TEST(Fusion, ACubeAndItsDerivativeNeedNothingSavedAndNoOtherKernel) {
  const Chain cube = [](const Tensors& in) { return Tensors{tanh(pow(in[0], 3)) * in[0]}; };
  const Fused fused = fuse({{5, 7}}, cube, requires_grad().device(Device("sim")));
  EXPECT_THAT(fused.text, ::testing::ContainsRegex("return t[0-9]+: float32.5, 7.\nbackward"));
  EXPECT_EQ(count_in(fused.text, "fused["), 2) << fused.text;
}

TEST(Fusion, TheGradientsOfSlicesAreWrittenSideBySide) {
  const TensorOptions options = requires_grad().device(Device("sim"));
  const Chain whole = [](const Tensors& in) -> Tensors {
    const Tensors gates = in[0].chunk(3, 1);
    return {sigmoid(gates[0]) * tanh(gates[1]) + gates[2] * gates[2]};
  };
  const Fused all = fuse({{4, 9}}, whole, options);
  EXPECT_EQ(count_in(all.text, "fill"), 0) << all.text;
  const Chain gap = [](const Tensors& in) { return Tensors{in[0][0] * in[0][2]}; };
  const Fused some = fuse({{3, 5}}, gap, options);
  EXPECT_EQ(count_in(some.text, "fill"), 1) << some.text;
  const Chain overlapping = [](const Tensors& in) -> Tensors {
    return {in[0].slice(0, 1) * in[0].slice(0, 0, -1)};
  };
  fuse({{6}}, overlapping, options);
}

TEST(Replay, APluginWithoutTheExtensionGetsTheCallsOnceEach) {
  const Chain repeated = [](const Tensors& in) -> Tensors {
    sin(in[0]);
    return {exp(in[0]).clone() + exp(in[0])};
  };
  expect_steps(fuse({{5}}, repeated, Device("reference")), 0, 2);
}

TEST(Replay, AnEmptyResultFreesNoOtherValuesMemory) {
  detail::Graph graph;
  const auto value = [&](int64_t length) {
    return graph.add_temporary(default_device().state(), kFloat32, {length}, {1});
  };
  const std::array views = {value(4), value(0), value(4)};
  graph.nodes = {{.outputs = {views[0], views[1]}}, {.inputs = {views[0]}, .outputs = {views[2]}}};
  const detail::MemoryPlan plan(graph);
  EXPECT_NE(plan.places[0].offset, plan.places[2].offset);
}

TEST(Replay, AChainTakesTheMemoryOfTwoOfItsValues) {
  const Tensor x = ones({1024});
  detail::Capture capture;
  Tensor y = x;
  for (int i = 0; i < 10; ++i) {
    y = y + 1;
  }
  const detail::Plan plan(capture.finish({x}, {y}).graph);
  EXPECT_EQ(plan.scratch_bytes(), 2 * 4096);
  EXPECT_EQ(plan.run({x * 5})[0].sum().item<double>(), 15 * 1024);
}

}  // namespace
}  // namespace tenon
