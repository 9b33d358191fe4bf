// A VECTOR loop runs in strips, each step for all lanes of a strip at once. The other loops run in
// order.
#include "interpreter.hpp"

#include <tenon/sdk/arithmetic.hpp>
#include <utility>

#include "simulation/compute.hpp"
#include "simulation/registers.hpp"

namespace tenon::sim {
namespace {

using simulation::copy_line;
using simulation::Line;
using Step = Program::Step;

constexpr int64_t kLanes = simulation::kRegisterSize;

/// One run of a program.
class Machine {
 public:
  Machine(std::span<const Step> steps, std::span<const uint32_t> dtypes,
          std::span<void* const> operands)
      : steps_(steps), dtypes_(dtypes), operands_(operands), states_(steps.size()) {
    for (size_t at = 0; at < steps.size(); ++at) {
      states_[at].lanes.resize(steps[at].vector_depth >= 0 ? kLanes : 1);
      states_[at].kept.resize(steps[at].kept_count);
    }
  }

  void run(size_t begin, size_t end) {
    for (size_t at = begin; at < end; ++at) {
      if (steps_[at].kind == TENON_STEP_LOOP) {
        loop(at);
        at = steps_[at].end;
        continue;
      }
      execute(at);
      if (steps_[at].kept_count > 0) {
        copy_line(kept(at), value(at));
      }
    }
  }

 private:
  /// Every element has room for the widest dtype.
  struct State {
    std::vector<int64_t> lanes;
    std::vector<int64_t> kept;
    /// A REDUCE's totals so far: one for each lane, or one in all. Empty before its first term.
    std::vector<double> float_totals;
    std::vector<int64_t> integer_totals;
  };

  void loop(size_t at) {
    const Step& step = steps_[at];
    const bool is_vector = (step.flags & TENON_LOOP_VECTOR) != 0;
    const int64_t width = width_;
    iterations_.push_back(0);
    for (int64_t i = 0; i < step.count; i += is_vector ? kLanes : 1) {
      iterations_[step.depth] = i;
      if (is_vector) {
        first_lane_ = i;
        width_ = std::min(kLanes, step.count - i);
      }
      run(at + 1, step.end);
    }
    iterations_.pop_back();
    width_ = width;
    for (size_t inner = at + 1; inner < step.end; ++inner) {
      if (steps_[inner].kind == TENON_STEP_REDUCE && std::cmp_equal(steps_[inner].args[1], at)) {
        finish(inner, states_[inner].float_totals);
        finish(inner, states_[inner].integer_totals);
      }
    }
  }

  void execute(size_t at) {
    const Step& step = steps_[at];
    switch (step.kind) {
      case TENON_STEP_CONSTANT: {
        TenonAttr constant = step.value;
        const uint32_t dtype = constant.kind == TENON_ATTR_FLOAT ? TENON_FLOAT64 : TENON_INT64;
        return copy_line(value(at), {&constant.as, dtype, 0, 0, width_});
      }
      case TENON_STEP_POSITION: {
        const Line line = position(step);
        int64_t positions[kLanes];
        for (int64_t lane = 0; lane < width_; ++lane) {
          positions[lane] = line.offset + lane * line.stride;
        }
        return simulation::write(value(at), positions);
      }
      case TENON_STEP_LOAD:
        return copy_line(value(at), element(step));
      case TENON_STEP_STORE:
        return copy_line(element(step), value(step.args[0]));
      case TENON_STEP_APPLY:
        return apply(at);
      case TENON_STEP_REDUCE:
        return sdk::is_float(step.dtype) ? reduce(step, states_[at].float_totals)
                                         : reduce(step, states_[at].integer_totals);
      case TENON_STEP_RECALL:
        return copy_line(value(at), kept(step.args[0]));
    }
  }

