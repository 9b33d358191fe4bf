#include "cases/op_labels.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace tenon::conformance {

const std::vector<LabelledOp>& labelled_ops() {
  static const std::vector<LabelledOp> labelled = [] {
    const std::vector<const Op*> ops = detail::all_ops();
    std::set<std::string_view> wrapped;
    for (const Op* op : ops) {
      if (op->kind != detail::OpKind::composite) {
        wrapped.insert(op->name);
      }
    }
    std::vector<LabelledOp> all;
    std::map<std::string, int> uses;
    for (const Op* op : ops) {
      std::string label(op->name);
      if (op->kind == detail::OpKind::composite && wrapped.contains(op->name)) {
        label += "_composite";
      }
      const int use = ++uses[label];
      all.push_back({use == 1 ? label : fmt::format("{}_{}", label, use), *op});
    }
    return all;
  }();
  return labelled;
}

const Op& op_labelled(std::string_view label) {
  const auto found = std::ranges::find(labelled_ops(), label, &LabelledOp::label);
  if (found == labelled_ops().end()) {
    detail::fail("there is no op {}", label);
  }
  return found->op;
}

}  // namespace tenon::conformance
