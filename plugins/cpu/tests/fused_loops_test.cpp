// What conformance's random kernels are too small or too gentle to show.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "fused_host.hpp"

namespace tenon_cpu::test {
namespace {

// One page between two that cannot be touched.
class FencedPage {
 public:
  FencedPage()
      : pages_(static_cast<uint8_t*>(
            mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(begin(), size_, PROT_READ | PROT_WRITE);
  }
  FencedPage(const FencedPage&) = delete;
  ~FencedPage() { munmap(pages_, 3 * size_); }

  uint8_t* begin() const { return pages_ + size_; }
  uint8_t* end() const { return pages_ + 2 * size_; }

 private:
  size_t size_ = sysconf(_SC_PAGESIZE);
  uint8_t* pages_;
};

TEST(FusedTails, TouchNothingOutsideTheOperands) {
  struct Case {
    uint32_t dtype;
    int64_t size, count, stride;
  };
  std::vector<Case> cases;
  std::vector<Steps> kernels;
  for (const auto [dtype, size] :
       {std::pair{TENON_UINT8, 1}, {TENON_INT16, 2}, {TENON_INT32, 4}, {TENON_INT64, 8}}) {
    for (const auto [count, stride] : {std::pair{1, 1}, {8, 1}, {79, 1}, {11, -1}}) {
      cases.push_back({dtype, size, count, stride});
      Steps& steps = kernels.emplace_back(Steps({dtype}, {dtype}));
      steps.loop(count, parallel | vector);
      const int64_t offset = stride < 0 ? count - 1 : 0;
      steps.store(1, steps.load(0, {stride}, offset), {stride}, offset);
    }
  }
  const Compiled compiled(kernels);
  const FencedPage source;
  const FencedPage target;
  std::iota(source.begin(), source.end(), 1);
  for (size_t i = 0; i < cases.size(); ++i) {
    const int64_t bytes = cases[i].size * cases[i].count;
    for (const int64_t start : {int64_t{0}, source.end() - source.begin() - bytes}) {
      std::fill(target.begin(), target.end(), 0);
      compiled.run({source.begin() + start, target.begin() + start}, i);
      std::vector<uint8_t> expected(target.end() - target.begin());
      std::memcpy(&expected[start], source.begin() + start, bytes);
      ASSERT_TRUE(std::equal(target.begin(), target.end(), expected.begin()))
          << cases[i].count << " elements of " << cases[i].size << " bytes, at " << start;
    }
  }
}

TEST(FusedArithmetic, RoundsAProductBeforeItIsAdded) {
  Steps steps({TENON_FLOAT32}, {TENON_FLOAT32});
  const int x = steps.load(0, {});
  const int square = steps.apply(TENON_OP_MUL, {x, x});
  steps.store(1, steps.apply(TENON_OP_ADD, {square, steps.constant(TENON_FLOAT32, -1)}), {});
  const float input = 1 + 0x1p-13f;
  float out = 0;
  Compiled(steps).run({&input, &out});
  EXPECT_EQ(out, 0x1p-12f);  // contracted, it is 2^-26 more
}

// With -fno-trapping-math, GCC 12 makes one truncation of the two casts for AVX2.
TEST(FusedArithmetic, ACastToAnIntegerAndBackLosesTheSignOfZero) {
  Steps steps({TENON_FLOAT32}, {TENON_FLOAT32});
  steps.loop(16, parallel | vector);
  steps.store(1, steps.cast(steps.cast(steps.load(0, {1}), TENON_INT64), TENON_FLOAT32), {1});
  const std::vector<float> x(16, -0.5f);
  std::vector<float> out(16, -1);
  Compiled(steps).run({x.data(), out.data()});
  EXPECT_FALSE(std::signbit(out[0]));
}

TEST(FusedSums, OfMillionsOfElementsStayWithinAFewUlps) {
  constexpr int64_t length = (1 << 21) + 5;
  Steps along({TENON_FLOAT32}, {TENON_FLOAT32});
  const int line = along.loop(length, vector);
  const int sum = along.reduce(TENON_COMBINE_SUM, along.load(0, {1}), line);
  along.end();
  along.store(1, sum, {});

  Steps across({TENON_FLOAT32}, {TENON_FLOAT32});
  across.loop(3, parallel | vector);
  const int rows = across.loop(length, 0);
  const int sums = across.reduce(TENON_COMBINE_SUM, across.load(0, {1, 3}), rows);
  across.end();
  across.store(1, sums, {1});

  const Compiled compiled({along, across});
  const std::vector<float> x(3 * length, 0.1f);
  float out[4] = {};
  compiled.run({x.data(), out}, 0);
  compiled.run({x.data(), out + 1}, 1);
  // A plain loop is off by 3%.
  constexpr double exact = double{0.1f} * length;
  EXPECT_THAT(out, testing::Each(testing::FloatNear(exact, exact * 16 * 0x1p-24)));
}

TEST(FusedRows, GiveTheSameBitsOnAnyNumberOfThreads) {
  constexpr int64_t rows = 67;
  constexpr int64_t columns = 1501;
  Steps steps({TENON_FLOAT32}, {TENON_FLOAT32});
  steps.loop(rows, parallel);
  const int first = steps.loop(columns, vector);
  const int power = steps.apply(TENON_OP_EXP, {steps.load(0, {columns, 1})});
  const int sum = steps.reduce(TENON_COMBINE_SUM, power, first);
  steps.end();
  steps.loop(columns, vector);
  steps.store(1, steps.apply(TENON_OP_DIV, {steps.recall(power), sum}), {columns, 1});
  const Compiled softmax(steps);

  std::vector<float> x(rows * columns);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = std::sin(static_cast<float>(i));
  }
  std::vector<float> alone(x.size());
  std::vector<float> shared(x.size());
  const int32_t usual = thread_count.exchange(1);
  softmax.run({x.data(), alone.data()});
  thread_count = 5;
  softmax.run({x.data(), shared.data()});
  thread_count = usual;
  EXPECT_TRUE(alone == shared);
  for (int64_t row = 0; row < rows; ++row) {
    const float* line = &x[row * columns];
    const double total = std::accumulate(line, line + columns, 0.0,
                                         [](double a, double b) { return a + std::exp(b); });
    ASSERT_NEAR(shared[(row + 1) * columns - 1], std::exp(line[columns - 1]) / total, 1e-9);
  }
}

TEST(FusedOutputs, LargerThanTheCachesAreRightAtAnyAlignment) {
  constexpr int64_t rows = 3;
  constexpr int64_t columns = 700'016;
  constexpr int64_t start = int64_t{5} << 32;
  Steps steps({}, {TENON_INT64});
  steps.loop(rows, parallel);
  steps.loop(columns, parallel | vector);
  steps.store(0, steps.position(TENON_INT64, {columns, 1}, start), {columns, 1});
  const Compiled iota(steps);
  std::vector<int64_t> memory(rows * columns + 16);
  for (const size_t misalignment : {0, 1}) {
    int64_t* out = memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) % 64) / 8;
    out += misalignment;
    iota.run({out});
    int64_t right = 0;
    while (right <= rows * columns && out[right] == start + right) {
      ++right;
    }
    EXPECT_EQ(right, rows * columns);
  }
}

