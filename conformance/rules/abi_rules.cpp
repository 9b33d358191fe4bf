// Structs of other versions, messages, threads, and the end of the process.
#include <algorithm>
#include <array>
#include <barrier>
#include <tenon/tenon.hpp>

#include "rules/probe.hpp"
#include "rules/racing.hpp"
#include "rules/rule.hpp"
#include "runtime/host_services.hpp"

namespace tenon::conformance {
namespace {

constexpr int kThreads = 4;

/// One of the host's structs, with the memory after it.
template <class Struct>
struct Followed {
  Struct known{};
  std::array<std::byte, 256> after{};
};

/// As a later version of the host would pass them.
void longer_structs(RawDevice& device) {
  const auto check = [](TenonStatus status, std::string_view function) {
    if (status != TENON_OK) {
      reject("given a struct with more fields than it knows, `{}` returned {}", function,
             describe(taken(status)));
    }
  };
  Followed<TenonDeviceInfo> info{{.struct_size = sizeof info}};
  check(device.plugin.device.describe(device.index, &info.known), "describe");
  if (device.plugin.allocator.memory_info != nullptr) {
    Followed<TenonMemoryInfo> memory{{.struct_size = sizeof memory}};
    check(device.plugin.allocator.memory_info(device.handle, &memory.known), "memory_info");
  }
  const uint64_t bytes = device.info.alignment;
  const auto size = static_cast<int64_t>(bytes);
  Followed<TenonAllocation> request{
      {.struct_size = sizeof request, .bytes = bytes, .alignment = bytes}};
  if (device.has(TENON_DEVICE_SHAPED_BUFFERS)) {
    request.known.dtype = TENON_UINT8;
    request.known.rank = 1;
    request.known.shape = &size;
  }
  void* buffer = nullptr;
  check(device.plugin.allocator.allocate(device.handle, &request.known, &buffer), "allocate");
  device.plugin.allocator.release(device.handle, buffer);
}

template <class Struct>
void expect_contained(RawDevice& device, std::string_view function, const auto& call) {
  Followed<Struct> given{{.struct_size = sizeof(Struct)}};
  device.randomise(given.after);
  const auto before = given.after;
  RawDevice::check(call(&given.known), function);
  if (given.after != before) {
    reject("`{}` wrote past the `struct_size` of the struct that it was given", function);
  }
}

void struct_ends(RawDevice& device) {
  expect_contained<TenonDeviceInfo>(device, "describe", [&](TenonDeviceInfo* info) {
    return device.plugin.device.describe(device.index, info);
  });
  if (device.plugin.allocator.memory_info != nullptr) {
    expect_contained<TenonMemoryInfo>(device, "memory_info", [&](TenonMemoryInfo* info) {
      return device.plugin.allocator.memory_info(device.handle, info);
    });
  }
}

/// Says whether `call` failed. If so, it must have given its cause.
bool fails_with_cause(std::string_view who, TenonStatus likely,
                      const std::function<Status()>& call) {
  // The host has a default message for each status, which a plugin's own may equal.
  constexpr const char* kUnsaid = "(nothing was said)";
  detail::host_services.fail(likely, kUnsaid);
  Status status;
  try {
    status = call();
  } catch (const Verdict&) {
    throw;
  } catch (...) {
    reject("{} let an exception out", who);
  }
  detail::take_failure(likely);
  if (status.message == kUnsaid) {
    reject("{} returned {} without calling `host->fail`", who, describe({status.code, ""}));
  }
  return status.code == likely;
}

void causes(RawDevice& device) {
  bool any_failed = false;
  void* memory = nullptr;
  if (device.info.max_allocation >= kTooManyBytes) {
    any_failed |= fails_with_cause("`allocate`", TENON_OUT_OF_MEMORY, [&] {
      return taken(device.try_allocate(kTooManyBytes, &memory));
    });
  }
  if (const auto pin = device.plugin.allocator.allocate_pinned) {
    any_failed |= fails_with_cause("`allocate_pinned`", TENON_OUT_OF_MEMORY, [&] {
      return taken(pin(device.handle, kTooManyBytes, &memory));
    });
  }
  TenonStream* stream = device.stream();
  for (const Sample& sample : samples_of(device, Inputs::invalid)) {
    Probe probe(device, sample);
    probe.write(stream);
    any_failed |= fails_with_cause(sample.name(), sample.failure, [&] {
      const Status launched = probe.launch(stream);
      return launched.code != TENON_OK ? launched : device.try_synchronize(stream);
    });
  }
  if (!any_failed) {
    cannot_tell("no call of this device can be made to fail");
  }
}

/// Runs `work` on several threads, each with a user of the device and a way to meet the others.
void on_threads(RawDevice& device,
                const std::function<void(RawDevice& user, std::barrier<>& meeting)>& work) {
  std::barrier meeting(kThreads);
  std::vector<std::future<void>> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.push_back(std::async(std::launch::async, [&, seed = device.random.bits()] {
      const auto leave = [](std::barrier<>* left) { left->arrive_and_drop(); };
      RawDevice user(device, seed);
      const std::unique_ptr<std::barrier<>, decltype(leave)> present(&meeting, leave);
      work(user, meeting);
    }));
  }
  join_racing(threads);
}

void own_streams(RawDevice& device) {
  on_threads(device, [](RawDevice& user, std::barrier<>& meeting) {
    for (int round = 0; round < 25; ++round) {
      meeting.arrive_and_wait();
      RawDevice(user, user.random.bits()).expect_round_trip("with four threads at work");
    }
  });
}

/// Every thread's default stream is the same one.
void one_stream(RawDevice& device) {
  TenonStream* stream = device.stream();
  on_threads(device, [&](RawDevice& user, std::barrier<>& meeting) {
    void* buffer = user.allocate(1024);
    TenonEvent* event = user.event();
    try {
      for (int round = 0; round < 25; ++round) {
        meeting.arrive_and_wait();
        const ByteView sent = user.scribble(stream, buffer, 0, 1024);
        user.record(event, stream);
        user.expect_contents(stream, buffer, sent, "with four threads on one stream");
      }
    } catch (const Verdict&) {
      user.try_synchronize(stream);
      throw;
    }
  });
}

/// Where code is loaded and caches are filled on first use.
void first_calls(RawDevice& device) {
  const std::vector<Sample> samples = samples_of(device);
  device.open();
  std::mutex mutex;
  std::vector<std::pair<size_t, std::vector<Bytes>>> found;
  on_threads(device, [&](RawDevice& user, std::barrier<>& meeting) {
    meeting.arrive_and_wait();
    TenonStream* stream = user.stream();
    for (size_t i = 0; i < samples.size(); ++i) {
      Probe probe(user, samples[i]);
      meeting.arrive_and_wait();
      if (const std::optional<Results> results = probe.run(stream)) {
        const std::scoped_lock lock(mutex);
        found.emplace_back(i, copy_of(*results));
      }
    }
    user.expect_round_trip("in the first calls of four threads");
  });
  TenonStream* stream = device.stream();
  for (size_t i = 0; i < samples.size(); ++i) {
    Probe probe(device, samples[i]);
    const std::optional<Results> alone = probe.run(stream);
    for (const auto& [sample, results] : found) {
      if (sample == i && alone) {
        probe.expect({results.begin(), results.end()}, *alone,
                     "when four threads made its first calls at once");
      }
    }
  }
}

/// Through core, as a program would: its exit handler makes the last calls.
std::vector<Tensor> queue_work() {
  set_fallback_policy(FallbackPolicy::allow);
  const Device device = default_device();
  const auto* const dtype = std::ranges::find_if(detail::kAllDTypes, [&](DType candidate) {
    return is_floating_point(candidate) && device.supports(candidate);
  });
  std::vector<Tensor> live;
  for (const Stream& stream : {default_stream(device), Stream(device)}) {
    const StreamGuard guard(stream);
    const Tensor x = ones({16, 16}, TensorOptions()
                                        .dtype(dtype != detail::kAllDTypes.end() ? *dtype : kInt64)
                                        .device(host_device()))
                         .to(device);
    live.push_back(matmul(x + x, x).sum());
    Event().record(stream);
  }
  return live;
}

void exit_with_live_tensors(RawDevice& /*device*/) {
  // Never destroyed. The pointer is kept, or a leak checker would report it.
  [[gnu::used]] static const auto* const live = new std::vector<Tensor>(queue_work());
}

void exit_and_close(RawDevice& /*device*/) { queue_work(); }

constexpr Rule kAbiRules[] = {
    {"ABI-1", "longer_structs", longer_structs},
    {"ABI-2", "struct_ends", struct_ends},
    {"ABI-3", "causes", causes},
    {"ABI-4", "own_streams", own_streams, nullptr, Level::standard},
    {"ABI-4", "one_stream", one_stream, has_streams, Level::standard},
    {"ABI-4", "first_calls", first_calls, nullptr, Level::standard, Process::fresh},
    {"ABI-6", "live_tensors", exit_with_live_tensors, nullptr, Level::standard, Process::exiting},
    {"ABI-6", "closing", exit_and_close, nullptr, Level::standard, Process::exiting},
};

}  // namespace

std::span<const Rule> abi_rules() { return kAbiRules; }

}  // namespace tenon::conformance
