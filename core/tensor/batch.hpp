// The dimensions that vmap hides. A batched tensor's sizes, strides and offset are those of its
// first example, so views, composites and autograd treat it as that example. Only execution sees
// the rest.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string_view>
#include <tenon/randomness.hpp>
#include <tenon/tensor.hpp>
#include <vector>

namespace tenon::detail {

/// One call of vmap. Later calls have greater numbers.
using Level = int64_t;

struct BatchDim {
  Level level;
  int64_t size;
  int64_t stride = 0;
};
/// By rising level.
using BatchDims = std::span<const BatchDim>;

class Batch {
 public:
  explicit Batch(std::vector<BatchDim> hidden) : dims(std::move(hidden)) { ++alive; }
  ~Batch() { --alive; }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  /// False if no tensor of the process is batched. A batched one can outlive its vmap in a graph,
  /// or reach another thread, so no mode of a thread could say that.
  static bool any_exists() { return alive.load(std::memory_order_relaxed) != 0; }

  const std::vector<BatchDim> dims;

 private:
  static constinit std::atomic<int64_t> alive;
};

/// Null for a tensor that is not batched.
using BatchRef = std::shared_ptr<const Batch>;

inline BatchDims dims_of(const BatchRef& batch) { return batch ? batch->dims : BatchDims(); }

/// Null if there is none.
const BatchDim* find_level(BatchDims dims, Level level);

/// Adds the levels of `more` that `dims` lacks.
void merge_levels(std::vector<BatchDim>& dims, BatchDims more);

/// A vmap whose function this thread is running.
class RunningVmap {
 public:
  RunningVmap(int64_t examples, func::Randomness draws);
  ~RunningVmap();
  RunningVmap(const RunningVmap&) = delete;
  RunningVmap& operator=(const RunningVmap&) = delete;

  /// Null outside all.
  static const RunningVmap* innermost();
  /// Whether any thread is running it.
  static bool includes(Level level);

  const Level level;
  const int64_t size;
  const func::Randomness randomness;
  const RunningVmap* const outer;
};

/// For a scope, this thread's ops are inside no vmap.
class OutsideVmaps {
 public:
  OutsideVmaps();
  ~OutsideVmaps();
  OutsideVmaps(const OutsideVmaps&) = delete;
  OutsideVmaps& operator=(const OutsideVmaps&) = delete;

 private:
  const RunningVmap* innermost_;
};

/// Aliases that autograd does not know, with a level's dimension first or hidden. A tensor that
/// lacks the level is the same for every example.
Tensor exposed(const Tensor& tensor, const BatchDim& dim);
Tensor hidden(const Tensor& tensor, Level level);
/// With all of its levels first.
Tensor all_exposed(const Tensor& tensor);

/// A new tensor with the layout of `example`, for each example of `dims`.
Tensor allocate_for_each(const Tensor& example, BatchDims dims);

/// Throws, naming `op`, if the tensor is batched.
void refuse_batched(std::string_view op, const Tensor& tensor);

}  // namespace tenon::detail
