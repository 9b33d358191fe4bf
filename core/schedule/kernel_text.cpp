#include <fmt/ranges.h>

#include <cmath>

#include "dispatch/op.hpp"
#include "schedule/schedule.hpp"

namespace tenon::detail {
namespace {

std::string text_of(const TenonAttr& value) {
  if (value.kind != TENON_ATTR_FLOAT) {
    return std::to_string(value.as.i);
  }
  return std::isnan(value.as.f) ? fmt::format("nan({:#x})", std::bit_cast<uint64_t>(value.as.f))
                                : fmt::format("{}", value.as.f);
}

std::string text_of(const FusedKernel::Step& step) {
  const TenonStep& s = step.fields;
  const auto dtype = static_cast<DType>(s.dtype);
  const auto at = [&] {
    return fmt::format("strides [{}]{}", fmt::join(step.strides, ", "),
                       s.offset == 0 ? "" : fmt::format(", offset {}", s.offset));
  };
  switch (s.kind) {
    case TENON_STEP_LOOP:
      return fmt::format("LOOP {}{}{}", s.count,
                         (s.flags & TENON_LOOP_PARALLEL) != 0 ? ", PARALLEL" : "",
                         (s.flags & TENON_LOOP_VECTOR) != 0 ? ", VECTOR" : "");
    case TENON_STEP_END:
      return "END";
    case TENON_STEP_CONSTANT:
      return fmt::format("CONSTANT {} {}", dtype, text_of(s.value));
    case TENON_STEP_POSITION:
      return fmt::format("POSITION {} {}", dtype, at());
    case TENON_STEP_LOAD:
      return fmt::format("LOAD {} operand {}, {}", dtype, s.operand, at());
    case TENON_STEP_STORE:
      return fmt::format("STORE {} to operand {}, {}", s.args[0], s.operand, at());
    case TENON_STEP_APPLY:
      return fmt::format("APPLY {} {} {}", dtype, find_op(s.op)->name,
                         fmt::join(std::begin(s.args), std::ranges::find(s.args, -1), ", "));
    case TENON_STEP_REDUCE:
      return fmt::format("REDUCE {} {} {}, over loop {}", dtype, kCombinerNames.at(s.op), s.args[0],
                         s.args[1]);
    case TENON_STEP_RECALL:
      return fmt::format("RECALL {} {}", dtype, s.args[0]);
  }
  return fmt::format("step of kind {}", s.kind);
}

}  // namespace

std::string to_string(const FusedKernel& kernel) {
  std::string text;
  for (size_t i = 0; i < kernel.steps.size(); ++i) {
    const FusedKernel::Step& step = kernel.steps[i];
    text += fmt::format("{:3}  {:{}}{}\n", i, "", 2 * step.fields.depth, text_of(step));
  }
  return text;
}

}  // namespace tenon::detail
