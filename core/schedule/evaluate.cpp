#include "schedule/evaluate.hpp"

#include <span>
#include <utility>

#include "loops/arithmetic.hpp"
#include "schedule/box.hpp"

namespace tenon::detail {
namespace {

int64_t inside(const HostArray& array, int64_t position) {
  if (position < 0 || position >= array.size()) {
    fail<IndexError>("position {} is outside an array of {} elements", position, array.size());
  }
  return position;
}

/// One value for each index of the box.
using Everywhere = std::vector<Scalar>;

Everywhere reduce_rows(const Formula& formula, const Formula::Term& term, Everywhere values) {
  Dims kept = formula.sizes;
  for (size_t d = 0; d < kept.size(); ++d) {
    kept[d] = (formula.reduced >> d & 1) != 0 ? 1 : kept[d];
  }
  const std::vector<int64_t> rows = positions_in(
      formula.sizes, expanded_strides(kept, contiguous_strides(kept), formula.sizes), 0);
  std::vector<std::optional<Scalar>> totals(product(kept));
  for (size_t i = 0; i < values.size(); ++i) {
    std::optional<Scalar>& total = totals[rows[i]];
    total = total ? loops::combine(term.op, term.dtype, *total, values[i]) : values[i];
  }
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = *totals[rows[i]];
  }
  return values;
}

class StepRunner {
 public:
  StepRunner(const FusedKernel& kernel, std::vector<HostArray>& arrays)
      : steps_(kernel.steps),
        values_(steps_.size()),
        totals_(steps_.size()),
        history_(steps_.size()) {
    for (const auto* operands : {&kernel.inputs, &kernel.outputs}) {
      for (const int32_t array : *operands) {
        operands_.push_back(&arrays.at(array));
      }
    }
    for (const FusedKernel::Step& step : steps_) {
      if (step.fields.kind == TENON_STEP_RECALL) {
        history_.at(step.fields.args[0]).emplace();
      }
    }
  }

  /// Runs the steps from `first` to their END, and returns its place.
  size_t run(size_t first) {
    size_t i = first;
    for (; i < steps_.size() && steps_[i].fields.kind != TENON_STEP_END; ++i) {
      if (steps_[i].fields.kind == TENON_STEP_LOOP) {
        i = run_loop(i);
        continue;
      }
      run_step(i);
      if (history_[i]) {
        history_[i]->resize(iterations_.back() + 1);
        history_[i]->back() = values_[i];
      }
    }
    return i;
  }

 private:
  size_t run_loop(size_t first) {
    size_t end = first;
    for (iterations_.push_back(0); iterations_.back() < steps_[first].fields.count;
         ++iterations_.back()) {
      end = run(first + 1);
    }
    iterations_.pop_back();
    for (size_t i = first; i < end; ++i) {
      if (totals_[i] && std::cmp_equal(steps_[i].fields.args[1], first)) {
        values_[i] = *std::exchange(totals_[i], std::nullopt);
      }
    }
    return end;
  }

  void run_step(size_t i) {
    const TenonStep& step = steps_[i].fields;
    const auto dtype = static_cast<DType>(step.dtype);
    std::array<Scalar, 3> args;
    for (size_t a = 0; a < args.size() && step.args[a] >= 0; ++a) {
      args[a] = values_.at(step.args[a]);
    }
    int64_t position = step.offset;
    for (size_t d = 0; d < steps_[i].strides.size(); ++d) {
      position += steps_[i].strides[d] * iterations_.at(d);
    }
    switch (step.kind) {
      case TENON_STEP_CONSTANT:
        values_[i] = rounded_to(
            step.value.kind == TENON_ATTR_FLOAT ? Scalar(step.value.as.f) : step.value.as.i, dtype);
        break;
      case TENON_STEP_POSITION:
        values_[i] = rounded_to(position, dtype);
        break;
      case TENON_STEP_LOAD:
        values_[i] = operands_.at(step.operand)->at(inside(*operands_[step.operand], position));
        break;
      case TENON_STEP_STORE:
        operands_.at(step.operand)->set(inside(*operands_[step.operand], position), args[0]);
        break;
      case TENON_STEP_APPLY:
        values_[i] = loops::compute(step.op, dtype, args);
        break;
      case TENON_STEP_REDUCE:
        totals_[i] = totals_[i] ? loops::combine(step.op, dtype, *totals_[i], args[0]) : args[0];
        break;
      case TENON_STEP_RECALL:
        values_[i] = history_[step.args[0]]->at(iterations_.back());
        break;
      default:
        fail<ValueError>("step {} has the unknown kind {}", i, step.kind);
    }
  }

  const std::vector<FusedKernel::Step>& steps_;
  std::vector<HostArray*> operands_;
  std::vector<int64_t> iterations_;
  std::vector<Scalar> values_;
  std::vector<std::optional<Scalar>> totals_;
  /// For a step that is recalled, its value in each iteration of its loop.
  std::vector<std::optional<std::vector<Scalar>>> history_;
};

}  // namespace

std::vector<HostArray> evaluate(const Formula& formula, std::vector<HostArray> arrays) {
  const auto positions_of = [&](const Formula::Position& at) {
    return positions_in(formula.sizes, at.strides, at.offset);
  };
  std::vector<Everywhere> terms;
  for (const Formula::Term& term : formula.terms) {
    Everywhere values(product(formula.sizes), rounded_to(term.value, term.dtype));
    if (term.kind == Formula::Kind::reduce) {
      values = reduce_rows(formula, term, terms[term.args[0]]);
    } else if (term.kind == Formula::Kind::apply) {
      for (size_t i = 0; i < values.size(); ++i) {
        std::array<Scalar, 3> args;
        for (size_t a = 0; a < args.size() && term.args[a] >= 0; ++a) {
          args[a] = terms[term.args[a]][i];
        }
        values[i] = loops::compute(term.op, term.dtype, args);
      }
    } else if (term.kind != Formula::Kind::constant) {
      const std::vector<int64_t> positions = positions_of(term.at);
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = term.kind == Formula::Kind::position
                        ? rounded_to(positions[i], term.dtype)
                        : arrays.at(term.array).at(inside(arrays[term.array], positions[i]));
      }
    }
    terms.push_back(std::move(values));
  }
  for (const Formula::Store& store : formula.stores) {
    HostArray& array = arrays.at(store.array);
    const std::vector<int64_t> positions = positions_of(store.at);
    for (size_t i = 0; i < positions.size(); ++i) {
      array.set(inside(array, positions[i]), terms[store.term][i]);
    }
  }
  return arrays;
}

std::vector<HostArray> evaluate(const Schedule& schedule, std::vector<HostArray> arrays) {
  const size_t count = arrays.size();
  for (const Formula::Array& array : std::span(schedule.arrays).subspan(count)) {
    // Nothing may count on what it holds at first.
    std::ranges::fill(arrays.emplace_back(array.dtype, std::vector{array.length}).bytes,
                      std::byte{0x7b});
  }
  for (const FusedKernel& kernel : schedule.kernels) {
    StepRunner(kernel, arrays).run(0);
  }
  arrays.resize(count);
  return arrays;
}

}  // namespace tenon::detail
