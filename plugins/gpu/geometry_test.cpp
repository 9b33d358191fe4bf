// Kernels share their work out by shape, alignment and the GPU's size. These shapes reach every
// such choice on the emulator's small GPU, and the cpu backend in float64 gives the expected
// values. TENON_BACKEND names the plugin; on a real GPU some shapes take simpler paths.
#include <gtest/gtest.h>

#include <functional>
#include <tenon/tenon.hpp>
#include <vector>

namespace tenon {
namespace {

using Results = std::vector<Tensor>;
using Function = std::function<Results(const Tensor&)>;
using Shapes = std::vector<std::vector<int64_t>>;

constexpr const char* kHost = "cpu";

/// Whole numbers, the same for each `seed`, whose sums are exact in float32.
Tensor numbers(IntArrayRef shape, int64_t low, int64_t high, uint64_t seed) {
  manual_seed(seed);
  return randint(low, high, shape, dtype(kInt64).device(kHost));
}

Tensor numbers_like(const Tensor& x, IntArrayRef shape, uint64_t seed) {
  return numbers(shape, -8, 9, seed).to(x.device(), x.dtype());
}

/// A copy of x that starts `offset` elements past an aligned address.
Tensor shifted(const Tensor& x, DType type, int64_t offset) {
  const Tensor room = empty({x.numel() + offset}, dtype(type).device(default_device()));
  return room.slice(0, offset).view(x.sizes()).copy_(x.to(type));
}

/// `roundings` bounds the error, in units of the dtype's roundoff times the largest result. With 0,
/// the results are the true ones, rounded once.
void expect_agreement(const Shapes& shapes, double roundings, const Function& function) {
  set_fallback_policy(FallbackPolicy::error);
  for (const auto& shape : shapes) {
    const Tensor x = numbers(shape, -8, 9, 1).to(kFloat64);
    const Results expected = function(x);
    for (const DType type : {kFloat32, kBFloat16}) {
      for (const int64_t offset : {0, 1}) {
        const Results got = function(shifted(x, type, offset));
        for (size_t i = 0; i < expected.size(); ++i) {
          const Tensor truth = expected[i].detach().to(got[i].dtype()).to(kFloat64);
          const double roundoff = type == kFloat32 ? 0x1p-24 : 0x1p-8;
          const double allowed = type == kFloat32 ? roundings : std::min(roundings, 3.0);
          EXPECT_LE((got[i].detach().cpu().to(kFloat64) - truth).abs().amax().item<double>(),
                    allowed * roundoff * truth.abs().amax().item<double>())
              << "result " << i << " for " << testing::PrintToString(shape) << " in "
              << (type == kFloat32 ? "float32" : "bfloat16") << " at offset " << offset;
        }
      }
    }
  }
}

/// The result, and then its gradients by the inputs.
Results with_gradients(Results inputs, const std::function<Tensor(const Results&)>& function) {
  for (Tensor& input : inputs) {
    input = input.detach().requires_grad_();
  }
  const Tensor result = function(inputs);
  const Tensor seed = empty_like(result).copy_(numbers_like(result, result.sizes(), 2));
  Results all = autograd::grad({result}, inputs, {seed});
  all.insert(all.begin(), result);
  return all;
}

TEST(Geometry, ElementwiseOpsTakeBroadcastAndTransposedOperands) {
  expect_agreement({{1, 1}, {7, 3}, {64, 96}, {72, 32}, {131, 67}}, 0, [](const Tensor& x) {
    const Tensor turned = numbers_like(x, {x.size(1), x.size(0)}, 3).t();
    return Results{x + turned, x - x[0], x * x.slice(1, 0, 1), where(x < turned, x, 2),
                   x.t().contiguous()};
  });
}

TEST(Geometry, TransposingCopiesCoverPartialTilesAndBatches) {
  expect_agreement({{3, 65, 33}, {2, 128, 70}}, 0, [](const Tensor& x) {
    return Results{x.transpose(1, 2).contiguous(), x.permute({2, 0, 1}).contiguous()};
  });
}

const Shapes kMatrices = {{1, 70001}, {3, 20000}, {300, 5}, {130, 700},
                          {2100, 24}, {9000, 3},  {2, 3000}};

TEST(Geometry, ReductionsMergeThreadsAndBlocks) {
  expect_agreement(kMatrices, 0, [](const Tensor& x) {
    return Results{x.sum(0), x.sum(1), x.amin(0), x.argmax(0), x.argmax(1)};
  });
}

TEST(Geometry, ArgmaxFindsALoneMaximumInAnyPart) {
  for (const int64_t position : {0, 1, 33333, 70000}) {
    const Tensor x = zeros({70001, 2}, default_device());
    x[position].fill_(1);
    EXPECT_EQ(x.argmax(0)[1].item<int64_t>(), position);
    EXPECT_EQ(x.view({-1}).argmax().item<int64_t>(), 2 * position);
  }
}

TEST(Geometry, ScansCarryAcrossStepsAndParts) {
  Shapes shapes = kMatrices;
  shapes.push_back({600, 40});
  expect_agreement(shapes, 0, [](const Tensor& x) { return Results{x.cumsum(0), x.cumsum(1)}; });
}

TEST(Geometry, SortsAreStableWithinAndAcrossTiles) {
  expect_agreement({{300, 5}, {9, 700}, {2, 2048}, {2, 2049}, {1, 11000}}, 0, [](const Tensor& x) {
    const auto [values, indices] = sort(x, 1);
    return Results{values, indices, std::get<1>(sort(x.to(kInt64), 1, /*descending=*/true))};
  });
}

TEST(Geometry, ScattersLoseNoUpdateInEitherMode) {
  for (const bool deterministic : {false, true}) {
    use_deterministic_algorithms(deterministic);
    expect_agreement({{2500, 8}, {40, 37}}, 0, [](const Tensor& x) {
      const Tensor base = numbers_like(x, {5, x.size(1)}, 4);
      const Tensor rows = numbers({x.size(0)}, 0, 4, 5).to(x.device());
      const Tensor each = numbers(x.sizes(), 0, 5, 6).to(x.device());
      return Results{base.index_add(0, rows, x), base.scatter_add(0, each, x),
                     base.index_select(0, rows), base.gather(0, each)};
    });
  }
  use_deterministic_algorithms(false);
}

const Shapes kRows = {{70, 5}, {9, 768}, {5, 2051}, {2, 40003}, {700, 40}};

TEST(Geometry, SoftmaxTakesLinesOfAnyLengthAndDirection) {
  for (const int64_t dim : {0, 1}) {
    expect_agreement(
        kRows, 64, [&](const Tensor& x) { return Results{softmax(x, dim), log_softmax(x, dim)}; });
  }
  expect_agreement(kRows, 64, [](const Tensor& x) {
    return with_gradients({x / 8}, [](const Results& in) { return softmax(in[0], 1); });
  });
}

TEST(Geometry, CrossEntropyTakesRowsOfAnyLength) {
  expect_agreement(kRows, 64, [](const Tensor& x) {
    const Tensor target = numbers({x.size(0)}, 0, x.size(1), 7).to(x.device());
    return with_gradients(
        {x}, [&](const Results& in) { return cross_entropy(in[0], target, {}, "none"); });
  });
}

TEST(Geometry, LayerNormSumsItsParametersGradientsOverAllRows) {
  expect_agreement(kRows, 64, [](const Tensor& x) {
    const int64_t length = x.size(1);
    return with_gradients(
        {x, numbers_like(x, {length}, 8), numbers_like(x, {length}, 9)},
        [&](const Results& in) { return layer_norm(in[0], {length}, in[1], in[2]); });
  });
}

void expect_agreement_in_both_formats(const Shapes& shapes, double roundings,
                                      const Function& function) {
  expect_agreement(shapes, roundings, function);
  expect_agreement(shapes, roundings, [&](const Tensor& x) {
    return function(x.contiguous(MemoryFormat::ChannelsLast));
  });
}

TEST(Geometry, BatchNormTakesChannelsOutermostOrInnermost) {
  const Shapes shapes = {{2, 3, 7, 7}, {4, 2, 80, 80}, {6, 16, 24, 24}, {3, 70, 5, 4}};
  expect_agreement_in_both_formats(shapes, 64, [](const Tensor& x) {
    return with_gradients(
        {x, numbers_like(x, {x.size(1)}, 8), numbers_like(x, {x.size(1)}, 9)},
        [](const Results& in) { return batch_norm(in[0], {}, {}, in[1], in[2], true); });
  });
}

TEST(Geometry, PoolingTakesPacksOfChannelsInEitherFormat) {
  const Shapes shapes = {{1, 1, 9, 8}, {2, 3, 7, 9}, {2, 8, 6, 6}};
  expect_agreement_in_both_formats(shapes, 0, [](const Tensor& x) {
    return with_gradients({x}, [](const Results& in) { return max_pool2d(in[0], 3, 2, 1); });
  });
  expect_agreement_in_both_formats(shapes, 0, [](const Tensor& x) {
    return with_gradients({x}, [](const Results& in) { return avg_pool2d(in[0], 2, 1, 1); });
  });
}

}  // namespace
}  // namespace tenon
