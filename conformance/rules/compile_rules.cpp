// The rules of <tenon/extensions/compile.h>. Each case compiles its kernels in one batch.
#include <latch>
#include <tenon/device.hpp>

#include "fused/examiner.hpp"
#include "fused/trials.hpp"
#include "rules/racing.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

void expect_launched(const Status& status) {
  if (status.code != TENON_OK) {
    reject("`run` returned {}", describe(status));
  }
}

template <FusedTrials (*trials)(const FusedOffer&)>
void examined(RawDevice& device) {
  Examiner examiner(device);
  examiner.examine(trials(examiner.offer));
  examiner.conclude();
}

template <int count, int64_t max_volume>
FusedTrials drawn_trials(const FusedOffer& offer) {
  return random_trials(offer, count, max_volume);
}

/// In one batch, and then each of the first few in a batch of its own.
void similar_kernels(RawDevice& device) {
  Examiner examiner(device);
  const FusedTrials trials = sibling_trials(examiner.offer);
  examiner.examine(trials);
  for (size_t i = std::min<size_t>(trials.size(), 2); i-- > 0;) {
    examiner.examine(FusedTrials{trials[i]});
  }
  examiner.conclude();
}

/// A handle outlives its description, and the others of its batch.
void handle_lifetimes(RawDevice& device) {
  Examiner examiner(device);
  const FusedTrials trials = typical_trials(examiner.offer, 1024);
  if (!trials.empty()) {
    CompiledTrials compiled(device, examiner.table, trials);
    compiled.spoil_descriptions();
    for (size_t i = 0; i < trials.size(); ++i) {
      try {
        examiner.examine(trials[i], compiled.handles(i));
      } catch (Verdict& verdict) {
        verdict.message =
            fmt::format("with the steps overwritten once `compile` had returned{}, {}",
                        i > 0 ? ", and other handles released" : "", verdict.message);
        throw;
      }
      compiled.release(i);
    }
  }
  examiner.conclude();
}

void every_offset(RawDevice& device) {
  Examiner examiner(device);
  examiner.examine(typical_trials(examiner.offer, 1024), [&](const FusedRun& run) {
    RawDevice user(device, 0);
    TenonStream* stream = user.stream();
    for (int shift = 2; shift <= 8; ++shift) {
      FusedCall call(user, run.kernel, run.arrays, shift);
      examiner.perform(run, call, user, stream);
      run.judge(call, "in other buffers and at other offsets");
    }
  });
  examiner.conclude();
}

/// Two calls of one handle wait behind a stall, each between its upload and its download.
void stalled_fused_kernels(RawDevice& device) {
  Examiner examiner(device);
  examiner.examine(typical_trials(examiner.offer, 1024), [&](const FusedRun& run) {
    RawDevice user(device, 0);
    TenonStream* stream = user.stream();
    FusedCall calls[] = {{user, run.kernel, run.arrays, 0}, {user, run.kernel, run.arrays, 1}};
    for (FusedCall& call : calls) {
      // The first launch on a stream may load code, and wait for that.
      examiner.perform(run, call, user, stream);
    }
    Stall& stall = user.stall(stream);
    for (FusedCall& call : calls) {
      call.write(stream);
      expect_launched(call.launch(examiner.table, run.handle, stream));
      stall.expect_no_wait("against STREAM-4, `run`");
      call.read(stream);
    }
    stall.release_soon();
    user.synchronize(stream);
    for (const FusedCall& call : calls) {
      run.judge(call, "on a stalled stream");
    }
  });
  examiner.conclude();
}

void on_several_threads(const Examiner& examiner, const FusedRun& run) {
  constexpr int kThreads = 4;
  std::deque<RawDevice> users;
  std::deque<FusedCall> calls;
  std::vector<TenonStream*> streams;
  for (int t = 0; t < kThreads; ++t) {
    streams.push_back(users.emplace_back(examiner.device, t).stream());
    calls.emplace_back(users[t], run.kernel, run.arrays, t).write(streams[t]);
  }
  std::latch ready(kThreads);
  const auto work = [&](int t) {
    ready.arrive_and_wait();
    expect_launched(calls[t].launch(examiner.table, run.handle, streams[t]));
    calls[t].read(streams[t]);
    users[t].synchronize(streams[t]);
    run.judge(calls[t], "with one handle on several threads at once");
  };
  std::vector<std::future<void>> threads;
  for (int t = 0; t < kThreads; ++t) {
    threads.push_back(std::async(std::launch::async, work, t));
  }
  join_racing(threads);
}