  void apply(size_t at) {
    const Step& step = steps_[at];
    const auto view = [](const Line& line) {
      return sdk::View{line.buffer, line.dtype, 1, 0, {line.size}, {line.stride}};
    };
    launch_.op = step.op;
    launch_.outputs.assign(1, view(value(at)));
    launch_.inputs.clear();
    for (const int32_t arg : step.args) {
      if (arg >= 0) {
        launch_.inputs.push_back(view(value(arg)));
      }
    }
    // The step's dtype is the result's, which for a comparison is not T.
    launch_.dtype = launch_.inputs.back().dtype;
    (step.op == TENON_OP_COPY    ? simulation::copy
     : step.op == TENON_OP_WHERE ? simulation::where
                                 : simulation::arithmetic)(launch_);
  }

  template <class T>
  void reduce(const Step& step, std::vector<T>& totals) {
    T terms[kLanes];
    simulation::read(value(step.args[0]), terms);
    const size_t count = is_varying(step) ? width_ : 1;
    for (int64_t lane = 0; lane < width_; ++lane) {
      if (totals.size() < count) {
        totals.push_back(terms[lane]);
      } else {
        totals[lane % count] = sdk::combine(step.op, totals[lane % count], terms[lane]);
      }
    }
  }

  template <class T>
  void finish(size_t at, std::vector<T>& totals) {
    simulation::write(value(at).part(0, std::ssize(totals)), totals.data());
    totals.clear();
  }

  /// Whether each lane has a value of its own.
  bool is_varying(const Step& step) const {
    return (step.kind == TENON_STEP_REDUCE ? steps_[step.args[1]] : step).vector_depth >= 0;
  }

  Line value(size_t at) {
    return {states_[at].lanes.data(), steps_[at].dtype, 0, is_varying(steps_[at]) ? 1 : 0, width_};
  }

  Line kept(size_t at) {
    return {states_[at].kept.data(), steps_[at].dtype, first_lane_, 1, width_};
  }

  Line position(const Step& step) const {
    Line line{nullptr, 0, step.offset, 0, width_};
    for (uint32_t d = 0; d < step.depth; ++d) {
      line.offset += step.own_strides[d] * iterations_[d];
    }
    line.stride = step.vector_depth >= 0 ? step.own_strides[step.vector_depth] : 0;
    return line;
  }

  Line element(const Step& step) const {
    Line line = position(step);
    line.buffer = operands_[step.operand];
    line.dtype = dtypes_[step.operand];
    return line;
  }

  std::span<const Step> steps_;
  std::span<const uint32_t> dtypes_;
  std::span<void* const> operands_;
  std::vector<State> states_;
  std::vector<int64_t> iterations_;  ///< by depth
  int64_t first_lane_ = 0;
  int64_t width_ = 1;  ///< the lanes of this strip, or 1 outside a VECTOR loop
  simulation::Launch launch_;
};

}  // namespace

Program::Program(const TenonFusedKernel& kernel) {
  for (uint32_t i = 0; i < kernel.input_count + kernel.output_count; ++i) {
    operand_dtypes_.push_back(kernel.operands[i]->dtype);
  }
  std::vector<size_t> open_loops;
  for (uint32_t at = 0; at < kernel.step_count; ++at) {
    Step& step = steps_.emplace_back(Step{*kernel.steps[at], {}});
    if (step.strides != nullptr) {
      step.own_strides.assign(step.strides, step.strides + step.depth);
      step.strides = nullptr;
    }
    if (step.kind == TENON_STEP_END) {
      steps_[open_loops.back()].end = at;
      open_loops.pop_back();
    }
    for (const size_t loop : open_loops) {
      if ((steps_[loop].flags & TENON_LOOP_VECTOR) != 0) {
        step.vector_depth = static_cast<int>(steps_[loop].depth);
      }
    }
    if (step.kind == TENON_STEP_LOOP) {
      open_loops.push_back(at);
    } else if (step.kind == TENON_STEP_RECALL) {
      steps_[step.args[0]].kept_count = steps_[open_loops.back()].count;
    }
  }
}

void Program::run(std::span<void* const> operands) const {
  Machine(steps_, operand_dtypes_, operands).run(0, steps_.size());
}

}  // namespace tenon::sim
