#include "fused/trial.hpp"

#include <algorithm>

#include "checks/values.hpp"
#include "dispatch/op.hpp"

namespace tenon::conformance {

std::vector<int32_t> operands_of(const FusedKernel& kernel) {
  std::vector<int32_t> operands = kernel.inputs;
  operands.insert(operands.end(), kernel.outputs.begin(), kernel.outputs.end());
  return operands;
}

bool is_loaded(const FusedKernel& kernel, int32_t array) {
  const std::vector<int32_t> operands = operands_of(kernel);
  return std::ranges::any_of(kernel.steps, [&](const FusedKernel::Step& step) {
    return step.fields.kind == TENON_STEP_LOAD && operands[step.fields.operand] == array;
  });
}

HostArray draw_array(const FusedOffer& offer, const detail::Formula::Array& array, Spread spread,
                     size_t position, Random random) {
  const OperandSpec spec{
      .dtype = array.dtype,
      .shape = array.length == kAllPairs ? Shape{kSpecials, kSpecials} : Shape{array.length},
      .spread = spread};
  const bool narrow = (offer.numerics & TENON_NUMERICS_NARROW_INT64) != 0;
  HostArray values = (narrow ? draw_narrow_values : draw_values)(spec, position, random);
  values.shape = {array.length};
  return values;
}

KernelWriter::KernelWriter(const FusedOffer& offer, std::string title)
    : offer_(offer), title_(std::move(title)) {}

int KernelWriter::array(DType dtype, std::optional<Spread> spread) {
  arrays_.push_back({dtype, 0});
  spreads_.push_back(spread);
  return static_cast<int>(arrays_.size() - 1);
}

Walk KernelWriter::dense(int64_t lowest) const {
  Shape strides(open_loops_.size(), 1);
  for (size_t d = strides.size(); d-- > 1;) {
    strides[d - 1] = strides[d] * open_loops_[d];
  }
  return {strides, lowest};
}

int KernelWriter::add(TenonStep fields, const std::vector<int>& args) {
  fields.struct_size = sizeof fields;
  fields.depth = open_loops_.size();
  std::ranges::fill(fields.args, -1);
  std::ranges::copy(args, fields.args);
  if (fields.kind != TENON_STEP_LOOP && fields.kind != TENON_STEP_END &&
      fields.kind != TENON_STEP_STORE) {
    is_offered_ &= offer_.supports(TENON_OP_COPY, static_cast<DType>(fields.dtype));
  }
  kernel_.steps.push_back({fields, {}});
  return static_cast<int>(kernel_.steps.size() - 1);
}

int KernelWriter::add_at(const TenonStep& fields, const Walk& at, const std::vector<int>& args) {
  const int number = add(fields, args);
  FusedKernel::Step& step = kernel_.steps.back();
  step.strides = at.strides;
  step.fields.offset = at.lowest;
  int64_t highest = at.lowest;
  for (size_t d = 0; d < open_loops_.size(); ++d) {
    const int64_t span = at.strides.at(d) * (open_loops_[d] - 1);
    step.fields.offset -= std::min<int64_t>(span, 0);
    highest += std::abs(span);
  }
  if (fields.kind != TENON_STEP_POSITION) {
    arrays_[fields.operand].length = std::max(arrays_[fields.operand].length, highest + 1);
  }
  return number;
}

int KernelWriter::loop(int64_t count, uint32_t flags) {
  const int number = add({.kind = TENON_STEP_LOOP, .flags = flags, .count = count});
  open_loops_.push_back(count);
  return number;
}

void KernelWriter::end() {
  open_loops_.pop_back();
  add({.kind = TENON_STEP_END});
}

int KernelWriter::constant(DType dtype, Scalar value) {
  const Scalar held = detail::rounded_to(value, dtype);
  const TenonAttr attr = is_floating_point(dtype)
                             ? TenonAttr{TENON_ATTR_FLOAT, 0, {.f = held.to<double>()}}
                             : TenonAttr{TENON_ATTR_INT, 0, {.i = held.to<int64_t>()}};
  return add({.kind = TENON_STEP_CONSTANT, .dtype = static_cast<uint32_t>(dtype), .value = attr});
}

int KernelWriter::position(DType dtype, const Walk& at) {
  return add_at({.kind = TENON_STEP_POSITION, .dtype = static_cast<uint32_t>(dtype)}, at);
}

int KernelWriter::load(int array, const Walk& at) {
  return add_at({.kind = TENON_STEP_LOAD,
                 .dtype = static_cast<uint32_t>(arrays_[array].dtype),
                 .operand = static_cast<uint32_t>(array)},
                at);
}

void KernelWriter::store(int array, int value, const Walk& at) {
  add_at({.kind = TENON_STEP_STORE, .operand = static_cast<uint32_t>(array)}, at, {value});
}

int KernelWriter::apply(uint32_t op, const std::vector<int>& args) {
  const DType t = dtype_of(args.back());
  is_offered_ &= offer_.supports(op, t);
  const auto dtype = static_cast<uint32_t>(detail::find_op(op)->output_dtype(0, t));
  return add({.kind = TENON_STEP_APPLY, .dtype = dtype, .op = op}, args);
}

int KernelWriter::cast(int value, DType dtype) {
  if (dtype == dtype_of(value)) {
    return value;
  }
  return add({.kind = TENON_STEP_APPLY, .dtype = static_cast<uint32_t>(dtype), .op = TENON_OP_COPY},
             {value});
}

int KernelWriter::reduce(uint32_t combiner, int value, int over) {
  const auto dtype = static_cast<uint32_t>(dtype_of(value));
  return add({.kind = TENON_STEP_REDUCE, .dtype = dtype, .op = combiner}, {value, over});
}

int KernelWriter::recall(int value) {
  recalled_bytes_ += open_loops_.back() * element_size(dtype_of(value));
  return add({.kind = TENON_STEP_RECALL, .dtype = static_cast<uint32_t>(dtype_of(value))}, {value});
}

/// Until now, the steps have named arrays.
void KernelWriter::number_operands() {
  const auto names = [](const FusedKernel::Step& step, uint32_t kind, int32_t array) {
    return step.fields.kind == kind && static_cast<int32_t>(step.fields.operand) == array;
  };
  for (int32_t array = 0; array < std::ssize(arrays_); ++array) {
    const auto has = [&](uint32_t kind) {
      return std::ranges::any_of(kernel_.steps,
                                 [&](const auto& step) { return names(step, kind, array); });
    };
    if (has(TENON_STEP_STORE)) {
      kernel_.outputs.push_back(array);
    } else if (has(TENON_STEP_LOAD)) {
      kernel_.inputs.push_back(array);
    }
  }
  const std::vector<int32_t> operands = operands_of(kernel_);
  for (FusedKernel::Step& step : kernel_.steps) {
    if (step.fields.kind == TENON_STEP_LOAD || step.fields.kind == TENON_STEP_STORE) {
      step.fields.operand =
          std::ranges::find(operands, static_cast<int32_t>(step.fields.operand)) - operands.begin();
    }
  }
}

void KernelWriter::finish(FusedTrials& trials, const std::vector<Spread>& spreads) {
  while (!open_loops_.empty()) {
    end();
  }
  number_operands();
  if (!is_offered_ || kernel_.outputs.empty() ||
      operands_of(kernel_).size() > offer_.target.max_operands ||
      recalled_bytes_ > offer_.target.max_recalled_bytes) {
    return;
  }
  FusedTrial& trial = trials.emplace_back(FusedTrial{title_, {arrays_, {kernel_}}, {}});
  for (const Spread spread : spreads) {
    Arrays& values = trial.runs.emplace_back();
    for (int32_t i = 0; i < std::ssize(arrays_); ++i) {
      const Random random(offer_.seed, title_, trial.runs.size() << 8 | i);
      values.push_back(is_loaded(kernel_, i)
                           ? draw_array(offer_, arrays_[i], spreads_[i].value_or(spread), i, random)
                           : HostArray(arrays_[i].dtype, {arrays_[i].length}));
    }
  }
}

}  // namespace tenon::conformance
