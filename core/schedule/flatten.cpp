#include "schedule/flatten.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

using Step = FusedKernel::Step;

Step step_of(uint32_t kind, DType dtype, size_t depth) {
  return {{.struct_size = sizeof(TenonStep),
           .kind = kind,
           .dtype = static_cast<uint32_t>(dtype),
           .args = {-1, -1, -1},
           .depth = static_cast<uint32_t>(depth)}};
}

/// All that tells two steps with a value apart, but the strides.
std::array<int64_t, 10> fields_of(const Step& step) {
  const TenonStep& s = step.fields;
  return {s.kind,    s.dtype,   s.op,    s.operand, s.args[0],
          s.args[1], s.args[2], s.depth, s.offset,  std::bit_cast<int64_t>(s.value.as)};
}

class KernelWriter {
 public:
  /// `places` has, for each of the nest's arrays, the schedule's, or -1.
  KernelWriter(const loops::Nest& nest, std::span<const int32_t> places)
      : nest_(nest), places_(places), blocks_(1) {}

  FusedKernel write(const loops::Statement& statement) && {
    add(statement);
    FusedKernel kernel;
    for (const uint32_t kind : {TENON_STEP_STORE, TENON_STEP_LOAD}) {
      for (const Made& each : made_) {
        const auto array = static_cast<int32_t>(each.step.fields.operand);
        if (each.step.fields.kind == kind && std::ranges::count(kernel.outputs, array) == 0 &&
            std::ranges::count(kernel.inputs, array) == 0) {
          (kind == TENON_STEP_STORE ? kernel.outputs : kernel.inputs).push_back(array);
        }
      }
    }
    std::vector<int32_t> operands = kernel.inputs;
    operands.insert(operands.end(), kernel.outputs.begin(), kernel.outputs.end());
    std::vector<int32_t> numbers(made_.size());
    kernel.steps.reserve(made_.size());
    for (const int32_t id : blocks_[0].steps) {
      numbers[id] = static_cast<int32_t>(kernel.steps.size());
      TenonStep& step = kernel.steps.emplace_back(std::move(made_[id].step)).fields;
      for (int32_t& arg : step.args) {
        arg = arg < 0 ? arg : numbers[arg];
      }
      if (step.kind == TENON_STEP_LOAD || step.kind == TENON_STEP_STORE) {
        step.operand = static_cast<uint32_t>(
            std::ranges::find(operands, static_cast<int32_t>(step.operand)) - operands.begin());
      }
    }
    return kernel;
  }

 private:
  /// A step, whose `args` are places in `made_` and whose `operand` is the schedule's array.
  struct Made {
    Step step;
    /// The block in which its value can be used: its depth, and its LOOP.
    size_t depth = 0;
    int32_t loop = -1;
  };

  /// The kernel, or the body of a loop that is open.
  struct Block {
    loops::Var var = loops::Var::none;
    int32_t loop = -1;
    std::vector<int32_t> steps;
    /// Stores of its reductions, for after its END.
    std::vector<Step> afterwards;
  };

  /// A local's one element for the current iteration.
  struct Held {
    int32_t value = -1;
    Step at;
  };

  size_t depth() const { return blocks_.size() - 1; }

  int32_t make(Step step) {
    const size_t level = step.fields.depth;
    made_.push_back({std::move(step), level, blocks_[level].loop});
    return static_cast<int32_t>(made_.size() - 1);
  }

  int32_t emit(Step step) {
    std::vector<int32_t>& steps = blocks_[step.fields.depth].steps;
    return steps.emplace_back(make(std::move(step)));
  }

  bool is_at_hand(int32_t id) const {
    return made_[id].depth <= depth() && blocks_[made_[id].depth].loop == made_[id].loop;
  }

