// Runs an op that turns each line into one value. The op supplies only the folding of a panel, so
// that the code for layouts and threads exists once for all ops, dtypes and instruction sets.
#pragma once

#include "lines/lines.hpp"

namespace tenon_cpu {

// A panel of the input, or a stretch of one. Strides are in elements.
struct Stretch {
  const void* data;
  int64_t start;  // its first element's position in the line
  int64_t length;
  int64_t along;
  int64_t width;
  int64_t across;
  bool by_rows;  // see Lines::by_rows
};

// The results of a panel take at most this many bytes.
constexpr int64_t max_panel_bytes = 8192;

struct Reduction {
  int64_t result_size;
  // Writes one result for each line.
  void (*fold)(const Stretch& stretch, void* results);
  // Takes in the results of the stretch that comes next.
  void (*merge)(void* results, const void* later, int64_t width);
  // Writes results to output elements that lie `stride` apart.
  void (*write)(void* output, int64_t stride, const void* results, int64_t width);
};

void run_reduction(const TenonCall& call, int64_t dim, const Reduction& reduction);

// Describes a contiguous input as one stretch, if the output is contiguous too and both are small.
inline bool as_one_stretch(const TenonTensor& x, const TenonTensor& output, int64_t dim,
                           Stretch& stretch) {
  int64_t before = 1;
  int64_t after = 1;
  for (int d = 0; d < x.dl.ndim; ++d) {
    before *= d < dim ? x.dl.shape[d] : 1;
    after *= d > dim ? x.dl.shape[d] : 1;
  }
  const int64_t length = x.dl.shape[dim];
  stretch = after == 1 ? Stretch{tenon_data(&x), 0, length, 1, before, length, false}
                       : Stretch{tenon_data(&x), 0, length, after, after, 1, true};
  return (x.flags & output.flags & TENON_TENSOR_CONTIGUOUS) && (before == 1 || after == 1) &&
         stretch.width * 16 <= max_panel_bytes && stretch.width * length < work_per_thread;
}

inline void reduce_lines(const TenonCall& call, int64_t dim, const Reduction& reduction) {
  Stretch stretch;
  if (as_one_stretch(*call.inputs[0], *call.outputs[0], dim, stretch)) {
    alignas(64) std::byte results[max_panel_bytes];
    reduction.fold(stretch, results);
    reduction.write(tenon_data(call.outputs[0]), 1, results, stretch.width);
  } else {
    run_reduction(call, dim, reduction);
  }
}

}  // namespace tenon_cpu
