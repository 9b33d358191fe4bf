// One captured run of a function, compiled, with the guards under which it stands for another.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/capture.hpp"

namespace tenon::detail {

/// Which guard has failed.
struct Mismatch {
  /// The input that it is about, or -1.
  int32_t input = -1;
  /// With an input, as in "has the shape [3], not [2]". Without, as in "grad mode is off, not on".
  std::string text;
};

/// What became of a graph.
struct GraphCounts {
  int64_t captured_ops = 0;
  int64_t kernel_calls = 0;
  int64_t fused_kernels = 0;
  int64_t claimed_subgraphs = 0;
};

class Specialization {
 public:
  /// On the thread that captured, in the modes that the function was called in. It compiles the
  /// forward graph. The backward one waits for the first backward pass.
  explicit Specialization(Captured captured);
  ~Specialization();
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;

  /// The function's results, if the guards hold. Otherwise it has changed nothing, and fills in
  /// `why` unless that is null. Any number of threads may call it, if Capture::obstacle is empty.
  std::optional<std::vector<Tensor>> run(TensorList inputs, Mismatch* why = nullptr) const;

  /// Of the forward graph.
  GraphCounts counts() const;
  /// The graphs as they run, and whatever a plugin declined.
  std::string describe() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace tenon::detail
