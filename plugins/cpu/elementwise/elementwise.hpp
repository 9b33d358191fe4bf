// Runs an elementwise op over operands of any layout. The op supplies only a function for blocks of
// contiguous rows; ordering, tiling and threading happen here, once for all ops and dtypes.
#pragma once

#include <span>

#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "base/view.hpp"

namespace tenon_cpu {

// Operand 0 is the output, which may be exactly one of the inputs.
struct Block {
  struct Operand {
    void* data;
    int64_t row_stride;  // in elements
    bool repeats;        // a row is one element, `columns` times over; never so for the output
  };

  int64_t rows;
  int64_t columns;
  Operand operands[max_operands];
  bool streams = false;  // the output may be written past the caches

  template <class T>
  T* row(int operand, int64_t index) const {
    return static_cast<T*>(operands[operand].data) + index * operands[operand].row_stride;
  }
};

// False if it met an integer division by zero.
using BlockFunction = bool (*)(const Block& block);

// `cost` is the work for each element, in the units of work_per_thread. `copies_bits` says that
// `function` does no more than that.
bool for_each_block(std::span<const View> operands, BlockFunction function, int cost,
                    bool copies_bits = false);

struct ElementwiseOp {
  int cost = 1;
  BlockFunction functions[dtype_count] = {};
};

// Appends an entry for the dtypes that `table` has functions for. `table` must outlive the host.
void add_elementwise(KernelList& kernels, uint32_t op, int input_count, ElementwiseOp& table);

// Describes a call that is too small for threads, and whose operands are rows or matrices with
// contiguous or broadcast rows, as one block. False for any other call.
bool as_one_block(const TenonCall& call, int cost, Block& block);

// The same in fewer steps, for operands of any rank that are each contiguous or a scalar.
template <int input_count>
inline bool as_one_row(const TenonCall& call, int cost, Block& block) {
  const TenonTensor& output = *call.outputs[0];
  bool flat = output.flags & TENON_TENSOR_CONTIGUOUS;
  block.rows = 1;
  block.columns = tenon_numel(&output);
  block.operands[0] = {tenon_data(&output), 0, false};
#pragma GCC unroll 3
  for (int i = 0; i < input_count; ++i) {
    const TenonTensor& input = *call.inputs[i];
    flat &= (input.flags & (TENON_TENSOR_CONTIGUOUS | TENON_TENSOR_SCALAR)) != 0;
    block.operands[i + 1] = {tenon_data(&input), 0, (input.flags & TENON_TENSOR_SCALAR) != 0};
  }
  return flat && block.columns * cost < 2 * work_per_thread;
}

}  // namespace tenon_cpu
