// The C++ side. python/tests/test_quantized.py and test_float8.py compare with PyTorch.
#include <gtest/gtest.h>

#include <cmath>
#include <sstream>
#include <tenon/tenon.hpp>

namespace tenon {
namespace {

TEST(Quantized, LevelsRoundToEvenAndClamp) {
  const Tensor q = quantize_per_tensor(tensor({0.25, 0.75, -100.0, 200.0}), 0.5, 3, kQUInt8);
  EXPECT_TRUE(q.is_quantized());
  EXPECT_EQ(q.qscheme(), kPerTensorAffine);
  EXPECT_EQ(q.q_scale(), 0.5);
  EXPECT_EQ(q.q_zero_point(), 3);
  EXPECT_EQ(q.int_repr().to_vector<uint8_t>(), (std::vector<uint8_t>{3, 5, 0, 255}));
  EXPECT_EQ(dequantize(q).to_vector<float>(), (std::vector<float>{0, 1, -1.5, 126}));
}

TEST(Quantized, AViewHasTheScalesOfItsChannels) {
  const Tensor q = quantize_per_channel(full({3, 2}, 8.0), tensor({1.0, 2.0, 4.0}),
                                        tensor({0, 1, 2}), 0, kQInt8);
  const Tensor view = q.slice(0, 1).t();
  EXPECT_EQ(view.qscheme(), kPerChannelAffine);
  EXPECT_EQ(view.q_per_channel_axis(), 1);
  EXPECT_EQ(view.q_per_channel_scales().to_vector<double>(), (std::vector<double>{2, 4}));
  EXPECT_EQ(q[2].q_scale(), 4);
  EXPECT_THROW(q.view({6}).dequantize(), Error);
}

TEST(Quantized, AListIsDequantizedInOrder) {
  const Tensor q = quantize_per_tensor(tensor(3.0), 2, 0, kQInt8);
  const std::vector<Tensor> values = dequantize({q, tensor(5.0, kFloat8_e5m2)});
  ASSERT_EQ(values.size(), 2);
  EXPECT_EQ(values[0].item<float>(), 4);
  EXPECT_EQ(values[1].item<float>(), 5);
}

TEST(Quantized, MemoryThatIsUsedAgainHasNoScale) {
  quantize_per_tensor(ones({4}), 0.5, 0, kQInt8);
  std::vector<Tensor> all(8);
  for (Tensor& fresh : all) {
    fresh = empty({4}, kQInt8);
    EXPECT_THROW(fresh.q_scale(), Error);
  }
}

TEST(Quantized, ItPrintsItsValues) {
  std::ostringstream text;
  text << quantize_per_tensor(tensor({0.5, 1.6}), 0.5, 3, kQInt8);
  EXPECT_TRUE(text.str().starts_with("tensor([0.5, 1.5], qint8")) << text.str();
}

TEST(Float8, E4m3SaturatesAndE5m2Overflows) {
  const Tensor x = tensor({1.0625, 1.1875, -1e6});
  EXPECT_EQ(x.to(kFloat8_e4m3fn).to_vector<float>(), (std::vector<float>{1, 1.25, -448}));
  EXPECT_EQ(x.to(kFloat8_e5m2).to_vector<float>(), (std::vector<float>{1, 1.25, -INFINITY}));
}

TEST(IntMm, SumsPastSixteenBits) {
  const Tensor product = _int_mm(full({1, 3}, -128, kInt8), full({3, 1}, -128, kInt8));
  EXPECT_EQ(product.dtype(), kInt32);
  EXPECT_EQ(product.item<int32_t>(), 3 * 128 * 128);
}

}  // namespace
}  // namespace tenon
