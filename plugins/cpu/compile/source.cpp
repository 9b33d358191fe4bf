// In the code, pN is an operand, iN the index of the loop at depth N, and vN the value of step N.
// Inside a VECTOR loop each step has a line for every vector of the group: vN_0, vN_1 and so on.
#include "compile/source.hpp"

#include <algorithm>

#include "base/dtypes.hpp"
#include "compile/expressions.hpp"
#include "compile/prelude.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {
namespace {

using Step = Nest::Step;

class FunctionWriter {
 public:
  FunctionWriter(const Nest& nest, std::string& text)
      : nest_(nest), steps_(nest.steps), text_(text) {}

  void write(const std::string& name) {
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

 private:
  template <class... Pieces>
  void line(const Pieces&... pieces) {
    text_ += join(std::string(2 * indent_, ' '), pieces..., "\n");
  }

  template <class... Pieces>
  void open(const Pieces&... pieces) {
    line(pieces..., sizeof...(pieces) == 0 ? "{" : " {");
    ++indent_;
  }

  void close() {
    --indent_;
    line("}");
  }

  int copies_of(const Step& step) const { return step.vector_loop < 0 ? 1 : copies_; }
  int lanes_of(int copy) const { return copy + 1 == copies_ ? last_lanes_ : nest_.lanes; }

  std::string name(int index, int copy) const {
    return steps_[index].vector_loop < 0 ? join("v", index) : join("v", index, "_", copy);
  }

  std::string position(const Step& step, int copy) const {
    std::string sum = join(step.offset + copy * nest_.lanes * nest_.lane_stride(step));
    for (int d = 0; d < step.level; ++d) {
      sum += step.strides[d] == 0 ? "" : join(" + ", step.strides[d], " * i", d);
    }
    return sum;
  }

  std::string address(const Step& step, int copy) const {
    if (step.tile_at >= 0) {
      return join("(__typeof__(p", step.operand, "))(scratch + ", step.tile_at, ") + ((i",
                  nest_.tiled_loop, " - top) * ", tile_width, " + i", nest_.row_loops, " - left + ",
                  copy * nest_.lanes, ")");
    }
    return join("p", step.operand, " + (", position(step, copy), ")");
  }

  std::string saved(const Step& step, int copy) const {
    const std::string_view type = value_type(step.dtype);
    return join("*(", type, "*)(scratch + ", step.saved_at, " + (i", step.level - 1, " + ",
                copy * nest_.lanes, ") * (sizeof(", type, ") / LANES))");
  }

  std::string load(const Step& step, int copy) const {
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

  std::string value(const Step& step, int copy) const {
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

  void write_value(int index) {
    const Step& step = steps_[index];
    for (int copy = 0; copy < copies_of(step); ++copy) {
      line("const ", value_type(step.dtype), " ", name(index, copy), " = ", value(step, copy), ";");
      if (step.saved_at >= 0) {
        line(saved(step, copy), " = ", name(index, copy), ";");
      }
    }
  }

  void write_store(const Step& step) {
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

  // ---- Reductions: a vector of accumulators for each level and each copy ----

  static std::string accumulator(int index, int level, int copy) {
    return join("a", index, "_", level, "_", copy);
  }

  // The VECTOR loop whose lanes a reduction combines, or null.
  const Step* folded_loop(const Step& reduce) const {
    for (const int loop : std::span(reduce.loops).subspan(reduce.level)) {
      if (steps_[loop].is_vector_loop()) {
        return &steps_[loop];
      }
    }
    return nullptr;
  }

  int accumulators_of(const Step& reduce) const {
    return folded_loop(reduce) ? folded_loop(reduce)->copies : copies_of(reduce);
  }

  void start_reduction(int index) {
    const Step& step = steps_[index];
    for (int level = 0; level < step.levels; ++level) {
      for (int copy = 0; copy < accumulators_of(step); ++copy) {
        line(value_type(step.dtype), " ", accumulator(index, level, copy), " = ",
             identity_of(step.op, step.dtype), ";");
      }
    }
    if (step.levels > 1) {
      line("unsigned long terms", index, " = 0;");
    }
  }

  void accumulate(int index) {
    const Step& step = steps_[index];
    const std::string identity = identity_of(step.op, step.dtype);
    const auto add = [&](const std::string& term, const std::string& total) {
      line(total, " = ", combination(step.op, step.dtype, term, total), ";");
    };
    for (int copy = 0; copy < (folded_loop(step) ? copies_ : copies_of(step)); ++copy) {
      std::string term = name(step.args[0], copy);
      if (folded_loop(step) && lanes_of(copy) < nest_.lanes) {
        term = join("where_", value_type(step.dtype), "(first_lanes(", lanes_of(copy), "), ", term,
                    ", ", identity, ")");
      }
      add(term, accumulator(index, 0, copy));
    }
    int64_t period = terms_per_level;
    for (int level = 1; level < step.levels; ++level, period *= terms_per_level) {
      open("if (__builtin_expect(", level == 1 ? "++" : "", "terms", index, " % ", period,
           " == 0, 0))");
      for (int copy = 0; copy < accumulators_of(step); ++copy) {
        add(accumulator(index, level - 1, copy), accumulator(index, level, copy));
        line(accumulator(index, level - 1, copy), " = ", identity, ";");
      }
    }
    for (int level = 1; level < step.levels; ++level) {
      close();
    }
  }

  // Of the accumulators from `first` up to `last`, pairwise.
  std::string total(int index, int first, int last) const {
    const Step& step = steps_[index];
    if (last - first > 1) {
      const int middle = (first + last) / 2;
      return combination(step.op, step.dtype, total(index, first, middle),
                         total(index, middle, last));
    }
    std::string sum = accumulator(index, 0, first);
    for (int level = 1; level < step.levels; ++level) {
      sum = combination(step.op, step.dtype, sum, accumulator(index, level, first));
    }
    return sum;
  }

  void finish_reduction(int index) {
    const Step& step = steps_[index];
    for (int copy = 0; copy < copies_of(step); ++copy) {
      const std::string result =
          folded_loop(step)
              ? combination_of_lanes(step.op, step.dtype, total(index, 0, accumulators_of(step)))
              : total(index, copy, copy + 1);
      line("const ", value_type(step.dtype), " ", name(index, copy), " = ",
           wrapped(step.dtype, result), ";");
    }
  }

  // ---- Loops ----

  void write_steps(int first, int last) {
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

  void write_invariants(int loop) {
    for (int i = loop + 1; i < steps_[loop].end; ++i) {
      if (steps_[i].hoisted_before() == loop) {
        write_value(i);
      }
    }
  }

  void for_each_reduction(int loop, void (FunctionWriter::*act)(int)) {
    for (int i = loop + 1; i < steps_[loop].end; ++i) {
      if (steps_[i].kind == TENON_STEP_REDUCE && steps_[i].args[1] == loop) {
        (this->*act)(i);
      }
    }
  }

  void write_loop(int index) {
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

  void write_prefetches(const Step& loop, int elements) {
    for (const auto [index, distance] : loop.prefetches) {
      const Step& step = steps_[index];
      const int64_t per_line = 64 / size_of(nest_.kernel.operands[step.operand]->dtype);
      for (int64_t element = 0; element < elements; element += per_line) {
        line("__builtin_prefetch(", address(step, 0), " + ", distance + element, ");");
      }
    }
  }

  // The groups from `first` up to `last` of a VECTOR loop. Its last one may be short.
  void write_groups(int index, const std::string& first, const std::string& last) {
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

  // `item` counts along the first `loops` PARALLEL loops, the last of them fastest.
  std::string index_in(const std::string& item, int depth, int loops) const {
    int64_t inner = 1;
    for (int d = depth + 1; d < loops; ++d) {
      inner *= nest_.items_along(d);
    }
    return join(item, " / ", inner, depth == 0 ? "" : join(" % ", nest_.items_along(depth)));
  }

  void write_rows() {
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

  // Between the operands and the tiles of all LOADs, or of all STOREs.
  void move_tiles(uint32_t kind) {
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

  void write_tiles() {
    const int rows = nest_.row_loops;
    const Step& across = steps_[rows];
    const std::string i = join("i", nest_.tiled_loop);
    open("for (unsigned long tile = begin; tile < end; ++tile)");
    for (int d = 0; d <= rows; ++d) {
      const std::string start = d == rows                ? join("left = ", tile_width, " * ")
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

  const Nest& nest_;
  const std::vector<Step>& steps_;
  std::string& text_;
  int indent_ = 0;
  // The group being written: its vectors, and the lanes that count in the last of them.
  int copies_ = 1;
  int last_lanes_ = 0;
};

// Each part of the prelude costs the compiler a few milliseconds.
std::string prelude_for(std::span<const Nest> nests) {
  bool has_narrow = false;
  bool has_wide = false;
  const auto note = [&](uint32_t dtype) {
    has_narrow |= size_of(dtype) < 4;
    has_wide |= size_of(dtype) == 8;
  };
  for (const Nest& nest : nests) {
    for (const Step& step : nest.steps) {
      if (step.is_value()) {
        note(step.dtype);
      }
    }
  }
  return join("#define LANES ", nests[0].lanes, "\n", prelude::lanes,
              has_narrow ? prelude::narrow : "", has_wide ? prelude::wide : "", prelude::functions);
}

}  // namespace

std::string function_name(size_t index) { return "kernel_" + std::to_string(index); }

std::string source_of(std::span<const Nest> nests) {
  std::string text = prelude_for(nests);
  for (size_t i = 0; i < nests.size(); ++i) {
    text += "\n";
    FunctionWriter(nests[i], text).write(function_name(i));
  }
  return text;
}

}  // namespace tenon_cpu
