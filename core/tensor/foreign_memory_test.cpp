// Layouts over memory that Tenon does not own, whose arithmetic is all that it can check.
#include <dlpack/dlpack.h>

#include <tenon/dlpack.hpp>

#include "testing.hpp"

namespace tenon {
namespace {

struct WrongLayout {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  const char* cause;
};

class ForeignMemory : public ::testing::Test {
 protected:
  DLManagedTensor described(std::vector<int64_t>& sizes, int64_t* strides, uint64_t offset) {
    return {.dl_tensor = {.data = memory.data(),
                          .device = {kDLCPU, 0},
                          .ndim = static_cast<int32_t>(sizes.size()),
                          .dtype = {kDLFloat, 32, 1},
                          .shape = sizes.data(),
                          .strides = strides,
                          .byte_offset = offset},
            .deleter = [](DLManagedTensor*) { ADD_FAILURE() << "it is still the caller's"; }};
  }

  std::array<float, 4> memory{};
};

TEST_F(ForeignMemory, WithALayoutThatOverflowsIsRefused) {
  constexpr int64_t kLarge = int64_t{1} << 57;
  std::vector<WrongLayout> layouts = {
      {{-1}, {1}, "negative size"},
      {{kLarge, 128}, {0, 0}, "too many elements"},
      {{kLarge, 0, kLarge}, {1, 1, 1}, "too many elements"},
      {{3}, {INT64_MAX}, "reaches too far"},
      {{2}, {INT64_MIN}, "reaches too far"},
      {{2, 2, 2}, {kLarge, -kLarge, kLarge}, "reaches too far"},
      {{2}, {-kLarge}, "leaves the address space"},
      {std::vector<int64_t>(17, 1), std::vector<int64_t>(17, 1), "16"},
  };
  for (WrongLayout& layout : layouts) {
    EXPECT_THAT([&] { from_blob(memory.data(), layout.sizes, layout.strides); },
                throws(layout.cause));
    DLManagedTensor managed = described(layout.sizes, layout.strides.data(), 0);
    EXPECT_THAT([&] { from_dlpack(&managed); }, throws(layout.cause));
  }
}

TEST_F(ForeignMemory, AtAnAddressThatWrapsAroundIsRefused) {
  EXPECT_THAT([] { from_blob(reinterpret_cast<void*>(UINTPTR_MAX - 7), {4}); },
              throws("leaves the address space"));
  std::vector<int64_t> sizes = {1};
  DLManagedTensor managed = described(sizes, nullptr, UINT64_MAX - 3);
  EXPECT_THAT([&] { from_dlpack(&managed); }, throws("byte_offset"));
}

}  // namespace
}  // namespace tenon
