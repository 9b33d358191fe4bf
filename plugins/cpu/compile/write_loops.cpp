// The function and its loops.
#include <algorithm>

#include "base/dtypes.hpp"
#include "compile/expressions.hpp"
#include "compile/writer.hpp"

namespace tenon_cpu {

void FunctionWriter::write(const std::string& name) {
  open("void ", name,
       "(void* const* operands, long begin, long end, char* scratch, const Routine* routines)");
  const TenonFusedKernel& kernel = nest_.kernel;
  for (uint32_t i = 0; i < kernel.input_count + kernel.output_count; ++i) {
    line(element_type(kernel.operands[i]->dtype), "* const p", i, " = operands[", i, "];");
  }
  if (!steps_.empty() && (steps_[0].flags & TENON_LOOP_PARALLEL)) {
    write_invariants(0);
    nest_.tiled_loop < 0 ? write_rows() : write_tiles();
  } else {
    write_steps(0, static_cast<int>(steps_.size()));
  }
  if (std::ranges::any_of(steps_, &Step::streams)) {
    line("end_streams();");
  }
  close();
}

void FunctionWriter::write_steps(int first, int last) {
  for (int i = first; i < last; ++i) {
    const Step& step = steps_[i];
    if (step.kind == TENON_STEP_LOOP) {
      write_loop(i);
      i = step.end;
    } else if (step.kind == TENON_STEP_STORE) {
      write_store(step);
    } else if (step.kind == TENON_STEP_REDUCE) {
      accumulate(i);
    } else if (step.hoisted_before() < 0) {
      write_value(i);
    }
  }
}

void FunctionWriter::write_invariants(int loop) {
  for (int i = loop + 1; i < steps_[loop].end; ++i) {
    if (steps_[i].hoisted_before() == loop) {
      write_value(i);
    }
  }
}

void FunctionWriter::for_each_reduction(int loop, void (FunctionWriter::*act)(int)) {
  for (int i = loop + 1; i < steps_[loop].end; ++i) {
    if (steps_[i].kind == TENON_STEP_REDUCE && steps_[i].args[1] == loop) {
      (this->*act)(i);
    }
  }
}

void FunctionWriter::write_loop(int index) {
  const Step& loop = steps_[index];
  write_invariants(index);
  for_each_reduction(index, &FunctionWriter::start_reduction);
  if (loop.is_vector_loop()) {
    write_groups(index, "0", join(nest_.groups_of(loop)));
  } else {
    open("for (long i", loop.depth, " = 0; i", loop.depth, " < ", loop.count, "; ++i", loop.depth,
         ")");
    write_steps(index + 1, loop.end);
    close();
  }
  for_each_reduction(index, &FunctionWriter::finish_reduction);
}

void FunctionWriter::write_prefetches(const Step& loop, int elements) {
  for (const auto [index, distance] : loop.prefetches) {
    const Step& step = steps_[index];
    const int64_t per_line = 64 / size_of(nest_.kernel.operands[step.operand]->dtype);
    for (int64_t element = 0; element < elements; element += per_line) {
      line("__builtin_prefetch(", address(step, 0), " + ", distance + element, ");");
    }
  }
}

void FunctionWriter::write_groups(int index, const std::string& first, const std::string& last) {
  const Step& loop = steps_[index];
  const std::string i = join("i", loop.depth);
  const int64_t group = loop.copies * nest_.lanes;
  const int64_t whole = loop.count / group;
  const int rest = static_cast<int>(loop.count % group);
  const auto write_body = [&](int elements) {
    copies_ = (elements + nest_.lanes - 1) / nest_.lanes;
    last_lanes_ = elements - (copies_ - 1) * nest_.lanes;
    write_prefetches(loop, elements);
    write_steps(index + 1, loop.end);
    close();
  };
  if (whole > 0) {
    const std::string stop = rest == 0 ? last : join("LEAST(", last, ", ", whole, ")");
    open("for (long ", i, " = ", first, " * ", group, "; ", i, " < ", stop, " * ", group, "L; ", i,
         " += ", group, ")");
    write_body(static_cast<int>(group));
  }
  if (rest > 0) {
    open("if (", last, " > ", whole, ")");
    line("const long ", i, " = ", whole * group, ";");
    write_body(rest);
  }
}

std::string FunctionWriter::index_in(const std::string& item, int depth, int loops) const {
  int64_t inner = 1;
  for (int d = depth + 1; d < loops; ++d) {
    inner *= nest_.items_along(d);
  }
  return join(item, " / ", inner, depth == 0 ? "" : join(" % ", nest_.items_along(depth)));
}

void FunctionWriter::write_rows() {
  const int rows = nest_.row_loops;
  const int64_t groups = nest_.shares_groups() ? nest_.items_along(rows) : 1;
  open("for (unsigned long row = begin / ", groups, "; row * ", groups, " < end; ++row)");
  for (int d = 0; d < rows; ++d) {
    line("const long i", d, " = ", index_in("row", d, rows), ";");
  }
  if (nest_.shares_groups()) {
    if (rows > 0) {
      write_invariants(rows);
    }
    line("const long start = row * ", groups, ", first = begin - LEAST(begin, start);");
    line("const long last = LEAST(end - start, ", groups, ");");
    write_groups(rows, "first", "last");
  } else {
    write_steps(rows, steps_[rows - 1].end);
  }
  close();
}

void FunctionWriter::move_tiles(uint32_t kind) {
  open();
  line("const long i", nest_.tiled_loop, " = top, i", nest_.row_loops, " = left;");
  for (const Step& step : steps_) {
    if (step.kind == kind && step.tile_at >= 0) {
      const std::string tile = join("scratch + ", step.tile_at, ", (Strides){", tile_width, ", 1}");
      const std::string operand = join("p", step.operand, " + (", position(step, 0),
                                       "), (Strides){1, ", step.strides[nest_.row_loops], "}");
      line("((MoveTile)routines[0])(", kind == TENON_STEP_LOAD ? tile : operand, ", ",
           kind == TENON_STEP_LOAD ? operand : tile, ", height, width, sizeof *p", step.operand,
           ");");
    }
  }
  close();
}

void FunctionWriter::write_tiles() {
  const int rows = nest_.row_loops;
  const Step& across = steps_[rows];
  const std::string i = join("i", nest_.tiled_loop);
  open("for (unsigned long tile = begin; tile < end; ++tile)");
  for (int d = 0; d <= rows; ++d) {
    const std::string start = d == rows               ? join("left = ", tile_width, " * ")
                              : d == nest_.tiled_loop ? join("top = ", tile_height, " * ")
                                                      : join("i", d, " = ");
    line("const long ", start, "(", index_in("tile", d, rows + 1), ");");
  }
  line("const long height = LEAST(", steps_[nest_.tiled_loop].count, " - top, ", tile_height, ");");
  line("const long width = LEAST(", across.count, " - left, ", tile_width, ");");
  const int group = across.copies * nest_.lanes;
  line("const long first = left / ", group, ", last = (left + width - 1) / ", group, " + 1;");
  move_tiles(TENON_STEP_LOAD);
  open("for (long ", i, " = top; ", i, " < top + height; ++", i, ")");
  write_invariants(rows);
  write_groups(rows, "first", "last");
  close();
  move_tiles(TENON_STEP_STORE);
  close();
}

}  // namespace tenon_cpu
