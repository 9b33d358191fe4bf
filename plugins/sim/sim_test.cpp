// What is special to sim. Conformance checks the rest.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>
#include <iostream>
#include <set>
#include <tenon/tenon.hpp>

#include "raw_abi.hpp"

namespace tenon {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kMebibyte = 1 << 20;

class Sim : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    set_backend_option("sim", "memory", "64M");
    set_backend_option("sim", "delay", "1");
    set_fallback_policy(FallbackPolicy::error);
  }

  const Device device{"sim:0"};
};

TEST_F(Sim, RunningOutOfMemoryNamesTheFiguresAndHarmsNothing) {
  const TensorOptions bytes = TensorOptions(kUInt8).device(device);
  const Tensor kept = full({40 * kMebibyte}, 7, bytes);
  EXPECT_THAT([&] { empty({30 * kMebibyte}, bytes); },
              ThrowsMessage<OutOfMemoryError>(
                  AllOf(HasSubstr("30.0 MiB"), HasSubstr("64.0 MiB"), HasSubstr("sim:0"))));
  EXPECT_EQ(full({10 * kMebibyte}, 3, bytes)[-1].item<int>(), 3);
  EXPECT_EQ(kept[-1].item<int>(), 7);
  EXPECT_EQ(full({30 * kMebibyte}, 5, bytes.device("sim:1"))[-1].item<int>(), 5)
      << "each device has memory of its own";
}

TEST_F(Sim, AFailureComesFromTheNextSynchronisationOfItsStreamAndLaterWorkRuns) {
  const Tensor x = tensor({1.0, 2.0, 3.0}, device);
  const Tensor index = tensor({7}, TensorOptions(kInt64).device(device));
  device.synchronize();
  const Stream side(device);
  Tensor later;
  {
    const StreamGuard guard(side);
    x.gather(0, index);
    later = x * 2;
  }
  EXPECT_NO_THROW(default_stream(device).synchronize());
  EXPECT_THAT([&] { side.synchronize(); },
              ThrowsMessage<IndexError>(AllOf(HasSubstr("gather"), HasSubstr("index 7"))));
  EXPECT_NO_THROW(side.synchronize());
  EXPECT_THAT(later.to_vector<float>(), ElementsAre(2, 4, 6));
}

TEST_F(Sim, ScatterAddsInAChangingOrderUnlessTheProgramAsksForDeterminism) {
  // In float32, 2^24 + 1 is 2^24.
  const Tensor terms = tensor({0x1p24, 1.0, -0x1p24}, device);
  const auto sums = [&] {
    std::set<float> found;
    for (int i = 0; i < 6; ++i) {
      found.insert(
          zeros({1}, device).scatter_add(0, zeros_like(terms, kInt64), terms).item<float>());
    }
    return found;
  };
  EXPECT_THAT(sums(), ElementsAre(0, 1));
  use_deterministic_algorithms(true);
  EXPECT_THAT(sums(), ElementsAre(1));
  use_deterministic_algorithms(false);
}

/// Runs `body` in a new process with the plugin's bare tables, which core would not misuse. The
/// process prints the plugin's last message.
template <class Body>
[[noreturn]] void without_core(Body body) {
  backend_options("sim");  // The host that loads it stores the defaults.
  const TenonStatus status = body(raw::load("lib/tenon/libtenon_sim.so"));
  std::cerr << raw::message << '\n';
  std::_Exit(status);
}

struct Opened {
  explicit Opened(const TenonPlugin& plugin, int index = 0) {
    const TenonAllocation request{.struct_size = sizeof request, .bytes = 256, .alignment = 256};
    plugin.device->open(index, &device);
    plugin.device->stream_create(device, &stream);
    plugin.allocator->allocate(device, &request, &buffer);
  }

  TenonDevice* device = nullptr;
  TenonStream* stream = nullptr;
  void* buffer = nullptr;
};

class BareSim : public testing::Test {
 protected:
  BareSim() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(BareSim, TheHostFaultsIfItReadsABuffer) {
  const auto touch = [](const TenonPlugin& plugin) {
    const Opened sim(plugin);
    std::cerr << (sim.buffer != nullptr ? "allocated" : "") << '\n';
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the line above shows that it is not
    [[maybe_unused]] const char byte = *static_cast<volatile char*>(sim.buffer);
    return TENON_OK;
  };
  EXPECT_DEATH(without_core(touch), "allocated");
}

TEST_F(BareSim, RefusesACopyOutsideItsBufferOrOnAnotherDevice) {
  const auto overrun = [](const TenonPlugin& plugin) {
    const Opened sim(plugin);
    return plugin.allocator->upload(sim.device, sim.stream, sim.buffer, 255, "ab", 2);
  };
  EXPECT_EXIT(without_core(overrun), testing::ExitedWithCode(TENON_FAILED),
              "bytes 255 to 257 are outside a buffer of 256");
  const auto foreign = [](const TenonPlugin& plugin) {
    const Opened sim(plugin);
    return plugin.allocator->upload(sim.device, sim.stream, Opened(plugin, 1).buffer, 0, "ab", 2);
  };
  EXPECT_EXIT(without_core(foreign), testing::ExitedWithCode(TENON_FAILED), "another device's");
}

TEST_F(BareSim, ReportsABufferThatWasReleasedBeforeItsWorkRan) {
  const auto too_early = [](const TenonPlugin& plugin) {
    const Opened sim(plugin);
    std::promise<void> released;
    std::future<void> gate = released.get_future();
    plugin.device->stream_callback(
        sim.device, sim.stream, [](void* held) { static_cast<std::future<void>*>(held)->wait(); },
        &gate);
    plugin.allocator->upload(sim.device, sim.stream, sim.buffer, 0, "ab", 2);
    plugin.allocator->release(sim.device, sim.buffer);
    released.set_value();
    return plugin.device->stream_synchronize(sim.device, sim.stream);
  };
  EXPECT_EXIT(without_core(too_early), testing::ExitedWithCode(TENON_FAILED),
              "upload: a buffer was released before");
}

}  // namespace
}  // namespace tenon
