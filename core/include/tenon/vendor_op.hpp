// Ops that a plugin adds:
//
//     const VendorOp swiglu("sim.swiglu");
//     const Tensor y = swiglu({x}, {1.5});
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <tenon/tensor.hpp>
#include <variant>
#include <vector>

namespace tenon {

namespace detail {
class DeclaredOp;
}

class VendorOp {
 public:
  using Attribute = std::variant<bool, int64_t, double, std::vector<int64_t>>;

  /// A call that was made, in the order of the signature. An absent input is undefined.
  struct Call {
    std::vector<Tensor> inputs;
    std::vector<Attribute> attributes;
    std::vector<Tensor> outputs;
  };
  /// From a gradient for each output to one for each input, undefined where it is zero.
  using Backward = std::function<std::vector<Tensor>(const Call&, const std::vector<Tensor>&)>;
  /// A call for all examples of a vmap. An input's `in_dims` is 0 if it has them, in that
  /// dimension.
  struct BatchedCall {
    std::vector<Tensor> inputs;
    std::vector<Attribute> attributes;
    std::vector<std::optional<int64_t>> in_dims;
    int64_t batch_size = 0;
  };
  /// Gives its outputs, with the examples in dimension 0.
  using Vmap = std::function<std::vector<Tensor>(const BatchedCall&)>;

  /// "PLUGIN.NAME". Loads the plugin, and opens no device. Throws SetupError if there is none.
  explicit VendorOp(std::string_view name);

  /// "sim.swiglu"
  std::string_view name() const;
  /// "sim.swiglu(x; beta: float = 1) -> out"
  std::string_view signature() const;
  std::string_view doc() const;

  /// Optional inputs, and attributes with a default, may be left out at the end of their list.
  std::vector<Tensor> call(std::vector<Tensor> inputs,
                           std::vector<Attribute> attributes = {}) const;
  /// The same, for an op with one output.
  Tensor operator()(std::vector<Tensor> inputs, std::vector<Attribute> attributes = {}) const;

  /// The derivative of all later calls in the process, in place of the plugin's backward op. If it
  /// is written with differentiable ops, higher orders work. An empty function undoes this.
  void register_backward(Backward backward) const;
  /// The same for vmap, which otherwise loops over the examples unless the op is elementwise.
  void register_vmap(Vmap rule) const;

 private:
  friend detail::DeclaredOp;
  explicit VendorOp(const detail::DeclaredOp& op) : op_(&op) {}

  const detail::DeclaredOp* op_;
};

/// Those of the plugin with this name or path, in its order.
std::vector<VendorOp> vendor_ops(std::string_view backend);

}  // namespace tenon
