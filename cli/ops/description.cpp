#include "ops/description.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <cstdlib>
#include <ranges>
#include <set>
#include <tenon/error.hpp>

#include "cases/samples.hpp"
#include "checks/device_access.hpp"
#include "checks/kernel_watch.hpp"
#include "checks/oracle.hpp"
#include "checks/whereabouts.hpp"
#include "dispatch/dispatch.hpp"
#include "exercises/exercises.hpp"
#include "ops/op_names.hpp"
#include "ops/skeleton.hpp"
#include "runner/text.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;
using detail::OpKind;

std::string paragraph(std::string_view text, size_t indent = 0) {
  std::vector<std::string> words;
  for (const auto word : std::views::split(text, ' ')) {
    words.emplace_back(word.begin(), word.end());
  }
  return wrapped(words, indent) + '\n';
}

/// The oracle has a kernel for every op, so these are what the op, or a fused op's decomposition,
/// asks for itself.
std::vector<std::string> kernels_called_by(const Op& op, const Case& c) {
  DeviceState& device = oracle_device();
  std::vector<Tensor> inputs;
  for (const HostOperand& input : make_inputs(op, c)) {
    inputs.push_back(input.layout == conformance::Layout::absent ? Tensor()
                                                                 : upload(device, input.values));
  }
  std::vector<Tensor> outputs(op.outputs.size());
  if (op.needs_output) {
    outputs[0] = detail::allocate(device, c.outputs[0].dtype, c.outputs[0].shape);
  }
  const AttrValues attrs(op, c);
  whereabouts().start_case();
  outputs = invoke(op, attrs.get(), inputs, outputs);
  if (op.kind == OpKind::fused) {
    const std::vector<detail::TensorRef> references(inputs.begin(), inputs.end());
    std::vector<Tensor*> targets;
    for (Tensor& output : outputs) {
      targets.push_back(&output);
    }
    whereabouts().start_case();
    op.decompose({op,
                  {references.data(), references.size()},
                  attrs.get(),
                  {targets.data(), targets.size()}});
  }
  return whereabouts().kernels_called();
}

/// From its samples, in the first dtype that any of them takes.
std::string kernels_used(const Op& op, std::string_view lead) {
  for (const DType dtype : {kFloat32, kInt64, kBool}) {
    std::optional<std::set<std::string>> names;
    for (const Case& c : parse_samples(op, dtype)) {
      if (c.has_empty_operand()) {
        continue;  // it reaches neither a kernel nor a decomposition
      }
      try {
        const std::vector<std::string> called = kernels_called_by(op, c);
        (names ? *names : names.emplace()).insert(called.begin(), called.end());
      } catch (const SetupError&) {
        throw;
      } catch (const Error&) {
        continue;  // this sample is for other dtypes
      }
    }
    if (names) {
      return paragraph(
          fmt::format("{} In {}, its samples use {}.", lead, to_string(dtype),
                      names->empty() ? "no kernel"
                                     : fmt::format("the kernels of {}", fmt::join(*names, ", "))));
    }
  }
  return paragraph(fmt::format("{} It has no sample that would show which kernels it uses.", lead));
}

std::string facts_of(const Op& op) {
  constexpr const char* kAccuracy[] = {
      "exact", "correctly rounded", "a few units in the last place", "that of a sum in any order",
      "relative to the largest values involved"};
  std::string facts =
      fmt::format("T: {}. Floating-point accuracy: {} (numerics.md).", dtype_summary(op.dtypes),
                  kAccuracy[static_cast<size_t>(op.accuracy)]);
  if (op.signature.find("wide") != std::string_view::npos) {
    facts += " `wide` is float32 if T is a 16-bit float, and otherwise T.";
  }
  if (op.family == detail::Family::elementwise && !op.inputs.empty()) {
    facts += " Elementwise: the inputs arrive in the output's shape, and it may run in place.";
  } else if (op.in_place_inputs != 0 && !op.inputs.empty()) {
    facts += fmt::format(" It may run in place, on `{}`.",
                         op.inputs[std::countr_zero(op.in_place_inputs)].name);
  }
  return paragraph(facts);
}

std::string describe(const LabelledOp& labelled, Language language) {
  const Op& op = labelled.op;
  std::string text = paragraph(op.signature, 4);
  text += op.doc.empty() ? "\n" : '\n' + paragraph(op.doc) + '\n';
  if (op.has_kernels()) {
    text += facts_of(op);
    text += op.kind == OpKind::fused
                ? kernels_used(op, "A fused op: without a kernel it is decomposed.")
                : fmt::format("{}: without a kernel it runs on the host.\n",
                              op.optional ? "An optional op" : "A primitive");
    text += fmt::format(
        "\nThe kernel, for src/kernels.{} of a project from `tenon new`:\n\n{}"
        "\nIts entry in the table:\n\n{}",
        language == Language::c ? "c" : "cpp", kernel_skeleton(op, language),
        entry_skeleton(op, language));
  } else if (exercise_of(op) != nullptr) {
    text += kernels_used(op, "An exercise: only conformance has an op with this signature.");
  } else {
    text += kernels_used(op, op.kind == OpKind::core
                                 ? "Core does this op itself: a plugin has no kernel for it."
                                 : "A composite of other ops: a plugin has no kernel for it.");
  }
  if (!op.samples.empty()) {
    text += fmt::format("\nCheck it with:\n\n  tenon conform --op {}\n", labelled.label);
  }
  return text;
}

}  // namespace

std::string describe_op(const std::string& name, Language language) {
  const std::vector<const LabelledOp*> ops = ops_named(name, "--describe");
  setenv("TENON_BACKEND", "reference", 1);
  // They were meant for the backend that was selected.
  unsetenv("TENON_OPTIONS");
  unsetenv("TENON_DISABLE_KERNELS");
  watch_kernels();
  std::vector<std::string> parts;
  for (const LabelledOp* op : ops) {
    parts.push_back(describe(*op, language));
  }
  return fmt::to_string(fmt::join(parts, "\n"));
}

}  // namespace tenon::cli
