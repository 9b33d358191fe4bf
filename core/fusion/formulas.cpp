#include "fusion/formulas.hpp"

#include <map>

namespace tenon::detail {
namespace {

using Kind = Formula::Kind;

class FormulaBuilder {
 public:
  FormulaBuilder(const Graph& graph, const FusedGroup& group) : graph_(graph), group_(group) {
    formula_.sizes = group.sizes;
    formula_.reduced = group.reduced;
    const FusedGroup::Access* first = group.accesses.data();
    for (const FusedGroup::Access& access : group.accesses) {
      if (access.writes()) {
        add_node({first, &access}, access);
        first = &access + 1;
      }
    }
  }

  /// Until now, arrays have had their buffers' numbers and offsets.
  BoundFormula bind(const Usage& usage, const Unit& unit) && {
    for (const auto& [access, term] : written_) {
      if (is_seen_outside(usage, access->buffer, unit.nodes)) {
        formula_.stores.push_back(
            {static_cast<int32_t>(access->buffer), {access->offset, access->strides}, term});
      }
    }
    BoundFormula bound;
    for_each_position([&](int32_t& array, Formula::Position& at, bool stores) {
      const Reach span = reach(group_.sizes, at.strides);
      const auto [entry, is_new] = extents_.try_emplace(array, at.offset, at.offset);
      Extent& extent = entry->second;
      extent.low = std::min(extent.low, at.offset + span.low);
      extent.high = std::max(extent.high, at.offset + span.high);
      extent.is_stored = extent.is_stored || stores;
      if (is_new) {
        by_first_use_.push_back(array);
      }
    });
    // In the order of their use, so that the layers of a model come out as one formula.
    std::ranges::stable_partition(by_first_use_,
                                  [&](int32_t id) { return !extents_[id].is_stored; });
    for (const int32_t id : by_first_use_) {
      Extent& extent = extents_[id];
      extent.array = static_cast<int32_t>(formula_.arrays.size());
      const auto [dtype, length] =
          formula_.arrays.emplace_back(graph_.buffers[id].dtype, extent.high - extent.low + 1);
      (extent.is_stored ? bound.outputs : bound.inputs)
          .push_back({static_cast<BufferId>(id), dtype, {length}, {1}, extent.low});
    }
    for_each_position([&](int32_t& array, Formula::Position& at, bool /*stores*/) {
      at.offset -= extents_[array].low;
      array = extents_[array].array;
    });
    bound.formula = std::move(formula_);
    return bound;
  }

 private:
  struct Extent {
    int64_t low = 0;
    int64_t high = 0;
    bool is_stored = false;
    int32_t array = 0;
  };

  template <class Visit>
  void for_each_position(Visit visit) {
    for (Formula::Term& term : formula_.terms) {
      if (term.kind == Kind::load) {
        visit(term.array, term.at, false);
      }
    }
    for (Formula::Store& store : formula_.stores) {
      visit(store.array, store.at, true);
    }
  }

  /// A term that is there already serves again.
  int32_t add(const Formula::Term& term) {
    const auto bits = [](Scalar value) {
      return value.is_floating_point() ? std::bit_cast<int64_t>(value.real()) : value.to<int64_t>();
    };
    const auto same = std::ranges::find_if(formula_.terms, [&](const Formula::Term& other) {
      return other.kind == term.kind && other.dtype == term.dtype && other.op == term.op &&
             other.args == term.args && other.array == term.array &&
             other.at.offset == term.at.offset && bits(other.value) == bits(term.value) &&
             IntArrayRef(other.at.strides) == IntArrayRef(term.at.strides);
    });
    const auto index = static_cast<int32_t>(same - formula_.terms.begin());
    if (same == formula_.terms.end()) {
      formula_.terms.push_back(term);
    }
    return index;
  }

  int32_t cast(int32_t term, DType to) {
    const DType from = formula_.terms[term].dtype;
    if (from == to) {
      return term;
    }
    if ((is_half(from) || is_half(to)) && from != kFloat32 && to != kFloat32) {
      term = cast(term, kFloat32);
    }
    return add({.kind = Kind::apply, .dtype = to, .op = TENON_OP_COPY, .args = {term, -1, -1}});
  }

  int32_t constant(Scalar value, DType dtype) {
    const Scalar held = rounded_to(value, dtype);
    return add({.kind = Kind::constant,
                .dtype = widened(dtype),
                .value = is_floating_point(dtype) ? held : Scalar(held.to<int64_t>())});
  }

  int32_t read(const FusedGroup::Access& access) {
    for (const auto& [write, term] : written_) {
      if (write->is_same_place(access)) {
        return term;
      }
    }
    return add({.kind = Kind::load,
                .dtype = access.view->dtype,
                .array = static_cast<int32_t>(access.buffer),
                .at = {access.offset, access.strides}});
  }

  int32_t compute(const GraphCall& node, std::span<const FusedGroup::Access> reads, bool per_line) {
    const uint32_t op = node.op->id;
    if (op == TENON_OP_FILL) {
      return constant(borrowed(node.attrs)[0].scalar(), node.dtype);
    }
    if (op == TENON_OP_IOTA) {
      return add({.kind = Kind::position, .dtype = node.dtype, .at = {0, reads[0].strides}});
    }
    std::array<int32_t, 3> args = {-1, -1, -1};
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (const auto* number = std::get_if<Scalar>(&node.inputs[slot])) {
        args[slot] = constant(*number, node.op->inputs[slot].dtype.value_or(node.dtype));
      }
    }
    for (const FusedGroup::Access& access : reads) {
      args[access.slot] = read(access);
    }
    const bool reduces = op == TENON_OP_REDUCE && !per_line &&
                         product(reads[0].view->sizes) != product(node.outputs[0].sizes);
    if (op == TENON_OP_COPY || (op == TENON_OP_REDUCE && !reduces)) {
      return args[0];
    }
    for (int32_t& arg : args) {
      arg = arg < 0 ? arg : cast(arg, widened(formula_.terms[arg].dtype));
    }
    return add({.kind = reduces ? Kind::reduce : Kind::apply,
                .dtype = widened(node.outputs[0].dtype),
                .op = reduces ? static_cast<uint32_t>(std::get<int64_t>(node.attrs[1])) : op,
                .args = args});
  }

  void add_node(std::span<const FusedGroup::Access> reads, const FusedGroup::Access& write) {
    const int32_t term =
        cast(compute(graph_.nodes[write.node], reads, write.per_line), write.view->dtype);
    std::erase_if(written_, [&](const auto& old) { return old.first->is_same_place(write); });
    written_.emplace_back(&write, term);
  }

  const Graph& graph_;
  const FusedGroup& group_;
  Formula formula_;
  /// What each place holds by now.
  std::vector<std::pair<const FusedGroup::Access*, int32_t>> written_;
  std::map<int32_t, Extent> extents_;
  std::vector<int32_t> by_first_use_;
};

}  // namespace

BoundFormula formula_of(const Graph& graph, const Usage& usage, const Unit& unit) {
  return FormulaBuilder(graph, *unit.group).bind(usage, unit);
}

}  // namespace tenon::detail
