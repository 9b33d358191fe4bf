#include "runtime/dtypes.hpp"

#include <bit>

#include "testing.hpp"

namespace tenon::detail {
namespace {

uint16_t bits_of(double value, DType dtype) {
  uint16_t bits = 0;
  store_element(value, dtype, &bits);
  return bits;
}

TEST(DTypes, PromotionIsPyTorchsTable) {
  // torch.promote_types, by position in kAllDTypes.
  const std::array<std::string_view, 10> table = {
      "0123456789", "1133456789", "2323456789", "3333456789", "4444456789",
      "5555556789", "6666666889", "7777778789", "8888888889", "9999999999"};
  for (size_t a = 0; a < table.size(); ++a) {
    for (size_t b = 0; b < table.size(); ++b) {
      EXPECT_EQ(promote_types(kAllDTypes[a], kAllDTypes[b]), kAllDTypes[table[a][b] - '0']);
    }
  }
}

TEST(DTypes, Float16RoundsToNearestEven) {
  EXPECT_EQ(bits_of(1, kFloat16), 0x3c00);
  EXPECT_EQ(bits_of(-0.0, kFloat16), 0x8000);
  EXPECT_EQ(bits_of(1 + 0x1p-11, kFloat16), 0x3c00);
  EXPECT_EQ(bits_of(1 + 0x3p-11, kFloat16), 0x3c02);
  EXPECT_EQ(bits_of(65519.9, kFloat16), 0x7bff);
  EXPECT_EQ(bits_of(65520, kFloat16), 0x7c00);
  EXPECT_EQ(bits_of(1e300, kFloat16), 0x7c00);
  EXPECT_EQ(bits_of(0x1p-24, kFloat16), 0x0001);
  EXPECT_EQ(bits_of(0x1p-25, kFloat16), 0x0000);
  EXPECT_EQ(bits_of(0x1p-14 - 0x1p-26, kFloat16), 0x0400);
}

TEST(DTypes, EveryBFloat16IsTheTopOfAFloat32) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto element = static_cast<uint16_t>(bits);
    const double expected = std::bit_cast<float>(bits << 16);
    ASSERT_THAT(load_element(kBFloat16, &element).to<double>(),
                ::testing::NanSensitiveDoubleEq(expected));
    ASSERT_TRUE(std::isnan(expected) || bits_of(expected, kBFloat16) == element) << bits;
  }
}

}  // namespace
}  // namespace tenon::detail