/// Large enough for a plugin on the host to share the work out.
void threaded_fused_kernels(RawDevice& device) {
  struct ThreadCount {
    ~ThreadCount() { set_num_threads(before); }
    int before = get_num_threads();
  };
  Examiner examiner(device);
  examiner.examine(typical_trials(examiner.offer, 66004), [&](const FusedRun& run) {
    on_several_threads(examiner, run);
    const ThreadCount restored;
    RawDevice user(device, 0);
    TenonStream* stream = user.stream();
    FusedCall call(user, run.kernel, run.arrays, 0);
    for (const int count : {1, 3}) {
      set_num_threads(count);
      examiner.perform(run, call, user, stream);
      run.judge(call, fmt::format("with a thread count of {}", count));
    }
  });
  examiner.conclude();
}

/// Moves three short rows within one operand, and touches no others. The last lies beyond 2^32, or
/// on a small device beyond 2^31.
void far_positions(RawDevice& device) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kRow = 64;
  const bool is_roomy = device.memory().free_bytes > uint64_t{9} << 30;
  const int64_t stride = (int64_t{1} << (is_roomy ? 31 : 30)) + 4 * kRow;
  const Examiner examiner(device);
  KernelWriter k(examiner.offer, "rows that lie far apart");
  const int array = k.array(kUInt8);
  k.loop(kRows, TENON_LOOP_PARALLEL);
  k.loop(kRow, kElementwiseLoop);
  k.store(array, k.load(array, {{stride, 1}, 0}), {{stride, 1}, kRow});
  FusedTrials trials;
  k.finish(trials, {});
  if (trials.empty()) {
    inapplicable("the plugin's `supports` does not take uint8");
  }
  const int64_t length = trials[0].schedule.arrays[0].length;
  require_room(default_device().state(), length);
  void* buffer = device.allocate(kUInt8, {length});
  const CompiledTrials compiled(device, examiner.table, trials);
  if (compiled.handles(0).empty()) {
    cannot_tell("`compile` declined a fused kernel with positions beyond 2^31");
  }
  TenonStream* stream = device.stream();
  std::vector<ByteView> sent;
  for (int64_t row = 0; row < kRows; ++row) {
    sent.push_back(device.scribble(stream, buffer, row * stride, 2 * kRow).first(kRow));
  }
  FusedLaunch launch(device, 0, {{buffer, kUInt8, 0, length, length}});
  expect_launched(launch.run(examiner.table, compiled.handles(0)[0], stream));
  std::vector<ByteView> got;
  for (int64_t row = 0; row < kRows; ++row) {
    got.push_back(device.fetch(stream, buffer, row * stride + kRow, kRow));
  }
  device.synchronize(stream);
  for (int64_t row = 0; row < kRows; ++row) {
    expect_bytes(got[row], sent[row],
                 fmt::format("in the row that it stores at element {}", row * stride + kRow));
  }
}

bool compiles(const BackendInfo& backend) { return backend.has_extension(TENON_COMPILE_NAME); }
bool queues_fused(const BackendInfo& backend) { return compiles(backend) && has_streams(backend); }

constexpr Rule kCompileRules[] = {
    {"COMPILE-1", "tails", examined<tail_trials>, compiles, Level::standard},
    {"COMPILE-1", "strides", examined<stride_trials>, compiles, Level::standard},
    {"COMPILE-1", "constants", examined<constant_trials>, compiles, Level::standard},
    {"COMPILE-1", "casts", examined<cast_trials>, compiles, Level::standard},
    {"COMPILE-1", "integer_ops", examined<integer_op_trials>, compiles, Level::standard},
    {"COMPILE-1", "float_ops", examined<float_op_trials>, compiles, Level::standard},
    {"COMPILE-1", "powers", examined<power_trials>, compiles, Level::standard},
    {"COMPILE-1", "uncontracted", examined<contraction_trials>, compiles, Level::standard},
    {"COMPILE-1", "reductions", examined<reduction_trials>, compiles, Level::standard},
    {"COMPILE-1", "recall", examined<recall_trials>, compiles, Level::standard},
    {"COMPILE-1", "in_place", examined<in_place_trials>, compiles, Level::standard},
    {"COMPILE-1", "random", examined<drawn_trials<16, 2048>>, compiles, Level::standard},
    {"COMPILE-1", "random_many", examined<drawn_trials<128, 2048>>, compiles, Level::full},
    {"COMPILE-1", "random_large", examined<drawn_trials<16, 1 << 17>>, compiles, Level::full},
    {"COMPILE-1", "far", far_positions, compiles, Level::full},
    {"COMPILE-2", "limits", examined<limit_trials>, compiles, Level::standard},
    {"COMPILE-2", "siblings", similar_kernels, compiles, Level::standard},
    {"COMPILE-2", "lifetimes", handle_lifetimes, compiles, Level::standard},
    {"COMPILE-3", "offsets", every_offset, compiles, Level::standard},
    {"COMPILE-3", "streams", stalled_fused_kernels, queues_fused, Level::standard},
    {"COMPILE-3", "threads", threaded_fused_kernels, compiles, Level::standard},
};

}  // namespace

std::span<const Rule> compile_rules() { return kCompileRules; }

}  // namespace tenon::conformance
