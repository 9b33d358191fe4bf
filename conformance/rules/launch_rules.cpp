// Kernels on a stream: their order, what they may keep of a call, and their failures.
#include <algorithm>

#include "rules/probe.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

/// Kernels behind one stall: few enough not to fill a driver's queue.
constexpr size_t kBatch = 8;

enum class Trial : uint8_t { order, spoilt_call, second_stream };

/// Each kernel is queued between the upload of its inputs and the download of its outputs.
void check_batch(RawDevice& device, std::span<const Sample> samples, Trial trial, int& checked) {
  TenonStream* stream = device.stream();
  TenonStream* first_stream = trial == Trial::second_stream ? device.stream() : stream;
  std::deque<Probe> probes;
  std::vector<std::pair<Probe*, Results>> expected;
  for (const Sample& sample : samples) {
    Probe& probe = probes.emplace_back(device, sample);
    if (std::optional<Results> results = probe.run(first_stream)) {
      expected.emplace_back(&probe, std::move(*results));
      if (first_stream != stream) {
        // The first launch on a stream may load code or make handles, and wait for that.
        probe.launch(stream);
        device.drain();
      }
      probe.erase(stream);
    }
  }
  device.synchronize(stream);

  Stall& stall = device.stall(stream);
  std::vector<Results> got;
  for (const auto& [probe, results] : expected) {
    probe->write(stream);
    if (const Status status = probe->launch(stream); status.code != TENON_OK) {
      reject("on a stalled stream, {} returned {}", probe->sample.name(), describe(status));
    }
    stall.expect_no_wait(fmt::format("against STREAM-4, {}", probe->sample.name()));
    if (trial == Trial::spoilt_call) {
      probe->spoil_call();
    }
    got.push_back(probe->read(stream));
  }
  stall.release_soon();
  device.synchronize(stream);
  for (size_t i = 0; i < got.size(); ++i, ++checked) {
    expected[i].first->expect(
        got[i], expected[i].second,
        trial == Trial::order ? "on a stalled stream"
        : trial == Trial::spoilt_call
            ? "with its shapes, scalars and attributes overwritten once `run` had returned"
            : "on a stalled stream, after its plan and first call were made on another");
  }
}

template <Trial trial>
void stalled_kernels(RawDevice& device) {
  const std::vector<Sample> samples =
      samples_of(device, trial == Trial::spoilt_call ? Inputs::scalars : Inputs::tensors);
  int checked = 0;
  for (size_t first = 0; first < samples.size(); first += kBatch) {
    RawDevice user(device, first);
    check_batch(user, std::span(samples).subspan(first, std::min(kBatch, samples.size() - first)),
                trial, checked);
  }
  if (checked == 0) {
    cannot_tell("no kernel takes a small contiguous call");
  }
}

/// Calls that are queued, and fail later.
std::vector<Sample> failing_samples(RawDevice& device) {
  TenonStream* stream = device.stream();
  std::vector<Sample> queued;
  for (const Sample& sample : samples_of(device, Inputs::invalid)) {
    Probe probe(device, sample);
    probe.write(stream);
    if (probe.launch(stream).code == TENON_OK) {
      queued.push_back(sample);
    }
  }
  if (queued.empty()) {
    cannot_tell("no kernel queues a call with a bad index or an integer divisor of zero");
  }
  return queued;
}

void queue(Probe& probe, TenonStream* stream) {
  probe.write(stream);
  probe.launch(stream);
}

void expect_failure(const RawDevice& device, TenonStream* stream, const Sample& sample,
                    std::string_view when) {
  const Status status = device.try_synchronize(stream);
  if (status.code != sample.failure) {
    reject("{}, `stream_synchronize` returned {}, expected {} from {}", when, describe(status),
           describe({sample.failure, ""}), sample.name());
  }
  if (status.message.find(sample.op.name) == std::string::npos) {
    reject("{}, the message of {} lacks the op_name of the call that failed, {}", when,
           describe(status), sample.op.name);
  }
}

/// With good work on each side, so that the failure is neither the first nor the last launch.
void names_its_op(RawDevice& device) {
  TenonStream* stream = device.stream();
  const std::vector<Sample> good = samples_of(device, Inputs::tensors, 1);
  for (const Sample& sample : failing_samples(device)) {
    Probe before(device, good.at(0));
    Probe failing(device, sample);
    Probe after(device, good.at(0));
    for (Probe* probe : {&before, &failing, &after}) {
      queue(*probe, stream);
    }
    expect_failure(device, stream, sample, "after a failing call between two others");
  }
}

void first_failure(RawDevice& device) {
  TenonStream* stream = device.stream();
  const std::vector<Sample> samples = failing_samples(device);
  if (samples.front().op.id == samples.back().op.id) {
    cannot_tell("only one op can fail on a stream");
  }
  Probe probes[] = {{device, samples.front()}, {device, samples.back()}};
  for (int first = 0; first < 2; ++first) {
    queue(probes[first], stream);
    queue(probes[1 - first], stream);
    expect_failure(device, stream, probes[first].sample, "after two calls that failed");
  }
}

void failure_clears(RawDevice& device) {
  const KernelResults before(device);
  TenonStream* stream = device.stream();
  void* buffer = device.allocate(256);
  const std::vector<Sample> samples = failing_samples(device);
  Probe probe(device, samples[0]);
  queue(probe, stream);
  expect_failure(device, stream, probe.sample, "after a call that failed");
  if (const Status status = device.try_synchronize(stream); status.code != TENON_OK) {
    reject("a second `stream_synchronize` still returned {}", describe(status));
  }
  device.expect_contents(stream, buffer, device.scribble(stream, buffer, 0, 256),
                         "after a failure");
  before.expect_same(device, "after a failure");
}

void failure_stays(RawDevice& device) {
  TenonStream* stream = device.stream();
  TenonStream* waiting = device.stream();
  TenonEvent* event = device.event();
  const std::vector<Sample> samples = failing_samples(device);
  Probe probe(device, samples[0]);
  queue(probe, stream);
  device.record(event, stream);
  device.wait(waiting, event);
  device.synchronize(event);
  if (!device.is_ready(event)) {
    reject("an event after work that failed is not ready");
  }
  if (const Status status = device.try_synchronize(waiting); status.code != TENON_OK) {
    reject("a stream that only waited for work that failed on another returned {}",
           describe(status));
  }
  expect_failure(device, stream, probe.sample, "once others had waited for its event");
}

bool queues_kernels(const BackendInfo& backend) {
  return has_streams(backend) && has_kernels(backend);
}

constexpr Rule kLaunchRules[] = {
    {"STREAM-1", "kernels", stalled_kernels<Trial::order>, queues_kernels, Level::standard},
    {"ABI-5", "call", stalled_kernels<Trial::spoilt_call>, queues_kernels, Level::standard},
    {"STREAM-1", "second_stream", stalled_kernels<Trial::second_stream>, queues_kernels,
     Level::standard},
    {"STREAM-3", "names_its_op", names_its_op, queues_kernels},
    {"STREAM-3", "first_failure", first_failure, queues_kernels},
    {"STREAM-3", "clears", failure_clears, queues_kernels, Level::standard},
    {"EVENT-1", "failure_stays", failure_stays, queues_kernels},
};

}  // namespace

std::span<const Rule> launch_rules() { return kLaunchRules; }

}  // namespace tenon::conformance
