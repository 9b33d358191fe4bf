// Iteration for the ops that work along one dimension.
#pragma once

#include <initializer_list>

#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "base/view.hpp"

namespace tenon_cpu {

// Neighbouring lines. Element j of line c is at `offsets + j * along.strides + c * across.strides`.
struct Panel {
  Offsets offsets;
  int64_t width;
};

// Operands that have one shape, except at `dim`, seen as lines along `dim`.
struct Lines {
  Loop along;      // its size is the first operand's
  Loop across;     // the dimension in which the first operand's lines lie closest together
  LoopNest outer;  // the others

  Lines(std::initializer_list<const TenonTensor*> operands, int64_t dim);

  int64_t count() const { return across.size * outer.count(); }

  // Whether the first operand is best read by rows, which hold one element of each line.
  bool by_rows() const;

  // One operand's part of a panel, as [line, position].
  View view(const TenonTensor& tensor, int operand, const Panel& panel, int64_t length) const {
    return View(data_of(tensor) + panel.offsets[operand] * size_of(tensor.dtype), tensor.dtype,
                {{panel.width, across.strides[operand]}, {length, along.strides[operand]}});
  }
};

// Cuts lines into panels, and shares these among threads.
class Panels {
 public:
  // No panel is wider than `max_width`. `cost` is the work for each line. Panels are made narrower
  // to keep threads busy, down to `min_width`.
  Panels(const Lines& lines, int64_t min_width, int64_t max_width, int64_t cost);

  int threads() const { return threads_; }
  int64_t width() const { return width_; }

  // Calls `body(thread, panel)`, which must not throw.
  template <class Body>
  void for_each(const Body& body) const {
    parallel_for(threads_, nest_.count(), [&](int thread, int64_t begin, int64_t end) {
      Cursor cursor(nest_, begin);
      for (int64_t i = begin; i < end; ++i, cursor.advance()) {
        body(thread, Panel{cursor.offsets(), std::min(width_, lines_ - cursor.index(0) * width_)});
      }
    });
  }

 private:
  LoopNest nest_;
  int64_t lines_;
  int64_t width_;
  int threads_;
};

// For a kernel that wants contiguous lines. Operands that do not have them go through scratch
// memory, a panel at a time, so that lines which lie side by side are transposed together.
//
// Calls `line(operands, length, scratch)`: the inputs' lines, then the outputs', and
// `scratch_size` bytes for each element. `cost` is the work for each element.
using LineFunction = void (*)(const TenonCall& call, void* const* operands, int64_t length,
                              void* scratch);
void for_each_line(const TenonCall& call, int64_t dim, LineFunction line, int64_t scratch_size,
                   int64_t cost);

}  // namespace tenon_cpu