  int32_t emit_once(Step step) {
    const auto fields = fields_of(step);
    uint64_t hash = 0;
    for (const auto part :
         {std::span<const int64_t>(fields), std::span<const int64_t>(step.strides)}) {
      for (const int64_t number : part) {
        hash = (std::rotl(hash, 23) ^ static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15;
      }
    }
    int32_t& id = latest_.try_emplace(hash, -1).first->second;
    if (id < 0 || !is_at_hand(id) || fields_of(made_[id].step) != fields ||
        made_[id].step.strides != step.strides) {
      id = emit(std::move(step));
    }
    return id;
  }

  /// As far out as the position allows.
  Step positioned(uint32_t kind, DType dtype, const loops::Index& at) const {
    size_t level = depth();
    while (level > parallel_ && at.coefficient(blocks_[level].var) == 0) {
      --level;
    }
    Step step = step_of(kind, dtype, level);
    step.fields.offset = at.offset;
    step.strides.resize(level);
    for (size_t d = 0; d < level; ++d) {
      step.strides[d] = at.coefficient(blocks_[d + 1].var);
    }
    return step;
  }

  int32_t load(const loops::Node& node) {
    Step step = positioned(TENON_STEP_LOAD, node.dtype, node.at);
    const auto held = held_.find(node.array);
    if (held == held_.end()) {
      step.fields.operand = places_[node.array];
      return emit_once(std::move(step));
    }
    const auto& [value, at] = held->second;
    if (at.fields.offset != step.fields.offset || at.strides != step.strides) {
      fail("compile: one kernel uses {} at two positions", name_of(nest_, node.array));
    }
    if (is_at_hand(value)) {
      return value;
    }
    Step recall = step_of(TENON_STEP_RECALL, node.dtype, depth());
    recall.fields.args[0] = value;
    return emit_once(std::move(recall));
  }

  int32_t value_of(const loops::Node& node, std::span<const int32_t> earlier) {
    if (node.kind == loops::Node::Kind::load) {
      return load(node);
    }
    if (node.kind == loops::Node::Kind::position) {
      return emit_once(positioned(TENON_STEP_POSITION, node.dtype, node.at));
    }
    if (node.kind == loops::Node::Kind::constant) {
      Step step = step_of(TENON_STEP_CONSTANT, node.dtype, parallel_);
      step.fields.value = is_floating_point(node.dtype)
                              ? TenonAttr{TENON_ATTR_FLOAT, 0, {.f = node.value.real()}}
                              : TenonAttr{TENON_ATTR_INT, 0, {.i = node.value.to<int64_t>()}};
      return emit_once(std::move(step));
    }
    Step step = step_of(TENON_STEP_APPLY, node.dtype, parallel_);
    step.fields.op = node.op;
    for (size_t i = 0; i < node.args.size() && node.args[i] >= 0; ++i) {
      const int32_t arg = step.fields.args[i] = earlier[node.args[i]];
      step.fields.depth = std::max(step.fields.depth, static_cast<uint32_t>(made_[arg].depth));
    }
    return emit_once(std::move(step));
  }

  void add_store(const loops::Statement& statement) {
    std::vector<int32_t> values;
    values.reserve(statement.value.size());
    for (const loops::Node& node : statement.value) {
      values.push_back(value_of(node, values));
    }
    const loops::Array& array = nest_.arrays[statement.array];
    Step store = positioned(TENON_STEP_STORE, array.dtype, statement.at);
    int32_t& value = store.fields.args[0] = values.back();
    const size_t level = store.fields.depth;
    // Without a loop to combine over, the value only meets the combiner's identity.
    const bool reduces = statement.combiner != TENON_COMBINE_REPLACE && level < depth();
    if (reduces) {
      Step reduce = step_of(TENON_STEP_REDUCE, array.dtype, depth());
      reduce.fields.op = statement.combiner;
      reduce.fields.args[0] = value;
      reduce.fields.args[1] = blocks_[level + 1].loop;
      value = emit(std::move(reduce));
      made_[value].depth = level;
      made_[value].loop = blocks_[level].loop;
    }
    if (array.local) {
      held_[statement.array] = {value, store};
    }
    if (places_[statement.array] < 0) {
      return;
    }
    store.fields.operand = places_[statement.array];
    if (reduces) {
      blocks_[level + 1].afterwards.push_back(std::move(store));
    } else {
      emit(std::move(store));
    }
  }

  void add(const loops::Statement& statement) {
    if (statement.is_store()) {
      add_store(statement);
      return;
    }
    const bool needless = statement.parallel && statement.count == 1;
    if (!needless) {
      Step loop = step_of(TENON_STEP_LOOP, DType{}, depth());
      loop.fields.count = statement.count;
      loop.fields.flags = (statement.parallel ? TENON_LOOP_PARALLEL : 0) |
                          (statement.vector ? TENON_LOOP_VECTOR : 0);
      const int32_t id = make(std::move(loop));
      blocks_.push_back({statement.var, id});
      parallel_ += statement.parallel ? 1 : 0;
    }
    for (const loops::Statement& inner : statement.body) {
      add(inner);
    }
    if (needless) {
      return;
    }
    // Only now does the loop join its block, after all that was moved out of it.
    Block closed = std::move(blocks_.back());
    blocks_.pop_back();
    std::vector<int32_t>& steps = blocks_.back().steps;
    steps.push_back(closed.loop);
    steps.insert(steps.end(), closed.steps.begin(), closed.steps.end());
    emit(step_of(TENON_STEP_END, DType{}, depth()));
    for (Step& store : closed.afterwards) {
      emit(std::move(store));
    }
  }

  const loops::Nest& nest_;
  std::span<const int32_t> places_;
  std::vector<Made> made_;
  std::vector<Block> blocks_;
  size_t parallel_ = 0;
  /// By hash, the last step that was made.
  std::unordered_map<uint64_t, int32_t> latest_;
  std::unordered_map<loops::ArrayId, Held> held_;
};

/// Marks the arrays that are loaded before the statement has stored them.
void find_carried(const loops::Statement& statement, std::vector<bool>& stored,
                  std::vector<bool>& carried) {
  for (const loops::Statement& inner : statement.body) {
    find_carried(inner, stored, carried);
  }
  for (const loops::Node& node : statement.value) {
    if (node.array >= 0 && !stored[node.array]) {
      carried[node.array] = true;
    }
  }
  if (statement.is_store()) {
    stored[statement.array] = true;
  }
}

}  // namespace

Schedule flatten(const loops::Nest& nest, std::span<const int32_t> origins,
                 std::vector<Formula::Array> arrays) {
  std::vector<bool> carried(nest.arrays.size());
  for (const loops::Statement& statement : nest.body) {
    std::vector<bool> stored(nest.arrays.size());
    find_carried(statement, stored, carried);
  }
  Schedule result{.arrays = std::move(arrays)};
  std::vector<int32_t> places(origins.begin(), origins.end());
  for (size_t local = origins.size(); local < nest.arrays.size(); ++local) {
    places.push_back(carried[local] ? static_cast<int32_t>(result.arrays.size()) : -1);
    if (carried[local]) {
      result.arrays.push_back({nest.arrays[local].dtype, nest.arrays[local].length});
    }
  }
  for (const loops::Statement& statement : nest.body) {
    result.kernels.push_back(KernelWriter(nest, places).write(statement));
  }
  return result;
}

}  // namespace tenon::detail
