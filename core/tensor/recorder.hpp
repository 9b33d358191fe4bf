// Where capture looks in. It is the lowest layer: it sees a call as a kernel would, and whatever
// else a graph must know to stand for the function, or that keeps it from doing so.
#pragma once

#include <string_view>
#include <tenon/tensor.hpp>

#include "tensor/thread_state.hpp"

namespace tenon::detail {

struct Call;
struct Job;

class Recorder {
 public:
  /// These stand in for route and for the op `transfer`, and pass the call on.
  virtual void route(const Job& job) = 0;
  virtual void transfer(const Call& call) = 0;

  /// The tensor is about to be used. It may be older than the recording.
  virtual void meet(const Tensor& tensor) = 0;
  virtual void allocated(const Tensor& tensor) = 0;
  /// See upload.
  virtual void uploaded(const Tensor& target, const void* values) = 0;
  /// The host is about to read the elements.
  virtual void read(const Tensor& tensor) = 0;
  /// The result depends on where in its storage the tensor lies.
  virtual void pin_offset(const Tensor& tensor) = 0;
  virtual void read_grad(const Tensor& owner, const Tensor& gradient) = 0;
  virtual void drew(const Generator& generator, uint64_t count, uint64_t seed, uint64_t offset) = 0;
  virtual void met_complex(std::string_view op) = 0;
  /// `reason` reads as in "it calls backward()".
  virtual void give_up(std::string_view reason) = 0;

 protected:
  ~Recorder() = default;
};

/// Null unless this thread is recording.
inline Recorder* recorder() { return thread_state.recorder; }

/// For a scope, nothing is recorded.
struct Unrecorded : ScopedValue<Recorder*> {
  Unrecorded() : ScopedValue(thread_state.recorder, nullptr) {}
};

inline void show_to_recorder(const Tensor& tensor) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->meet(tensor);
  }
}

/// For whatever a graph cannot repeat.
inline void spoil_recording(std::string_view reason) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->give_up(reason);
  }
}

}  // namespace tenon::detail
