// A vendor's op under vmap: by the rule that the program has registered, or else in a loop.
#include <mutex>
#include <set>

#include "dispatch/declared_op.hpp"
#include "dispatch/job.hpp"
#include "runtime/forking.hpp"
#include "runtime/log.hpp"
#include "transforms/batched_call.hpp"

namespace tenon::detail {
namespace {

VendorOp::Attribute as_attribute(const AttrParameter& parameter, const Attr& attr) {
  if (parameter.type == "ints") {
    return std::vector(attr.list().begin(), attr.list().end());
  }
  if (parameter.type == "float") {
    return attr.scalar().to<double>();
  }
  return parameter.type == "bool" ? VendorOp::Attribute(attr.integer() != 0) : attr.integer();
}

Results by_registered_rule(const BatchedCall& batched, const VendorOp::Vmap& rule) {
  const Op& op = batched.op;
  VendorOp::BatchedCall given{.batch_size = batched.examples.size};
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    given.in_dims.push_back(batched.has_examples(i) ? std::optional<int64_t>(0) : std::nullopt);
    given.inputs.push_back(batched.has_examples(i) ? batched.in(i) : batched.call.in(i));
  }
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    given.attributes.push_back(as_attribute(op.attrs[i], batched.call.attrs[i]));
  }
  const std::vector<Tensor> found = rule(given);
  Results results;
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    if (found.size() != op.outputs.size() || !found[i].defined() ||
        found[i].sizes() != batched.shape(i)) {
      fail("{}: its rule for vmap must give {} results, and {} in the shape {}", op.name,
           op.outputs.size(), op.outputs[i].name, batched.shape(i));
    }
    results[i] = found[i];
  }
  return results;
}

void warn_of_loop(const Op& op) {
  static ProcessMutex mutex;
  static auto* const warned = new std::set<const Op*>;
  const std::scoped_lock lock(mutex);
  if (warned->insert(&op).second) {
    log_line(TENON_LOG_WARNING,
             fmt::format("vmap calls {} once for each example, which is slow. Give it a rule with "
                         "register_vmap.",
                         op.name));
  }
}

Results in_a_loop(const BatchedCall& batched) {
  const Call& call = batched.call;
  warn_of_loop(call.op);
  std::array<std::vector<Tensor>, kMaxOutputs> parts;
  Operands operands(call);
  for (int64_t example = 0; example < batched.examples.size; ++example) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (batched.has_examples(i)) {
        operands.replace_input(i, batched.in(i)[example]);
      }
    }
    const Results found = call_for_all(call.op, operands.call().inputs, call.attrs);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      parts[i].push_back(found[i]);
    }
  }
  Results results;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    results[i] = stack(parts[i]);
  }
  return results;
}

}  // namespace

Results results_of_vendor_op(const BatchedCall& batched) {
  const auto rule = static_cast<const DeclaredOp&>(batched.op).registered_vmap();
  return rule ? by_registered_rule(batched, *rule) : in_a_loop(batched);
}

}  // namespace tenon::detail
