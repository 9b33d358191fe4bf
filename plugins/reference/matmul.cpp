// matmul, matmul_bias and int8_matmul.
#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {

TenonStatus matmul(const TenonCall& call) {
  const DLTensor& result = call.outputs[0]->dl;
  const int rows = result.ndim - 2;
  const int columns = result.ndim - 1;
  const int64_t depth = call.inputs[0]->dl.shape[columns];
  Walk batch({call.outputs[0], call.inputs[0], call.inputs[1]}, {rows, columns});
  for (; !batch.done(); batch.next()) {
    for (int64_t i = 0; i < result.shape[rows]; ++i) {
      for (int64_t j = 0; j < result.shape[columns]; ++j) {
        const Element out = batch[0].along(rows, i).along(columns, j);
        const Element row = batch[1].along(rows, i);
        const Element column = batch[2].along(columns, j);
        if (is_float(call.dtype)) {
          Real sum = 0;
          for (int64_t k = 0; k < depth; ++k) {
            sum += row.along(columns, k).value() * column.along(rows, k).value();
          }
          if (call.op == TENON_OP_MATMUL_BIAS) {
            sum += Element(*call.inputs[2]).along(0, j).value();
          }
          out.set(sum);
        } else {
          uint64_t sum = 0;
          for (int64_t k = 0; k < depth; ++k) {
            const uint64_t a = row.along(columns, k).integer();
            const uint64_t b = column.along(rows, k).integer();
            sum += a * b;
          }
          out.set_integer(sum);
        }
      }
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference
