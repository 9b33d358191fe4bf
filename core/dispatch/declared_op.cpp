#include "dispatch/declared_op.hpp"

#include <fmt/ranges.h>

#include <list>

#include "dispatch/vendor_shapes.hpp"
#include "runtime/log.hpp"
#include "runtime/tables.hpp"

namespace tenon::detail {
namespace {

constexpr uint32_t kKnownFlags = 2 * TENON_VENDOR_OP_ZERO_IF_EMPTY - 1;

/// Op points into its signature, which therefore has to exist before it.
std::string_view kept(std::string signature) {
  static auto* const all = new std::list<std::string>;
  return all->emplace_back(std::move(signature));
}

OpDefinition definition_of(const Plugin& plugin, const TenonVendorOp& entry,
                           const VendorSignature& parsed) {
  const bool elementwise = (entry.flags & TENON_VENDOR_OP_ELEMENTWISE) != 0;
  return {.signature = kept(fmt::format("{}.{}{}", plugin.name, parsed.name, parsed.parameters)),
          .id = entry.op,
          .doc = entry.doc != nullptr ? entry.doc : "",
          .family = elementwise ? Family::elementwise : Family::other,
          .dtypes = entry.dtypes & dtypes::all,
          // VendorOp records it, as a custom function.
          .recorded = false,
          .shape = elementwise && entry.shape == nullptr ? nullptr : infer_vendor_shapes};
}

std::shared_ptr<DeclaredOp> read_op(const Plugin& plugin, const TenonVendorOp& entry) {
  if (entry.op < TENON_FIRST_VENDOR_OP) {
    fail("its number is {}, and vendors' start at {}", entry.op, TENON_FIRST_VENDOR_OP);
  }
  if ((entry.dtypes & dtypes::all) == 0) {
    fail("it lacks `dtypes`, which is required");
  }
  if ((entry.flags & ~kKnownFlags) != 0) {
    fail("it has the flags {:#x}, which this Tenon does not know", entry.flags & ~kKnownFlags);
  }
  auto op = std::make_shared<DeclaredOp>(plugin, entry, VendorSignature(entry.signature));
  if (std::ranges::all_of(op->inputs, [](auto x) { return x.optional || x.wide || x.dtype; })) {
    fail("it needs an input that has the dtype T and is not optional (VENDOR-1)");
  }
  if (op->family == Family::elementwise &&
      std::ranges::any_of(op->inputs, [](auto x) { return x.optional || x.wide; })) {
    fail("it is elementwise, so no input can be optional or `wide`");
  }
  for (const auto& earlier : plugin.vendor_ops) {
    if (earlier->id == op->id || earlier->name == op->name) {
      fail("it has the number or the name of {}", earlier->name);
    }
  }
  return op;
}

BackwardPlan plan_backward(const DeclaredOp& forward, const DeclaredOp& backward) {
  std::vector<std::string> values;
  std::vector<std::string> gradients;
  std::vector<std::string> attrs;
  for (const TensorParameter& input : forward.inputs) {
    values.emplace_back(input.name);
    gradients.push_back(fmt::format("grad_{}", input.name));
  }
  for (const char* prefix : {"", "grad_"}) {
    for (const TensorParameter& output : forward.outputs) {
      values.push_back(fmt::format("{}{}", prefix, output.name));
    }
  }
  for (const AttrParameter& attr : forward.attrs) {
    attrs.push_back(fmt::format("{}: {}", attr.name, attr.type));
  }
  const auto position = [&](const std::vector<std::string>& names, std::string_view name) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail("its backward op {} has `{}`, which is none of [{}] (VENDOR-3)", backward.name, name,
           fmt::to_string(fmt::join(names, ", ")));
    }
    return static_cast<size_t>(found - names.begin());
  };

