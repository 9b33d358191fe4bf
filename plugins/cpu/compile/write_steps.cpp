// Values, loads and stores.
#include "compile/expressions.hpp"
#include "compile/writer.hpp"

namespace tenon_cpu {

std::string FunctionWriter::name(int index, int copy) const {
  return steps_[index].vector_loop < 0 ? join("v", index) : join("v", index, "_", copy);
}

std::string FunctionWriter::position(const Step& step, int copy) const {
  std::string sum = join(step.offset + copy * nest_.lanes * nest_.lane_stride(step));
  for (int d = 0; d < step.level; ++d) {
    sum += step.strides[d] == 0 ? "" : join(" + ", step.strides[d], " * i", d);
  }
  return sum;
}

std::string FunctionWriter::address(const Step& step, int copy) const {
  if (step.tile_at >= 0) {
    return join("(__typeof__(p", step.operand, "))(scratch + ", step.tile_at, ") + ((i",
                nest_.tiled_loop, " - top) * ", tile_width, " + i", nest_.row_loops, " - left + ",
                copy * nest_.lanes, ")");
  }
  return join("p", step.operand, " + (", position(step, copy), ")");
}

std::string FunctionWriter::saved(const Step& step, int copy) const {
  const std::string_view type = value_type(step.dtype);
  return join("*(", type, "*)(scratch + ", step.saved_at, " + (i", step.level - 1, " + ",
              copy * nest_.lanes, ") * (sizeof(", type, ") / LANES))");
}

std::string FunctionWriter::load(const Step& step, int copy) const {
  const std::string tail = join(memory_type(step.dtype), "(", address(step, copy));
  const int64_t stride = nest_.lane_stride(step);
  if (stride == 0) {
    return join("splat_", memory_type(step.dtype), "(*(", address(step, copy), "))");
  }
  if (stride != 1) {
    return join("gather_", tail, ", ", stride, ", ", lanes_of(copy), ")");
  }
  return lanes_of(copy) == nest_.lanes ? join("load_", tail, ")")
                                       : join("load_first_", tail, ", ", lanes_of(copy), ")");
}

std::string FunctionWriter::value(const Step& step, int copy) const {
  switch (step.kind) {
    case TENON_STEP_CONSTANT:
      return constant(step.dtype, step.value);
    case TENON_STEP_POSITION:
      return join("ramp_", value_type(step.dtype), "(", position(step, copy), ", ",
                  nest_.lane_stride(step), ")");
    case TENON_STEP_LOAD:
      return from_memory(step.dtype, load(step, copy));
    case TENON_STEP_RECALL:
      return step.vector_loop < 0 ? name(step.args[0], 0) : saved(steps_[step.args[0]], copy);
    default:
      std::array<std::string, 3> args;
      for (int i = 0; i < 3 && step.args[i] >= 0; ++i) {
        args[i] = name(step.args[i], copy);
      }
      return application(nest_.kernel, step, args);
  }
}

void FunctionWriter::write_value(int index) {
  const Step& step = steps_[index];
  for (int copy = 0; copy < copies_of(step); ++copy) {
    line("const ", value_type(step.dtype), " ", name(index, copy), " = ", value(step, copy), ";");
    if (step.saved_at >= 0) {
      line(saved(step, copy), " = ", name(index, copy), ";");
    }
  }
}

void FunctionWriter::write_store(const Step& step) {
  const uint32_t dtype = steps_[step.args[0]].dtype;
  const int64_t stride = nest_.lane_stride(step);
  for (int copy = 0; copy < copies_of(step); ++copy) {
    const std::string tail = join(memory_type(dtype), "(", address(step, copy), ", ",
                                  to_memory(dtype, name(step.args[0], copy)));
    const int lanes = step.vector_loop < 0 ? 1 : lanes_of(copy);
    if (stride != 1) {
      line("scatter_", tail, ", ", stride, ", ", lanes, ");");
    } else if (lanes < nest_.lanes) {
      line("store_first_", tail, ", ", lanes, ");");
    } else if (step.streams) {
      line("if ((long)p", step.operand, " % 64) store_", tail, "); else stream_", tail, ");");
    } else {
      line("store_", tail, ");");
    }
  }
}

}  // namespace tenon_cpu
