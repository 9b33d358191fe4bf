#include <cstring>
#include <future>

#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

void same_answers(RawDevice& device) {
  const int count = device.plugin.device_count();
  const auto ask_again = [&](std::string_view when) {
    const TenonDeviceInfo info = device.plugin.describe(device.index);
    if (device.plugin.device_count() != count) {
      reject("`count` gave another answer {}", when);
    }
    if (std::strcmp(info.name, device.info.name) != 0 || info.flags != device.info.flags ||
        info.dtypes != device.info.dtypes || info.alignment != device.info.alignment ||
        info.max_allocation != device.info.max_allocation ||
        info.numerics != device.info.numerics) {
      reject("`describe` gave another answer {}", when);
    }
  };
  ask_again("the second time");
  device.open();
  device.expect_round_trip("after `open`");
  ask_again("once the device was in use");
  std::async(std::launch::async, ask_again, "on another thread").get();
}

void other_thread(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(256);
  const Bytes& written = device.scribble(stream, buffer, 0, 256);
  std::async(std::launch::async, [&] {
    device.expect_contents(stream, buffer, written, "read on another thread");
    device.release(buffer);
  }).get();
}

void two_devices(RawDevice& first) {
  RawDevice second(first.plugin, first.index == 0 ? 1 : 0, first.random.bits());
  second.open();
  TenonStream* streams[] = {first.stream(), second.stream()};
  void* buffers[] = {first.allocate(256), second.allocate(256)};
  const Bytes& on_first = first.scribble(streams[0], buffers[0], 0, 256);
  const Bytes& on_second = second.scribble(streams[1], buffers[1], 0, 256);
  first.expect_contents(streams[0], buffers[0], on_first, "after a write to another device");
  second.expect_contents(streams[1], buffers[1], on_second, "on the second device");
}

void reopen(RawDevice& closed) {
  for (int round = 0; round < 3; ++round) {
    RawDevice device(closed.plugin, closed.index, closed.random.bits());
    device.open();
    device.expect_round_trip("after the device was opened again");
  }
}

void threads_at_once(RawDevice& shared) {
  std::vector<std::future<void>> threads;
  for (int i = 0; i < 4; ++i) {
    threads.push_back(std::async(std::launch::async, [&shared, seed = shared.random.bits()] {
      for (int round = 0; round < 25; ++round) {
        RawDevice device(shared.plugin, shared.index, seed + round);
        device.handle = shared.handle;
        device.expect_round_trip("with four threads at work");
      }
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

constexpr Rule kRules[] = {
    {"DEVICE-1", "same_answers", same_answers, nullptr, true},
    {"DEVICE-3", "reopen", reopen, [](const BackendInfo& backend) { return backend.has_close; },
     true},
    {"DEVICE-2", "other_thread", other_thread},
    {"DEVICE-2", "two_devices", two_devices,
     [](const BackendInfo& backend) { return backend.devices.size() > 1; }},
    {"ABI-4", "threads_at_once", threads_at_once},
};

}  // namespace

std::span<const Rule> device_rules() { return kRules; }

}  // namespace tenon::conformance
