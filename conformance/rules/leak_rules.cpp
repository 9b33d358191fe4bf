// Whatever a plugin makes, it gives back.
#include <algorithm>

#include "rules/gauges.hpp"
#include "rules/probe.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

/// Well above the grain of a driver's figures. Only a few bytes of each block are touched.
constexpr uint64_t kBlock = 16 << 20;
/// Cycles to a round, for calls that cost little: 1,024 in all.
constexpr int kManyCycles = 64;

Gauge address_space(uint64_t block) {
  return {"bytes of the process's address space", mapped_bytes, static_cast<double>(block) / 2};
}

/// For handles and other small things. No piece of the heap is smaller than 16 bytes.
std::vector<Gauge> fine_gauges(const RawDevice& device) {
  std::vector<Gauge> gauges = {{"bytes of the host's heap", heap_bytes, 12},
                               {"files", open_files, 0.5}};
  if (std::optional<Gauge> gauge = device_gauge(device, 12)) {
    gauges.push_back(std::move(*gauge));
  }
  return gauges;
}

/// A gauge that blocks which are held do not move would not show those that are lost either.
void require_visible(const Gauge& gauge, const std::function<void()>& hold_block) {
  const int64_t before = gauge.read();
  for (int held = 0; static_cast<double>(gauge.read() - before) < gauge.least; ++held) {
    if (held == 8) {
      cannot_tell(fmt::format("allocating does not change the count of {}", gauge.unit));
    }
    hold_block();
  }
}

void buffers(RawDevice& device) {
  const TenonMemoryInfo memory = device.memory();
  const bool counted = device_gauge(device, 0).has_value();
  const uint64_t bytes =
      std::min({counted ? std::max<uint64_t>(memory.free_bytes / 64, 4096) : kBlock, kBlock,
                device.info.max_allocation / device.info.alignment * device.info.alignment});
  const Gauge gauge =
      device_gauge(device, static_cast<double>(bytes) / 2).value_or(address_space(bytes));
  TenonStream* stream = device.stream();
  expect_no_leak(fmt::format("`allocate` and `release` of {} bytes", bytes), {&gauge, 1}, 1, [&] {
    void* buffer = device.allocate(bytes);
    device.expect_contents(stream, buffer, device.scribble(stream, buffer, 0, 64),
                           "in memory that was released before");
    device.release(buffer);
  });
  require_visible(gauge, [&] {
    void* buffer = nullptr;
    taken(device.try_allocate(bytes, &buffer));
  });
}

void pinned(RawDevice& device) {
  const Gauge gauge = address_space(kBlock);
  void* first = nullptr;
  const Status status =
      taken(device.plugin.allocator.allocate_pinned(device.handle, kBlock, &first));
  if (status.code != TENON_OK) {
    cannot_tell(fmt::format("pinning {} bytes gave {}", kBlock, describe(status)));
  }
  device.plugin.allocator.release_pinned(device.handle, first);
  expect_no_leak("`allocate_pinned` and `release_pinned`", {&gauge, 1}, 1,
                 [&] { device.release(device.pinned(kBlock)); });
}

void streams(RawDevice& device) {
  void* buffer = device.allocate(256);
  expect_no_leak("`stream_create` and `stream_destroy`", fine_gauges(device), 16, [&] {
    RawDevice user(device, 0);
    user.scribble(user.stream(), buffer, 0, 256);
  });
}

void events(RawDevice& device) {
  TenonStream* recording = device.stream();
  TenonStream* waiting = device.stream();
  expect_no_leak("`event_create` and `event_destroy`", fine_gauges(device), kManyCycles, [&] {
    TenonEvent* event = device.event();
    device.record(event, recording);
    device.record(event, recording);
    device.wait(waiting, event);
    device.destroy(event);
    device.drain();
  });
}

void copies_leave_nothing(RawDevice& device) {
  TenonStream* stream = device.stream();
  void* first = device.allocate(4096);
  void* second = device.allocate(4096);
  const std::span<std::byte> bytes = device.pageable(4096);
  expect_no_leak("`upload`, `copy` and `download`", fine_gauges(device), kManyCycles, [&] {
    device.upload(stream, first, 0, bytes);
    device.copy(stream, second, 0, first, 0, bytes.size());
    device.synchronize(stream);
    device.download(stream, bytes, second, 0);
    device.synchronize(stream);
  });
}

void kernels(RawDevice& device) {
  TenonStream* stream = device.stream();
  const std::vector<Gauge> gauges = fine_gauges(device);
  for (const Inputs inputs : {Inputs::tensors, Inputs::invalid}) {
    for (const Sample& sample : samples_of(device, inputs)) {
      Probe probe(device, sample);
      probe.write(stream);
      const std::string what =
          fmt::format("{}call of {}", inputs == Inputs::invalid ? "failing " : "", sample.name());
      expect_no_leak(what, gauges, kManyCycles, [&] {
        probe.launch(stream);
        device.try_synchronize(stream);
      });
    }
  }
}

void plans(RawDevice& device) {
  TenonStream* stream = device.stream();
  const std::vector<Gauge> gauges = fine_gauges(device);
  for (const Sample& sample : samples_of(device, Inputs::tensors)) {
    if (sample.kernel.prepare != nullptr) {
      Probe probe(device, sample);
      probe.write(stream);
      expect_no_leak("plan of " + sample.name(), gauges, kManyCycles, [&] {
        probe.prepare(stream);
        device.synchronize(stream);
        probe.release_plan();
      });
    }
  }
}

bool has_plans(const BackendInfo& backend) { return backend.has_plans; }

constexpr Rule kLeakRules[] = {
    {"ALLOC-4", "buffers", buffers, nullptr, Level::standard},
    {"ALLOC-4", "pinned", pinned, has_pinned, Level::standard},
    {"ALLOC-4", "streams", streams, has_streams, Level::standard},
    {"ALLOC-4", "events", events, has_streams, Level::standard},
    {"ALLOC-4", "copies", copies_leave_nothing, nullptr, Level::standard},
    {"ALLOC-4", "kernels", kernels, has_kernels, Level::standard},
    {"KERNEL-8", "plans_released", plans, has_plans, Level::standard},
};

}  // namespace

std::span<const Rule> leak_rules() { return kLeakRules; }

}  // namespace tenon::conformance
