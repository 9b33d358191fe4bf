// A reduction has a vector of accumulators for each of its levels and each vector of a group.
#include <span>

#include "compile/expressions.hpp"
#include "compile/writer.hpp"

namespace tenon_cpu {
namespace {

std::string accumulator(int index, int level, int copy) {
  return join("a", index, "_", level, "_", copy);
}

}  // namespace

const Nest::Step* FunctionWriter::folded_loop(const Step& reduce) const {
  for (const int loop : std::span(reduce.loops).subspan(reduce.level)) {
    if (steps_[loop].is_vector_loop()) {
      return &steps_[loop];
    }
  }
  return nullptr;
}

int FunctionWriter::accumulators_of(const Step& reduce) const {
  return folded_loop(reduce) ? folded_loop(reduce)->copies : copies_of(reduce);
}

void FunctionWriter::start_reduction(int index) {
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

void FunctionWriter::accumulate(int index) {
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

std::string FunctionWriter::total(int index, int first, int last) const {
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

void FunctionWriter::finish_reduction(int index) {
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

}  // namespace tenon_cpu
