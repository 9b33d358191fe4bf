#include "dispatch/op.hpp"

#include <tenon/extensions/vendor_ops.h>

#include <algorithm>
#include <list>
#include <ranges>
#include <string>

#include "runtime/device_state.hpp"

namespace tenon::detail {
namespace {

/// Never destroyed, like the ops that point into it, so that ops work until the process is gone.
struct Registry {
  std::vector<const Op*> ops;
  std::list<std::string> names;
  std::list<std::vector<TensorParameter>> tensors;
  std::list<std::vector<AttrParameter>> attrs;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// Removes and returns the text before `separator`, or all of it, without the spaces around it.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  std::string_view head = text.substr(0, end);
  text = end == std::string_view::npos ? "" : text.substr(end + separator.size());
  head.remove_prefix(std::min(head.find_first_not_of(' '), head.size()));
  return head.substr(0, head.find_last_not_of(' ') + 1);
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  text.remove_suffix(found ? suffix.size() : 0);
  return found;
}

std::span<const TensorParameter> parse_tensors(std::string_view list) {
  std::vector<TensorParameter>& parsed = registry().tensors.emplace_back();
  while (!list.empty()) {
    std::string_view text = take_until(list, ",");
    TensorParameter parameter{.name = take_until(text, ": ")};
    parameter.optional = take_suffix(parameter.name, "?");
    parameter.variadic = take_suffix(parameter.name, "...");
    parameter.wide = text == "wide";
    parameter.any_dtype = text == "any";
    for (const DType dtype : kAllDTypes) {
      if (text == to_string(dtype)) {
        parameter.dtype = dtype;
      }
    }
    if (!text.empty() && !parameter.wide && !parameter.any_dtype && !parameter.dtype) {
      fail("the parameter {} has the unknown type {}", parameter.name, text);
    }
    parsed.push_back(parameter);
  }
  return parsed;
}

std::span<const AttrParameter> parse_attrs(std::string_view list) {
  std::vector<AttrParameter>& parsed = registry().attrs.emplace_back();
  while (!list.empty()) {
    std::string_view text = take_until(list, ",");
    const std::string_view name = take_until(text, ": ");
    parsed.push_back({name, text});
  }
  return parsed;
}

OpKind kind_of(const OpDefinition& definition) {
  if (definition.id >= TENON_FIRST_VENDOR_OP) {
    return OpKind::vendor;
  }
  if (definition.optional) {
    return OpKind::optional;
  }
  if (definition.id != 0) {
    return definition.decompose == nullptr ? OpKind::primitive : OpKind::fused;
  }
  return definition.run != nullptr ? OpKind::core : OpKind::composite;
}

}  // namespace

Op::Op(const OpDefinition& definition)
    : OpDefinition(definition),
      kind(kind_of(definition)),
      layers(kPerSampleLayer | (kind == OpKind::composite || !recorded ? 0 : kAutogradLayer)) {
  if (autocast != AutocastClass::none) {
    layers |= kAutocastLayer;
  }
  if (family == Family::elementwise) {
    in_place_inputs = UINT8_MAX;
  }
  std::string_view rest = signature;
  name = registry().names.emplace_back(take_until(rest, "("));
  std::string_view parameters = take_until(rest, ") ->");
  inputs = parse_tensors(take_until(parameters, ";"));
  attrs = parse_attrs(parameters);
  outputs = parse_tensors(rest);
  for (size_t i = 0; i < attrs.size(); ++i) {
    const std::string_view type = attrs[i].type;
    value_attrs |= type == "float" || type == "scalar" || type == "bits" ? 1U << i : 0;
  }
  if (kind == OpKind::vendor) {
    return;
  }

  const bool fits =
      (kind == OpKind::composite || (inputs.size() <= kMaxInputs && attrs.size() <= kMaxAttrs)) &&
      !outputs.empty() && outputs.size() <= kMaxOutputs;
  const bool fits_a_node = inputs.size() <= kMaxRecordedInputs &&
                           attrs.size() <= kMaxRecordedAttrs &&
                           outputs.size() <= kMaxRecordedOutputs;
  if (!fits || ((layers & kAutogradLayer) != 0 && !fits_a_node) || id >= kOpIdLimit ||
      (id != 0 && find_op(id) != nullptr)) {
    fail("{}: too many operands, or an id that is taken or too large", signature);
  }
  registry().ops.push_back(this);
}

std::vector<const Op*> all_ops() {
  std::vector<const Op*> ops = registry().ops;
  std::ranges::sort(ops, {}, [](const Op* op) {
    return std::tuple(!op->has_kernels(), op->id, op->name, op->signature);
  });
  return ops;
}

const Op* find_op(uint32_t id) {
  const auto found = std::ranges::find(registry().ops, id, &Op::id);
  return id != 0 && found != registry().ops.end() ? *found : nullptr;
}

std::string_view to_string(OpKind kind) {
  constexpr std::array names = {"primitive", "fused", "optional", "core", "composite", "vendor"};
  return names[static_cast<size_t>(kind)];
}

std::string_view to_string(AutocastClass autocast) {
  constexpr std::array names = {"none", "lower", "float32", "widest"};
  return names[static_cast<size_t>(autocast)];
}

}  // namespace tenon::detail
