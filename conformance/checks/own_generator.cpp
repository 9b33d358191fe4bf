#include "checks/own_generator.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "cases/samples.hpp"
#include "checks/device_access.hpp"
#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

using Words = std::vector<uint32_t>;

constexpr int64_t kWords = 1 << 16;
/// In standard deviations. A perfect generator fails one run in millions.
constexpr double kLimit = 6.5;

Words draw(const Op& op, uint64_t seed, uint64_t offset, int64_t count) {
  const Tensor out = detail::allocate(default_device().state(), kInt32, {count});
  detail::call(op, {}, {seed, offset}, detail::in_place(out));
  const HostArray found = download(out);
  Words words(count);
  std::memcpy(words.data(), found.bytes.data(), found.bytes.size());
  return words;
}

/// Each bit of the words is set half of the time.
void expect_fair_bits(const Words& words, std::string_view of_what) {
  const auto count = static_cast<double>(words.size());
  for (int bit = 0; bit < 32; ++bit) {
    double set = 0;
    for (const uint32_t word : words) {
      set += word >> bit & 1;
    }
    if (std::abs(set - count / 2) > kLimit * std::sqrt(count) / 2) {
      reject("KERNEL-1: bit {} of {} is set {} times in {}", bit, of_what, set, count);
    }
  }
}

/// Pearson's test, on the byte that `byte_of` makes of each position.
void expect_even_bytes(size_t count, const auto& byte_of, std::string_view of_what) {
  std::array<double, 256> seen{};
  for (size_t i = 0; i < count; ++i) {
    ++seen[byte_of(i) & 0xff];
  }
  const double expected = static_cast<double>(count) / 256;
  double chi_squared = 0;
  for (const double times : seen) {
    chi_squared += (times - expected) * (times - expected) / expected;
  }
  // Wilson and Hilferty's cube root is close to normal. Too even is as suspect as uneven.
  constexpr double kVariance = 2.0 / (9 * 255);
  if (std::abs(std::cbrt(chi_squared / 255) - 1 + kVariance) > kLimit * std::sqrt(kVariance)) {
    reject("KERNEL-1: {} are not uniform: chi-squared is {:.0f}, with 255 degrees of freedom",
           of_what, chi_squared);
  }
}

void expect_independent(const Words& first, const Words& second, std::string_view what) {
  Words differences;
  for (size_t i = 0; i < first.size(); ++i) {
    differences.push_back(first[i] ^ second[i]);
  }
  expect_fair_bits(differences, fmt::format("the exclusive or of {}", what));
  for (const int shift : {0, 28}) {
    const auto both = [&](size_t i) {
      return (first[i] >> shift & 15) << 4 | (second[i] >> shift & 15);
    };
    expect_even_bytes(first.size(), both, fmt::format("the bits from {} of {}", shift, what));
  }
}

}  // namespace

bool has_own_words(const Op& op, const Case& c) {
  return op.id == TENON_OP_RANDOM_BITS && c.declares(TENON_NUMERICS_OWN_GENERATOR);
}

HostArray own_words(const Op& op, const Case& c) {
  constexpr int64_t kEarlier = 3;
  HostArray words(kInt32, c.outputs[0].shape);
  const AttrValues attrs(op, c);
  const Words longer =
      draw(op, attrs.get()[TENON_RANDOM_BITS_SEED].integer(),
           static_cast<uint64_t>(attrs.get()[TENON_RANDOM_BITS_OFFSET].integer()) - kEarlier,
           words.size() + 4 * kEarlier + 5);
  std::copy_n(reinterpret_cast<const std::byte*>(longer.data() + 4 * kEarlier), words.bytes.size(),
              words.bytes.begin());
  return words;
}

void check_statistics(const Op& op, const Case& c) {
  // Programs mostly use small seeds, which a weak generator mixes worst.
  const uint64_t seed = c.seed % 100;
  const Words words = draw(op, seed, 0, kWords);
  expect_fair_bits(words, "the words");
  for (int shift = 0; shift <= 24; shift += 4) {
    expect_even_bytes(
        words.size(), [&](size_t i) { return words[i] >> shift; },
        fmt::format("the bytes at bit {} of the words", shift));
  }
  for (const size_t lag : {1, 2, 3, 4, 8, 32, 1024, 1 << 15}) {
    // Pairs that share no word.
    std::array<Words, 2> halves;
    for (size_t i = 0; i < words.size() / (2 * lag) * (2 * lag); ++i) {
      halves[i / lag % 2].push_back(words[i]);
    }
    expect_independent(halves[0], halves[1], fmt::format("words that are {} apart", lag));
  }
  constexpr int64_t kFewer = kWords / 4;
  const Words first(words.begin(), words.begin() + kFewer);
  for (const int bit : {0, 1, 31, 32, 63}) {
    expect_independent(first, draw(op, seed ^ uint64_t{1} << bit, 0, kFewer),
                       fmt::format("the words of seeds that differ in bit {}", bit));
  }
  for (const int bit : {30, 32, 62}) {
    expect_independent(first, draw(op, seed, uint64_t{1} << bit, kFewer),
                       fmt::format("the words at offsets that are 2^{} apart", bit));
  }
  expect_independent(draw(op, seed, 1, kFewer), draw(op, seed + 1, 0, kFewer),
                     "the words of the next offset and of the next seed");
}

}  // namespace tenon::conformance
