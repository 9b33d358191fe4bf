// The vendors' own compilers, on the source that is generated for conformance's kernels. What the
// source computes is checked on the emulator.
#include "fused/generator.hpp"

#include <gmock/gmock.h>

#include <tenon/sdk/status.hpp>

#include "fused/compiled.hpp"
#include "fused/expressions.hpp"
#include "fused/mapping.hpp"
#include "fused/runtime_compiler.hpp"
#include "fused/trials.hpp"

namespace tenon::gpu {
namespace {

using namespace conformance;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

/// The versions that the plugins are built with in CI.
constexpr int kCudaMajor = 13;
constexpr int kHipMajor = 5;
constexpr int kLaterThanAnyGpu = 9990;

const FusedOffer kOffer{
    [](uint32_t op, DType dtype) { return has_expression(op, static_cast<uint32_t>(dtype)) != 0; },
    {kMostFusedOperands, kMostRecalledBytes, 64}};

GeneratedSource source_of(const FusedTrials& trials) {
  return generate_source(DescribedKernels(trials).get());
}

FusedTrials varied_trials() {
  FusedTrials all = random_trials(kOffer, 8, 2048);
  for (const auto some : {integer_op_trials, float_op_trials, cast_trials, constant_trials,
                          tail_trials, reduction_trials, recall_trials, in_place_trials}) {
    std::ranges::move(some(kOffer), std::back_inserter(all));
  }
  return all;
}

/// Skips the test if the compiler is not installed.
#define COMPILE_OR_SKIP(image, call)        \
  try {                                     \
    (image) = call;                         \
  } catch (const sdk::Failure& failure) {   \
    if (failure.status != TENON_DECLINED) { \
      FAIL() << failure.what();             \
    }                                       \
    GTEST_SKIP() << failure.what();         \
  }

void expect_functions(const std::string& image, const GeneratedSource& source) {
  EXPECT_THAT(image, StartsWith("\177ELF"));
  for (const GeneratedKernel& kernel : source.kernels) {
    EXPECT_NE(image.find(kernel.general.name + '\0'), image.npos) << kernel.general.name;
  }
}

TEST(Nvrtc, MakesMachineCodeOfEveryKindOfStep) {
  const GeneratedSource source = source_of(varied_trials());
  std::string image;
  COMPILE_OR_SKIP(image, compile_with_nvrtc(source.text, kCudaMajor, 80));
  expect_functions(image, source);
}

TEST(Nvrtc, GivesALaterGpuPtxThatMovesPacksAndDoesNotContract) {
  std::string ptx;
  COMPILE_OR_SKIP(ptx, compile_with_nvrtc(source_of({typical_trials(kOffer, 1024)[0]}).text,
                                          kCudaMajor, kLaterThanAnyGpu));
  // Without a rounding mode, the driver could still contract them.
  EXPECT_THAT(ptx, HasSubstr("mul.rn.f32"));
  EXPECT_THAT(ptx, HasSubstr("add.rn.f32"));
  EXPECT_THAT(ptx, Not(HasSubstr("fma.")));
  EXPECT_THAT(ptx, HasSubstr("ld.global.nc.v4."));
  EXPECT_THAT(ptx, HasSubstr("st.global.v4."));
}

TEST(Nvrtc, FailsWithItsLogAndDeclinesAGpuThatItNoLongerKnows) {
  std::string image;
  COMPILE_OR_SKIP(image, compile_with_nvrtc("", kCudaMajor, 80));
  EXPECT_THAT([] { compile_with_nvrtc("int x = undeclared;", kCudaMajor, 80); },
              ::testing::ThrowsMessage<sdk::Failure>(HasSubstr("\"undeclared\" is undefined")));
  EXPECT_THAT([] { compile_with_nvrtc("", kCudaMajor, 30); },
              ::testing::Throws<sdk::Failure>(
                  ::testing::Field(&sdk::Failure::status, TenonStatus{TENON_DECLINED})));
}

TEST(Hiprtc, MakesMachineCodeOfEveryKindOfStep) {
  const GeneratedSource source = source_of(varied_trials());
  std::string image;
  COMPILE_OR_SKIP(image, compile_with_hiprtc(source.text, kHipMajor, "gfx90a:sramecc+:xnack-"));
  expect_functions(image, source);
}

TEST(Generator, CountsIn64BitsOnlyWhereAnOperandIsThatLong) {
  for (const int64_t stride : {int64_t{1} << 20, int64_t{1} << 30}) {
    KernelWriter k(kOffer, "rows");
    k.loop(3, TENON_LOOP_PARALLEL);
    k.loop(8, kElementwiseLoop);
    const int x = k.load(k.array(kUInt8), {{stride, 1}});
    k.append(k.array(kUInt8), x);
    FusedTrials trials;
    k.finish(trials, {});
    EXPECT_THAT(source_of(trials).text,
                HasSubstr(2 * stride > INT32_MAX ? "const i64 i0" : "const int i0"));
  }
}

}  // namespace
}  // namespace tenon::gpu
