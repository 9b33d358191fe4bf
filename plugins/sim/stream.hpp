// Streams, each a thread that works through a queue, and events.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <random>
#include <tenon/sdk/status.hpp>
#include <thread>

struct TenonStream {
 public:
  explicit TenonStream(std::optional<uint64_t> delay_seed);
  ~TenonStream();

  /// What `work` throws is kept for `synchronize`, under `name`, which must outlive the work.
  void enqueue(const char* name, std::function<void()> work);
  /// Waits for all that is queued, then throws the first failure and forgets it (STREAM-3).
  void synchronize();
  bool is_idle();

 private:
  struct Command {
    const char* name;
    std::function<void()> work;
  };

  void serve();
  void perhaps_delay();

  std::optional<std::mt19937_64> delays_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
  std::deque<Command> commands_;
  uint64_t queued_ = 0;
  uint64_t finished_ = 0;
  bool closing_ = false;
  std::optional<tenon::sdk::Failure> failure_;
  std::thread thread_;
};

struct TenonEvent {
 public:
  /// When a stream reached one recording. Whoever waits keeps a copy, so that recording again or
  /// destroying the event changes nothing for them (EVENT-2).
  using Recording = std::shared_future<std::chrono::steady_clock::time_point>;

  /// Ready, as one that was never recorded must be (EVENT-1).
  TenonEvent();

  void record(TenonStream& stream);
  Recording latest();

 private:
  std::mutex mutex_;
  Recording latest_;
};
