#include "faults/compile_tampering.hpp"

#include <deque>
#include <tenon/sdk/dtypes.hpp>

namespace tenon::faults {
namespace {

using StepChange = std::function<void(EditedStep&, StepList&)>;

struct CompilerTables {
  CompilerTables()
      : original(*reinterpret_cast<const TenonCompileTable*>(replace_extension(&changed.header))) {
    changed = original;
  }

  TenonCompileTable changed = {TENON_COMPILE_TABLE_HEADER};
  const TenonCompileTable& original;
  StepChange change;
};

CompilerTables& compiler_tables() {
  static auto* const instance = new CompilerTables;
  return *instance;
}

struct RewrittenKernel {
  explicit RewrittenKernel(const TenonFusedKernel& given) : raw(given) {
    std::vector<int32_t> numbers;
    for (uint32_t at = 0; at < given.step_count; ++at) {
      EditedStep step{*given.steps[at], {}};
      if (step.strides != nullptr) {
        step.own_strides.assign(step.strides, step.strides + step.depth);
      }
      for (int32_t& arg : step.args) {
        arg = arg >= 0 ? numbers[arg] : arg;
      }
      list.depth = step.depth;
      compiler_tables().change(step, list);
      numbers.push_back(list.add(step));
    }
    for (EditedStep& step : list.steps) {
      step.strides = step.own_strides.empty() ? nullptr : step.own_strides.data();
      pointers.push_back(&step);
    }
    raw.step_count = pointers.size();
    raw.steps = pointers.data();
  }

  StepList list;
  std::vector<const TenonStep*> pointers;
  TenonFusedKernel raw;
};

TenonStatus compile_rewritten(TenonDevice* device, uint32_t count,
                              const TenonFusedKernel* const* kernels, void** handles) {
  std::deque<RewrittenKernel> rewritten;
  std::vector<const TenonFusedKernel*> pointers;
  for (uint32_t i = 0; i < count; ++i) {
    pointers.push_back(&rewritten.emplace_back(*kernels[i]).raw);
  }
  return good_compiler().compile(device, count, pointers.data(), handles);
}

}  // namespace

TenonCompileTable& broken_compiler() { return compiler_tables().changed; }
const TenonCompileTable& good_compiler() { return compiler_tables().original; }

int32_t StepList::add(const EditedStep& step) {
  steps.push_back(step);
  return static_cast<int32_t>(steps.size() - 1);
}

int32_t StepList::apply(uint32_t op, uint32_t dtype, int32_t a, int32_t b, int32_t c) {
  return add({{.struct_size = sizeof(TenonStep),
               .kind = TENON_STEP_APPLY,
               .dtype = dtype,
               .op = op,
               .args = {a, b, c},
               .depth = depth},
              {}});
}

int32_t StepList::constant(uint32_t dtype, double value) {
  return add({{.struct_size = sizeof(TenonStep),
               .kind = TENON_STEP_CONSTANT,
               .dtype = dtype,
               .args = {-1, -1, -1},
               .depth = depth,
               .value = sdk::is_float(dtype)
                            ? TenonAttr{TENON_ATTR_FLOAT, 0, {.f = value}}
                            : TenonAttr{TENON_ATTR_INT, 0, {.i = static_cast<int64_t>(value)}}},
              {}});
}

void rewrite_steps(StepChange change) {
  compiler_tables().change = std::move(change);
  broken_compiler().compile = compile_rewritten;
}

void become(EditedStep& step, uint32_t op, int32_t a, int32_t b, int32_t c) {
  step.op = op;
  step.args[0] = a;
  step.args[1] = b;
  step.args[2] = c;
}

}  // namespace tenon::faults
