// "tenon.collectives" of float32, between the ranks of one machine. Each rank writes its whole
// input to a file in memory, and reads what it needs from the others'.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <tenon/extensions/collectives.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <numeric>
#include <tenon/sdk/arithmetic.hpp>
#include <vector>

#include "stream.hpp"

struct TenonCommunicator {
  /// The start of rank 0's file. In every file, an input follows at kDataStart.
  struct Control {
    std::atomic<int64_t> arrivals;
    std::atomic<bool> aborted;
  };
  static constexpr int64_t kDataStart = 4096;

  ~TenonCommunicator() {
    if (control != MAP_FAILED) {
      munmap(control, kDataStart);
    }
    for (const int file : files) {
      close(file);
    }
    close(own);
  }

  void barrier() {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout);
    const int64_t everyone = ++barriers * std::ssize(files);
    for (++control->arrivals; control->arrivals < everyone; usleep(50)) {
      if (control->aborted || std::chrono::steady_clock::now() > end) {
        throw tenon::sdk::Failure(TENON_FAILED, "another rank has not come");
      }
    }
  }

  /// Gives every rank's `elements`, by rank.
  template <class T>
  std::vector<std::vector<T>> exchange(const std::vector<T>& elements) {
    const auto bytes = static_cast<ssize_t>(elements.size() * sizeof(T));
    bool is_whole = ftruncate(own, kDataStart + bytes) == 0 &&
                    pwrite(own, elements.data(), bytes, kDataStart) == bytes;
    barrier();
    std::vector<std::vector<T>> all;
    for (const int file : files) {
      const ssize_t length = lseek(file, 0, SEEK_END) - kDataStart;
      is_whole &=
          pread(file, all.emplace_back(length / sizeof(T)).data(), length, kDataStart) == length;
    }
    barrier();
    if (!is_whole) {
      throw std::bad_alloc();
    }
    return all;
  }

  int rank = 0;
  double timeout = 0;
  int own = memfd_create("queued", MFD_CLOEXEC);
  std::vector<int> files;
  Control* control = static_cast<Control*>(MAP_FAILED);
  int64_t barriers = 0;
};

namespace queued {

namespace sdk = tenon::sdk;

inline int32_t supports(uint32_t kind, uint32_t dtype, uint32_t reduction) {
  return kind <= TENON_COLLECTIVE_ALL_TO_ALL && dtype == TENON_FLOAT32 &&
         reduction <= TENON_REDUCTION_AVERAGE;
}

inline void connect(TenonDevice*, const TenonRendezvous* meeting, TenonCommunicator** made) {
  if (meeting->option(meeting, "decline") != nullptr) {
    throw sdk::Failure(TENON_DECLINED, "the group asked for that");
  }
  auto link = std::make_unique<TenonCommunicator>();
  link->rank = meeting->rank;
  link->timeout = meeting->timeout_seconds;
  bool is_linked = ftruncate(link->own, TenonCommunicator::kDataStart) == 0;
  const std::array<int, 2> address{getpid(), link->own};
  std::vector<std::array<int, 2>> addresses(meeting->size);
  sdk::check(meeting->all_gather(meeting, &address, addresses.data(), sizeof address));
  for (const auto& [process, file] : addresses) {
    const std::string path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(file);
    is_linked &= link->files.emplace_back(open(path.c_str(), O_RDWR | O_CLOEXEC)) >= 0;
  }
  link->control = static_cast<TenonCommunicator::Control*>(
      mmap(nullptr, TenonCommunicator::kDataStart, PROT_READ | PROT_WRITE, MAP_SHARED,
           link->files[0], 0));
  if (!is_linked || link->control == MAP_FAILED) {
    throw sdk::Failure(TENON_DECLINED, "the ranks cannot open each other's files");
  }
  *made = link.release();
}

inline float reduced(const std::vector<std::vector<float>>& inputs, int64_t i, uint32_t reduction) {
  const int combiner = reduction == TENON_REDUCTION_PRODUCT ? TENON_COMBINE_PROD
                       : reduction == TENON_REDUCTION_MIN   ? TENON_COMBINE_MIN
                       : reduction == TENON_REDUCTION_MAX   ? TENON_COMBINE_MAX
                                                            : TENON_COMBINE_SUM;
  float total = inputs[0][i];
  for (size_t rank = 1; rank < inputs.size(); ++rank) {
    total = sdk::combine(combiner, total, inputs[rank][i]);
  }
  return reduction == TENON_REDUCTION_AVERAGE ? total / static_cast<float>(inputs.size()) : total;
}

inline void run_collective(const TenonCollective* call) {
  TenonCommunicator* const link = call->communicator;
  const size_t parts = call->input_counts != nullptr ? link->files.size() : 0;
  auto work = [link, kind = call->kind, reduction = call->reduction, root = call->root,
               input = static_cast<const float*>(tenon_data(call->input)),
               output = static_cast<float*>(tenon_data(call->output)),
               sent = tenon_numel(call->input), length = tenon_numel(call->output),
               counts = std::vector(call->input_counts, call->input_counts + parts),
               expected = std::vector(call->output_counts, call->output_counts + parts)] {
    const auto inputs = link->exchange(std::vector(input, input + sent));
    if (kind == TENON_COLLECTIVE_ALL_TO_ALL) {
      const auto all_counts = link->exchange(counts);
      float* next = output;
      for (size_t from = 0; from < inputs.size(); ++from) {
        const int64_t* const theirs = all_counts[from].data();
        const int64_t first = std::accumulate(theirs, theirs + link->rank, int64_t{0});
        next = std::copy_n(inputs[from].data() + first, expected[from], next);
      }
      return;
    }
    const int64_t first = kind == TENON_COLLECTIVE_REDUCE_SCATTER ? link->rank * length : 0;
    for (int64_t i = 0; i < length; ++i) {
      output[i] = kind == TENON_COLLECTIVE_BROADCAST    ? inputs[root][i]
                  : kind == TENON_COLLECTIVE_ALL_GATHER ? inputs[i / sent][i % sent]
                                                        : reduced(inputs, first + i, reduction);
    }
  };
  call->stream->enqueue("a collective", std::move(work));
}

constexpr const char* kGroupOptions[] = {"decline", nullptr};

constexpr TenonCollectivesTable kCollectives = {
    TENON_COLLECTIVES_TABLE_HEADER,
    .supports = supports,
    .connect = sdk::guarded<connect>,
    .run = sdk::guarded<run_collective>,
    .abort = [](TenonDevice*, TenonCommunicator* link) { link->control->aborted = true; },
    .disconnect = [](TenonDevice*, TenonCommunicator* link) { delete link; },
    .options = kGroupOptions,
};

}  // namespace queued