TEST(FusedTiles, TransposeLoadsAndStoresOfAnySize) {
  constexpr int64_t batches = 2;
  constexpr int64_t rows = 131;
  constexpr int64_t columns = 275;
  const std::vector<int64_t> plain = {columns, rows * columns, 1};
  const std::vector<int64_t> transposed = {1, rows * columns, rows};
  // The output is read too.
  Steps steps({TENON_INT16, TENON_INT64}, {TENON_INT64});
  steps.loop(rows, parallel);
  steps.loop(batches, parallel);
  steps.loop(columns, parallel | vector);
  const int narrow = steps.cast(steps.load(0, transposed), TENON_INT64);
  const int product = steps.apply(TENON_OP_MUL, {narrow, steps.load(1, plain)});
  steps.store(2, steps.apply(TENON_OP_ADD, {product, steps.load(2, transposed)}), transposed);

  std::vector<int16_t> a(batches * rows * columns);
  std::vector<int64_t> b(a.size());
  std::vector<int64_t> out(a.size() + 1, 7);
  for (size_t i = 0; i < a.size(); ++i) {
    a[i] = static_cast<int16_t>(i);
    b[i] = static_cast<int64_t>(i);
  }
  Compiled(steps).run({a.data(), b.data(), out.data()});
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const int64_t batch = i / (rows * columns);
    const int64_t across = (batch * rows + i % rows) * columns + i / rows % columns;
    ASSERT_EQ(out[i], a[i] * b[across] + 7) << i;
  }
  EXPECT_EQ(out.back(), 7);
}

TEST(FusedKernels, WithAnOpThatIsNotSupportedAreLeftToTheHost) {
  std::vector<Steps> kernels;
  for (const uint32_t op : {TENON_OP_DIV, TENON_OP_SUB}) {
    Steps& steps = kernels.emplace_back(Steps({TENON_INT32}, {TENON_INT32}));
    steps.store(1, steps.apply(op, {steps.load(0, {}), steps.load(0, {}, 1)}), {});
  }
  const Compiled compiled(kernels);
  EXPECT_FALSE(compiled.has(0));
  const int32_t x[] = {7, 2};
  int32_t difference = 0;
  compiled.run({x, &difference}, 1);
  EXPECT_EQ(difference, 5);
}

}  // namespace
}  // namespace tenon_cpu::test
