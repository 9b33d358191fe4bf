// soak SECONDS [--leak]: eight threads train on `cpu` and `sim`, in laps that each start new
// threads. It fails if a result is wrong, or if memory between laps is not flat. --leak shows that
// it can.
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <mutex>
#include <tenon/tenon.hpp>
#include <thread>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENON_SOAK_SANITIZED
extern "C" size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(*-identifier-naming)
#endif

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kThreads = 8;
/// Each has a batch of another size.
constexpr int kStepsInALap = 4;
constexpr size_t kLeastLaps = 8;
/// A long run takes a sample about once a second, into room that is set aside before it starts.
constexpr size_t kMostSamples = 600;
constexpr int64_t kHeapSlack = 512 << 10;
/// Also for malloc's arenas and the threads' stacks, and ASan's quarantine of 256 MiB.
#ifdef TENON_SOAK_SANITIZED
constexpr int64_t kResidentSlack = int64_t{512} << 20;
#else
constexpr int64_t kResidentSlack = int64_t{64} << 20;
#endif

[[noreturn]] void stop(const std::string& cause) {
  fmt::print(stderr, "soak: {}\n", cause);
  _exit(1);
}

void expect_value(const Tensor& found, double expected, std::string_view what) {
  if (const double value = found.item<double>(); !(std::abs(value - expected) <= 1e-3)) {
    stop(fmt::format("{} on {} is {}, not {}", what, found.device().str(), value, expected));
  }
}

Tensor smooth_loss(const Tensor& y) { return (y * y + 1).mean(); }

/// What the threads share.
class Workload {
 public:
  void run_thread(int index) {
    const Device device = devices_[index % 2];
    const Stream stream(device);
    const StreamGuard guard(stream);
    for (int step = 0; step < kStepsInALap; ++step) {
      const int64_t batch = 2 + (index + step) % kStepsInALap * 5;
      hand_on(train(device, batch, /*is_compiled=*/index / 2 % 2 == 0));
    }
    fail_once(device);
    if (index == 0) {
      devices_[1].empty_cache();
    }
  }

  /// Between laps.
  void expect_nothing_held() {
    passed_ = {};
    for (const Device device : devices_) {
      device.synchronize();
      device.empty_cache();
      if (const MemoryStats stats = device.memory_stats(); stats.reserved_bytes != 0) {
        stop(fmt::format("with no tensor left, {} has {} bytes allocated and {} reserved",
                         device.str(), stats.allocated_bytes, stats.reserved_bytes));
      }
    }
  }

 private:
  /// With x = 1 and w = 1/8, y is 2, the loss 5, and each gradient 2 y / 8. Returns the new w.
  Tensor train(Device device, int64_t batch, bool is_compiled) const {
    const Tensor w = full({8, 16}, 0.125, device).requires_grad_();
    optim::SGD optimizer({w}, optim::SGDOptions(0.25).momentum(0.5));
    const Tensor x = ones({batch, 16}, host_device()).to(device, {}, /*non_blocking=*/true);
    const Tensor y = relu(linear(x + rand({batch, 16}, device) * 0, w));
    const Tensor loss = is_compiled ? compiled_(y) : smooth_loss(y);
    loss.backward();
    optimizer.step();
    expect_value(loss, 5, "the loss");
    return w.detach();
  }

  /// Takes over what another thread has left, to copy it to the other plugin and to free it.
  void hand_on(Tensor weight) {
    {
      const std::scoped_lock lock(mutex_);
      std::swap(weight, passed_);
    }
    if (weight.defined()) {
      const Device other = devices_[weight.device() == devices_[0] ? 1 : 0];
      expect_value((weight + 1).to(other).mean(), 1, "a trained weight plus 1");
    }
  }

  static void fail_once(Device device) {
    try {
      empty({int64_t{1} << 40, 0}, device).view({3});
    } catch (const Error&) {
      return;
    }
    stop("a wrong view was taken");
  }

  const std::array<Device, 2> devices_ = {Device("cpu"), Device("sim")};
  const Compiled<decltype(&smooth_loss)> compiled_ = compile(&smooth_loss, {.recompile_limit = 16});
  std::mutex mutex_;
  Tensor passed_;
};

struct Sample {
  int64_t heap;
  int64_t resident;
};

Sample take_sample() {
#ifndef TENON_SOAK_SANITIZED
  malloc_trim(0);  // Each arena would keep the most that any lap has needed of it.
#endif
  int64_t size = 0;
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
#ifdef TENON_SOAK_SANITIZED
  const size_t heap = __sanitizer_get_current_allocated_bytes();
#else
  const size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
  return {static_cast<int64_t>(heap), pages * sysconf(_SC_PAGESIZE)};
}

/// The first quarter warms up. The least of the second is compared with the least of the last.
void expect_flat(std::span<const Sample> samples, int64_t Sample::* figure, int64_t slack,
                 std::string_view name) {
  const size_t quarter = samples.size() / 4;
  const int64_t early = std::ranges::min(samples.subspan(quarter, quarter), {}, figure).*figure;
  const int64_t late = std::ranges::min(samples.last(quarter), {}, figure).*figure;
  fmt::print("{}: {} KiB early, {} KiB late\n", name, early >> 10, late >> 10);
  std::fflush(stdout);
  if (early <= 0 || late > early + slack) {
    stop(fmt::format("{} grew by {} KiB, and may by {}", name, (late - early) >> 10, slack >> 10));
  }
}

void soak(std::chrono::duration<double> duration, bool leaks) {
  set_num_threads(1);  // TSan cannot follow OpenMP, and there are threads enough.
  Workload workload;
  std::vector<Sample> samples;
  samples.reserve(kMostSamples + kLeastLaps);
  std::vector<std::vector<char>> leaked;
  const Clock::time_point start = Clock::now();
  size_t laps = 0;
  for (; laps < kLeastLaps || Clock::now() - start < duration; ++laps) {
    std::array<std::jthread, kThreads> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread(&Workload::run_thread, &workload, i);
    }
    std::ranges::for_each(threads, &std::jthread::join);
    leaked.resize(leaks ? laps : 0, std::vector<char>(kHeapSlack / 2));
    workload.expect_nothing_held();
    if (laps < kLeastLaps || Clock::now() - start >= duration * samples.size() / kMostSamples) {
      samples.push_back(take_sample());
    }
  }
  fmt::print("{} steps in {} laps\n", laps * kThreads * kStepsInALap, laps);
  expect_flat(samples, &Sample::heap, kHeapSlack, "the heap");
  expect_flat(samples, &Sample::resident, kResidentSlack, "resident memory");
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  const std::string_view text = argc > 1 ? argv[1] : "";
  unsigned seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  const bool leaks = argc == 3 && argv[2] == std::string_view("--leak");
  if (error != std::errc() || end != text.end() || argc > (leaks ? 3 : 2)) {
    fmt::print(stderr, "usage: soak SECONDS [--leak]\n");
    return 2;
  }
  tenon::soak(std::chrono::seconds(seconds), leaks);
}
