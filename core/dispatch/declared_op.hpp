// An op that a plugin declares through <tenon/extensions/vendor_ops.h>.
#pragma once

#include <tenon/extensions/vendor_ops.h>

#include <memory>
#include <mutex>

#include "dispatch/op.hpp"
#include "dispatch/vendor_signature.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {

/// How a backward op is called (VENDOR-3).
struct BackwardPlan {
  const DeclaredOp* op = nullptr;
  /// For each of its inputs, a position among the forward op's inputs, then outputs, then the
  /// gradients of those.
  std::vector<size_t> inputs;
  /// For each of its attributes, the forward op's.
  std::vector<size_t> attrs;
  /// For each of its outputs, the forward op's input whose gradient it is.
  std::vector<size_t> outputs;
};

class DeclaredOp : public Op {
 public:
  DeclaredOp(const Plugin& plugin, const TenonVendorOp& entry, const VendorSignature& parsed);

  VendorOp handle() const { return VendorOp(*this); }
  static const DeclaredOp& of(const VendorOp& handle) { return *handle.op_; }

  /// What the program has registered, or null.
  std::shared_ptr<const VendorOp::Backward> registered_backward() const;
  void register_backward(VendorOp::Backward function) const;
  std::shared_ptr<const VendorOp::Vmap> registered_vmap() const;
  void register_vmap(VendorOp::Vmap rule) const;

  const TenonVendorOp declared;
  const std::string plugin_name;
  const std::string written_signature;
  const std::vector<std::optional<VendorOp::Attribute>> defaults;
  BackwardPlan backward;

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const VendorOp::Backward> registered_;
  mutable std::shared_ptr<const VendorOp::Vmap> vmap_;
};

/// Reads the plugin's table, if it has one, into `vendor_ops`. Throws Error if it is malformed.
void declare_vendor_ops(Plugin& plugin);

struct Job;
/// In place of the host route: throws why no kernel took the call.
[[noreturn]] void refuse_vendor_op(const Job& job);

/// The op of one of the plugin's kernel entries, or null if it is unknown.
const Op* find_op(const Plugin& plugin, uint32_t id);

}  // namespace tenon::detail