  BackwardPlan plan{&backward};
  for (const TensorParameter& input : backward.inputs) {
    const size_t source = plan.inputs.emplace_back(position(values, input.name));
    if (source < forward.inputs.size() && forward.inputs[source].optional && !input.optional) {
      fail("{} is optional, but its backward op {} requires it", input.name, backward.name);
    }
  }
  for (const AttrParameter& attr : backward.attrs) {
    plan.attrs.push_back(position(attrs, fmt::format("{}: {}", attr.name, attr.type)));
  }
  for (const TensorParameter& output : backward.outputs) {
    plan.outputs.push_back(position(gradients, output.name));
  }
  return plan;
}

const LoadStep declaring_ops(LoadStage::declare_ops, declare_vendor_ops);

}  // namespace

DeclaredOp::DeclaredOp(const Plugin& plugin, const TenonVendorOp& entry,
                       const VendorSignature& parsed)
    : Op(definition_of(plugin, entry, parsed)),
      declared(entry),
      plugin_name(plugin.name),
      written_signature(fmt::format("{}{}", name, parsed.parameters_with_defaults)),
      defaults(parsed.defaults) {}

std::shared_ptr<const VendorOp::Backward> DeclaredOp::registered_backward() const {
  const std::scoped_lock lock(mutex_);
  return registered_;
}

std::shared_ptr<const VendorOp::Vmap> DeclaredOp::registered_vmap() const {
  const std::scoped_lock lock(mutex_);
  return vmap_;
}

void DeclaredOp::register_vmap(VendorOp::Vmap rule) const {
  auto held = rule ? std::make_shared<const VendorOp::Vmap>(std::move(rule)) : nullptr;
  const std::scoped_lock lock(mutex_);
  std::swap(vmap_, held);
}

void DeclaredOp::register_backward(VendorOp::Backward function) const {
  // The one that it replaces is destroyed after the lock is released.
  auto other = function ? std::make_shared<const VendorOp::Backward>(std::move(function)) : nullptr;
  const std::scoped_lock lock(mutex_);
  registered_.swap(other);
}

void declare_vendor_ops(Plugin& plugin) {
  const TenonVendorOpTable table =
      read_extension<TenonVendorOpTable>(plugin, TENON_VENDOR_OPS_NAME,
                                         offsetof(TenonVendorOpTable, ops) + sizeof(void*))
          .value_or(TenonVendorOpTable{});
  const std::vector<TenonVendorOp> entries = read_entries(
      table.ops, table.op_count, table.op_stride, "vendor op", offsetof(TenonVendorOp, doc));
  // A later ABI may have flags, dtypes and attributes that this one lacks (ABI-2).
  const auto unless_newer = [&](const TenonVendorOp& entry, const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      const std::string why = fmt::format("vendor op \"{}\": {}", entry.signature, error.what());
      if (plugin.abi_minor <= TENON_ABI_MINOR) {
        fail("its {}", why);
      }
      log_line(TENON_LOG_INFO, fmt::format("passing over {}'s {}", plugin.name, why));
    }
  };
  std::vector<DeclaredOp*> ops;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].signature == nullptr) {
      fail("its vendor op {} lacks `signature`, which is required", i);
    }
    unless_newer(entries[i], [&] {
      const std::shared_ptr<DeclaredOp> op = read_op(plugin, entries[i]);
      ops.push_back(op.get());
      plugin.vendor_ops.push_back(op);
    });
  }
  for (DeclaredOp* op : ops) {
    unless_newer(op->declared, [&] {
      const auto backward = std::ranges::find(ops, op->declared.backward, &Op::id);
      if (backward != ops.end()) {
        op->backward = plan_backward(*op, **backward);
      } else if (op->declared.backward != 0) {
        fail("its `backward` is {}, which is not in the table", op->declared.backward);
      }
    });
  }
}

const Op* find_op(const Plugin& plugin, uint32_t id) {
  const auto found = std::ranges::find(plugin.vendor_ops, id, &Op::id);
  return found != plugin.vendor_ops.end() ? found->get() : find_op(id);
}

}  // namespace tenon::detail
