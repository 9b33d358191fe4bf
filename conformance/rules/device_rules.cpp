#include <cstring>
#include <future>

#include "rules/probe.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

void same_answers(RawDevice& device) {
  const int count = device.plugin.device_count();
  const auto ask_again = [&](std::string_view when) {
    if (device.plugin.device_count() != count) {
      reject("`count` gave another answer {}", when);
    }
    // What another device's description left behind must not show.
    device.plugin.describe((device.index + 1) % count);
    const TenonDeviceInfo info = device.plugin.describe(device.index);
    const TenonDeviceInfo& first = device.info;
    if (std::strcmp(info.name, first.name) != 0 || info.flags != first.flags ||
        info.dtypes != first.dtypes || info.alignment != first.alignment ||
        info.max_allocation != first.max_allocation ||
        info.dl_device_type != first.dl_device_type || info.numerics != first.numerics) {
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
  const KernelResults here(device);
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(256);
  const ByteView written = device.scribble(stream, buffer, 0, 256);
  std::async(std::launch::async, [&] {
    device.expect_contents(stream, buffer, written, "read on another thread");
    device.release(buffer);
    here.expect_same(device, "on another thread");
  }).get();
}

/// Every call follows one on the other device, so none can lean on a current device.
void two_devices(RawDevice& first) {
  const KernelResults on_first(first);
  std::unique_ptr<RawDevice> second = first.open_another();
  const KernelResults on_second(*second);
  const auto alternate = [&] {
    TenonStream* streams[] = {first.stream(), second->stream()};
    void* buffers[] = {first.allocate(256), second->allocate(256)};
    const ByteView sent[] = {first.scribble(streams[0], buffers[0], 0, 256),
                             second->scribble(streams[1], buffers[1], 0, 256)};
    first.expect_contents(streams[0], buffers[0], sent[0], "after a write to another device");
    second->expect_contents(streams[1], buffers[1], sent[1], "on the second device");
    on_first.expect_same(first, "after a call on another device");
    on_second.expect_same(*second, "on the second device");
  };
  alternate();
  std::async(std::launch::async, alternate).get();

  TenonStream* stream = first.stream();
  void* buffer = first.allocate(256);
  const ByteView kept = first.scribble(stream, buffer, 0, 256);
  first.synchronize(stream);
  second.reset();
  first.expect_contents(stream, buffer, kept, "after another device was closed");
  on_first.expect_same(first, "after another device was closed");
}

void reopen(RawDevice& closed) {
  std::optional<KernelResults> first;
  for (int round = 0; round < 3; ++round) {
    RawDevice device(closed.plugin, closed.index, closed.random.bits());
    device.open();
    if (first) {
      first->expect_same(device, "after the device was opened again");
    } else {
      first.emplace(device);
    }
  }
}

bool has_close(const BackendInfo& backend) { return backend.has_close; }
bool has_two(const BackendInfo& backend) { return backend.devices.size() > 1; }

constexpr Rule kDeviceRules[] = {
    {"DEVICE-2", "other_thread", other_thread, nullptr, Level::standard},
    {"DEVICE-2", "two_devices", two_devices, has_two, Level::standard},
    {"DEVICE-1", "same_answers", same_answers, nullptr, Level::smoke, Process::fresh},
    {"DEVICE-3", "reopen", reopen, has_close, Level::standard, Process::fresh},
};

}  // namespace

std::span<const Rule> device_rules() { return kDeviceRules; }

}  // namespace tenon::conformance
