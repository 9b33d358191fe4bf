#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "raw_abi.hpp"

namespace tenon::raw {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::IsNan;

template <uint16_t dtype, class T>
struct Array : std::vector<T> {
  using std::vector<T>::vector;

  Operand view(const Ints& shape, const Ints& strides = {}, int64_t offset = 0) {
    return {dtype, this->data(), this->size() * sizeof(T), shape, strides, offset};
  }
  operator Operand() { return view({std::ssize(*this)}); }
};

using Bool = Array<TENON_BOOL, uint8_t>;
using I8 = Array<TENON_INT8, int8_t>;
using I32 = Array<TENON_INT32, int32_t>;
using I64 = Array<TENON_INT64, int64_t>;
using F16 = Array<TENON_FLOAT16, uint16_t>;
using BF16 = Array<TENON_BFLOAT16, uint16_t>;
using F32 = Array<TENON_FLOAT32, float>;
using F64 = Array<TENON_FLOAT64, double>;

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

const TenonPlugin& reference() {
  static const TenonPlugin& plugin = load("lib/tenon/libtenon_reference.so");
  return plugin;
}

TenonStatus run(uint32_t op, const std::vector<Operand>& in, const std::vector<Operand>& out,
                std::vector<TenonAttr> attrs = {}) {
  const TenonKernel& entry = kernel(reference(), op);
  const Call call(entry, in, out, std::move(attrs));
  return entry.run(&call);
}

// Runs an op that has one output, of the given shape.
template <class Out>
Out result(uint32_t op, const std::vector<Operand>& in, const Ints& shape,
           std::vector<TenonAttr> attrs = {}) {
  size_t size = 1;
  for (const int64_t n : shape) {
    size *= n;
  }
  Out out(size, 77);
  EXPECT_EQ(run(op, in, {out.view(shape)}, std::move(attrs)), TENON_OK) << message;
  return out;
}

template <class Out>
Out map(uint32_t op, const std::vector<Operand>& in) {
  return result<Out>(op, in, in[0].shape);
}

template <class Out>
Out cast(const Operand& x) {
  return map<Out>(TENON_OP_COPY, {x});
}

TEST(Reference, AnImpossibleAllocationFailsWithoutAborting) {
  const TenonAllocation request{sizeof request, 0, uint64_t{1} << 60, 64};
  void* buffer = nullptr;
  EXPECT_EQ(reference().allocator->allocate(nullptr, &request, &buffer), TENON_OUT_OF_MEMORY);
}

TEST(Reference, RandomBitsArePhilox) {
  const auto bits = [](uint64_t seed, uint64_t offset, int64_t count) {
    const I32 words = result<I32>(TENON_OP_RANDOM_BITS, {}, {count}, {attr(seed), attr(offset)});
    return std::vector<uint32_t>(words.begin(), words.end());
  };
  // Random123's known answer; its other two need counter words that this op leaves 0.
  EXPECT_THAT(bits(0, 0, 4), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  // From PyTorch's Philox engine. The counter carries into its high word, and then wraps to 0.
  EXPECT_THAT(bits(0x299f31d0a4093822, 0x85a308d3243f6a88, 5),
              ElementsAre(0xe69c9c31, 0xb5a3d762, 0xe733bfc1, 0x341a787c, 0xf627c739));
  EXPECT_EQ(bits(UINT64_MAX, UINT32_MAX, 5)[4], 0x85af3999);
  EXPECT_EQ(bits(UINT64_MAX, UINT64_MAX, 5)[4], 0x72a47709);
}

TEST(Reference, Float16RoundsOnceToNearestEven) {
  // Two ties, and a value that float32 would turn into a tie.
  EXPECT_THAT(cast<F16>(F64{1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-11 + 0x1p-40}),
              ElementsAre(0x3c00, 0x3c02, 0x3c01));
  EXPECT_THAT(cast<F16>(F64{65519.99, 65520, -1e300, inf}),
              ElementsAre(0x7bff, 0x7c00, 0xfc00, 0x7c00));
  EXPECT_THAT(cast<F16>(F64{0x1p-25, 0x1.0001p-25, 0x3p-25, 0x1p-14 - 0x1p-25, -1e-300}),
              ElementsAre(0, 1, 2, 0x0400, 0x8000));
  EXPECT_THAT(cast<F32>(F16{1, 0x0400, 0x7bff, 0xfc00, 0x7c01}),
              ElementsAre(0x1p-24, 0x1p-14, 65504, -inf, IsNan()));
}

TEST(Reference, BFloat16RoundsOnceToNearestEven) {
  EXPECT_THAT(cast<BF16>(F64{1.007, 1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8 + 0x1p-40}),
              ElementsAre(0x3f81, 0x3f80, 0x3f82, 0x3f81));
  EXPECT_THAT(cast<BF16>(F64{0x1.feffp127, 0x1.ffp127, 0x1p-134, 0x1.01p-134}),
              ElementsAre(0x7f7f, 0x7f80, 0, 1));
  // float64 would turn this one into a tie.
  EXPECT_THAT(cast<BF16>(I64{(1LL << 62) + (1LL << 54) + 1}), ElementsAre(0x5e81));
  EXPECT_THAT(cast<F32>(cast<BF16>(F32{nan})), ElementsAre(IsNan()));
}

TEST(Reference, Float64SumsAreNotRoundedTwice) {
  EXPECT_THAT(map<F64>(TENON_OP_ADD, {F64{1}, F64{0x1p-53 + 0x1p-100}}), ElementsAre(1 + 0x1p-52));
}

TEST(Reference, CastsTruncateWrapAndNormaliseBools) {
  EXPECT_THAT(cast<I8>(F32{2.7, -2.7}), ElementsAre(2, -2));
  EXPECT_THAT(cast<I8>(I32{200, -257}), ElementsAre(-56, -1));
  EXPECT_THAT(cast<Bool>(F32{2, 256, 0.5, -0.0, nan}), ElementsAre(1, 1, 1, 0, 1));
  EXPECT_THAT(cast<F32>(Bool{255}), ElementsAre(1));
  EXPECT_THAT(cast<Bool>(Bool{255}), ElementsAre(1));
  EXPECT_THAT(map<Bool>(TENON_OP_ADD, {Bool{1}, Bool{1}}), ElementsAre(1));
  EXPECT_EQ(cast<I64>(F32{nan, inf, -1e30}).size(), 3);
}

TEST(Reference, IntegersAreExactAndWrap) {
  EXPECT_THAT(map<I64>(TENON_OP_ABS, {I64{-(1LL << 53) - 1, INT64_MIN}}),
              ElementsAre((1LL << 53) + 1, INT64_MIN));
  EXPECT_THAT(map<I64>(TENON_OP_DIV, {I64{-5, INT64_MIN}, I64{3, -1}}), ElementsAre(-1, INT64_MIN));
  EXPECT_THAT(map<I64>(TENON_OP_FMOD, {I64{-5, INT64_MIN}, I64{3, -1}}), ElementsAre(-2, 0));
  EXPECT_THAT(map<I8>(TENON_OP_POW, {I8{3, -1, -1, 2, 0}, I8{5, -3, -2, -1, 0}}),
              ElementsAre(-13, -1, 1, 0, 1));
  EXPECT_THAT(map<I8>(TENON_OP_SHIFT_LEFT, {I8{1, 1, 1}, I8{7, 8, -1}}), ElementsAre(-128, 0, 0));
  EXPECT_THAT(map<I8>(TENON_OP_SHIFT_RIGHT, {I8{-8, -8, 8}, I8{1, 64, -1}}),
              ElementsAre(-4, -1, 0));
}

TEST(Reference, BadValuesAreReported) {
  EXPECT_EQ(run(TENON_OP_DIV, {I32{1}, I32{0}}, {I32(1)}), TENON_DIVISION_BY_ZERO);
  EXPECT_EQ(run(TENON_OP_GATHER, {F32{10, 20, 30}, I64{3}}, {F32(1)}, {attr(0)}), TENON_BAD_INDEX);
  EXPECT_EQ(message, "index 3 is out of range for dimension 0 of size 3");
  EXPECT_EQ(run(TENON_OP_SCATTER, {F32(2), I64{-1}, F32{1}}, {F32(2)},
                {attr(0), attr(TENON_COMBINE_SUM)}),
            TENON_BAD_INDEX);
}

TEST(Reference, SpecialValuesSurvive) {
  EXPECT_THAT(map<F32>(TENON_OP_MINIMUM, {F32{nan, 1}, F32{1, nan}}), Each(IsNan()));
  EXPECT_THAT(map<F32>(TENON_OP_RELU, {F32{nan, -1, 2}}), ElementsAre(IsNan(), 0, 2));
  EXPECT_THAT(map<F32>(TENON_OP_WHERE, {Bool{0}, F32{inf}, F32{2}}), ElementsAre(2));
  EXPECT_TRUE(std::signbit(map<F32>(TENON_OP_NEG, {F32{0}})[0]));
  EXPECT_THAT(map<F32>(TENON_OP_ROUND, {F32{0.5, 1.5, -2.5}}), ElementsAre(0, 2, -2));
  EXPECT_NEAR(map<F32>(TENON_OP_SIN, {F32{0x1p30}})[0], -0.617326, 1e-6);
}

TEST(Reference, EachOperandFollowsItsOwnStrides) {
  F32 a{1, 2, 3, 4};
  const Operand plain = a.view({2, 2});
  EXPECT_THAT(map<F32>(TENON_OP_ADD, {plain, a.view({2, 2}, {1, 2})}), ElementsAre(2, 5, 5, 8));
  EXPECT_THAT(result<F32>(TENON_OP_MATMUL, {a.view({2, 2}, {0, 1}), plain}, {2, 2}),
              ElementsAre(7, 10, 7, 10));
  EXPECT_THAT(result<F32>(TENON_OP_REDUCE, {a.view({2, 2}, {-2, 1}, 2)}, {2, 1},
                          {attr(1), attr(TENON_COMBINE_SUM)}),
              ElementsAre(7, 3));
  F32 z(9);
  ASSERT_EQ(run(TENON_OP_MATMUL, {plain, plain}, {z.view({2, 2}, {2, 4}, 1)}), TENON_OK);
  EXPECT_THAT(z, ElementsAre(0, 7, 0, 15, 0, 10, 0, 22, 0));
}

TEST(Reference, HalfFloatsAccumulateWidely) {
  const std::vector sum{attr(0), attr(TENON_COMBINE_SUM)};
  F16 x = cast<F16>(F32{2048, 1, 1});
  EXPECT_THAT(cast<F32>(result<F16>(TENON_OP_REDUCE, {x}, {1}, sum)), ElementsAre(2050));
  EXPECT_THAT(cast<F32>(result<F16>(TENON_OP_SCATTER, {F16{0}, I64{0, 0, 0}, x}, {1}, sum)),
              ElementsAre(2050));
  BF16 ones = cast<BF16>(F32(512, 1));
  EXPECT_EQ(cast<F32>(result<BF16>(TENON_OP_SCAN, {ones}, {512}, sum)).back(), 512);
}

TEST(Reference, ScatterMayOverwriteItsBaseAndTheLastSourceWins) {
  F32 base{8, 9};
  ASSERT_EQ(run(TENON_OP_SCATTER, {base, I64{0, 0, 0}, F32{1, 2, 4}}, {base},
                {attr(0), attr(TENON_COMBINE_REPLACE)}),
            TENON_OK);
  EXPECT_THAT(base, ElementsAre(4, 9));
}

TEST(Reference, OrderIsStableAndNanIsGreatest) {
  F32 x{0, nan, -0.0, inf, nan, -1};
  I64 order(6);
  ASSERT_EQ(run(TENON_OP_SORT, {x}, {F32(6), order}, {attr(0), attr(false)}), TENON_OK);
  EXPECT_THAT(order, ElementsAre(5, 0, 2, 3, 1, 4));
  ASSERT_EQ(run(TENON_OP_SORT, {x}, {F32(6), order}, {attr(0), attr(true)}), TENON_OK);
  EXPECT_THAT(order, ElementsAre(1, 4, 3, 0, 2, 5));
  EXPECT_THAT(result<I64>(TENON_OP_ARGMAX, {x}, {1}, {attr(0)}), ElementsAre(1));
}

TEST(Reference, SoftmaxSubtractsTheMaximum) {
  const auto of = [](uint32_t op, F32 x) { return result<F32>(op, {x}, {2}, {attr(0)}); };
  EXPECT_THAT(of(TENON_OP_SOFTMAX, {20000, 20002}),
              ElementsAre(FloatNear(0.1192, 1e-4), FloatNear(0.8808, 1e-4)));
  EXPECT_THAT(of(TENON_OP_LOG_SOFTMAX, {-inf, 3}), ElementsAre(-inf, 0));
  EXPECT_THAT(of(TENON_OP_SOFTMAX, {1, inf}), Each(IsNan()));
  EXPECT_THAT(of(TENON_OP_SOFTMAX, {-inf, -inf}), Each(IsNan()));
}

TEST(Reference, ConvolutionKeepsGroupsApart) {
  const Ints one{1};
  const Ints zero{0};
  EXPECT_THAT(result<F32>(TENON_OP_CONVOLUTION,
                          {F32{1, 2, 3, 4}.view({1, 2, 2}), F32{1, 1, 1, 1}.view({2, 1, 2})},
                          {1, 2, 1}, {list_attr(one), list_attr(zero), list_attr(one), attr(2)}),
              ElementsAre(3, 7));
}

// The expected values in these two tests were computed by PyTorch.
class ReferenceWindows : public testing::Test {
 protected:
  F32 pixels{3, -1, 4, 1, -5, 9, 2, 6, -5, 3, 5, 8};
  Operand x = pixels.view({1, 1, 3, 4});
};

TEST_F(ReferenceWindows, ConvolutionAndItsGradientsMatchPyTorch) {
  const Ints stride{2, 1};
  const Ints padding{1, 0};
  const Ints dilation{1, 2};
  const std::vector attrs{list_attr(stride), list_attr(padding), list_attr(dilation), attr(1)};
  const Ints square{1, 1, 2, 2};
  F32 weight{1, 2, -3, 4};
  F32 grad{1, 2, 3, 4};
  EXPECT_THAT(result<F32>(TENON_OP_CONVOLUTION, {x, weight.view(square), F32{10}}, square, attrs),
              ElementsAre(17, 17, 44, 54));
  EXPECT_THAT(result<F32>(TENON_OP_CONVOLUTION_BACKWARD_INPUT,
                          {grad.view(square), weight.view(square)}, x.shape, attrs),
              ElementsAre(-3, -6, 4, 8, 3, 4, 6, 8, -9, -12, 12, 16));
  EXPECT_THAT(
      result<F32>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT, {grad.view(square), x}, square, attrs),
      ElementsAre(21, 30, -2, 53));
}

TEST_F(ReferenceWindows, MaxPoolWithPartialWindowsMatchesPyTorch) {
  F32 values(6);
  I64 indices(6);
  ASSERT_EQ(run(TENON_OP_MAX_POOL, {x}, {values.view({1, 1, 2, 3}), indices.view({1, 1, 2, 3})},
                {list_attr({2, 3}), list_attr({2, 2}), list_attr({0, 1}), list_attr({1, 1})}),
            TENON_OK);
  EXPECT_THAT(values, ElementsAre(9, 9, 6, 3, 8, 8));
  EXPECT_THAT(indices, ElementsAre(5, 5, 7, 9, 11, 11));
}

}  // namespace
}  // namespace tenon::raw
