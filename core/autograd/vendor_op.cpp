// Calling a plugin's own op, and its derivative.
#include <fmt/ranges.h>

#include <tenon/autograd.hpp>
#include <tenon/custom_function.hpp>
#include <tenon/vendor_op.hpp>

#include "dispatch/declared_op.hpp"
#include "dispatch/dispatch.hpp"
#include "runtime/discovery.hpp"
#include "runtime/host_services.hpp"

namespace tenon {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;
using Attribute = VendorOp::Attribute;
using Attributes = std::vector<Attribute>;

const DeclaredOp& find_vendor_op(std::string_view name) {
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos || !is_plugin_name(name.substr(0, dot))) {
    fail<SetupError>("a vendor's op is named PLUGIN.NAME, not \"{}\"", name);
  }
  std::vector<std::string_view> others;
  for (const VendorOp& op : vendor_ops(name.substr(0, dot))) {
    if (op.name() == name) {
      return DeclaredOp::of(op);
    }
    others.push_back(op.name());
  }
  fail<SetupError>("there is no op {}. That plugin has {}.", name,
                   others.empty() ? "none of its own" : fmt::to_string(fmt::join(others, ", ")));
}

/// An int serves as a float, and as a list of one.
Attribute as_declared(const Op& op, const AttrParameter& parameter, Attribute given) {
  if (const int64_t* whole = std::get_if<int64_t>(&given); whole != nullptr) {
    if (parameter.type == "float") {
      return static_cast<double>(*whole);
    }
    if (parameter.type == "ints") {
      return std::vector{*whole};
    }
  }
  constexpr std::array kTypes = {"bool", "int", "float", "ints"};
  if (parameter.type != kTypes[given.index()]) {
    fail<TypeError>("{}: {} must be {}, not {}", op.name, parameter.name, parameter.type,
                    kTypes[given.index()]);
  }
  return given;
}

void complete_arguments(const DeclaredOp& op, Tensors& inputs, Attributes& attributes) {
  if (inputs.size() > op.inputs.size() || attributes.size() > op.attrs.size()) {
    fail("{} cannot take {} inputs and {} attributes", op.written_signature, inputs.size(),
         attributes.size());
  }
  inputs.resize(op.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() && !op.inputs[i].optional) {
      fail("{}: the input {} is missing", op.written_signature, op.inputs[i].name);
    }
  }
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    if (i < attributes.size()) {
      attributes[i] = as_declared(op, op.attrs[i], std::move(attributes[i]));
    } else if (const std::optional<Attribute>& otherwise = op.defaults[i]; otherwise) {
      attributes.push_back(*otherwise);
    } else {
      fail("{}: the attribute {} is missing", op.written_signature, op.attrs[i].name);
    }
  }
}

/// Another plugin may use the same number for another op.
void check_device(const DeclaredOp& op, const Tensors& inputs) {
  // The input that decides where the call runs. Whether the others can join it is checked later.
  const Tensor* leader = nullptr;
  for (const Tensor& input : inputs) {
    if (input.defined() &&
        (leader == nullptr || (leader->dim() == 0 && leader->device() == host_device()))) {
      leader = &input;
    }
  }
  if (leader != nullptr && find_op(leader->device().state().source, op.id) != &op) {
    fail("{0}: an operand is on {1}, and only {2} has this op. Move it with to(\"{2}\").", op.name,
         leader->device().str(), op.plugin_name);
  }
}

Tensors run(const DeclaredOp& op, const Tensors& inputs, const Attributes& attributes) {
  std::array<TensorRef, kMaxInputs> operands;
  std::ranges::copy(inputs, operands.begin());
  std::array<Attr, kMaxAttrs> attrs;
  for (size_t i = 0; i < attributes.size(); ++i) {
    attrs[i] = std::visit([](const auto& value) { return Attr(value); }, attributes[i]);
  }
  // If no kernel takes the call, the error quotes the last decline, which must not be an older one.
  take_message(TENON_OK);
  const Results results =
      call_for_all(op, {operands.data(), inputs.size()}, {attrs.data(), attributes.size()});
  return {results.begin(), results.begin() + std::ssize(op.outputs)};
}

/// `values` are the inputs, the outputs, and the outputs' gradients.
Tensors call_backward_op(const DeclaredOp& op, const autograd::AutogradContext& context,
                         const Tensors& values, const Attributes& attributes) {
  const BackwardPlan& plan = op.backward;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (context.needs_input_grad(i) && std::ranges::count(plan.outputs, i) == 0) {
      fail(
          "{} has no derivative by {}. The plugin can name a backward op that gives grad_{}, or "
          "the program can call register_backward.",
          op.name, op.inputs[i].name, op.inputs[i].name);
    }
  }
  Tensors inputs;
  for (const size_t source : plan.inputs) {
    inputs.push_back(values[source]);
  }
  Attributes attrs;
  for (const size_t source : plan.attrs) {
    attrs.push_back(attributes[source]);
  }
  Tensors gradients(op.inputs.size());
  if (plan.op != nullptr) {
    const Tensors results = plan.op->handle().call(std::move(inputs), std::move(attrs));
    for (size_t i = 0; i < results.size(); ++i) {
      gradients[plan.outputs[i]] = results[i];
    }
  }
  return gradients;
}

Tensors run_recorded(const DeclaredOp& op, const Tensors& inputs, const Attributes& attributes) {
  const std::shared_ptr<const VendorOp::Backward> registered = op.registered_backward();
  const auto forward = [&](autograd::AutogradContext& context) {
    Tensors outputs = run(op, inputs, attributes);
    Tensors saved = inputs;
    saved.insert(saved.end(), outputs.begin(), outputs.end());
    for (size_t i = 0; i < saved.size() && !registered; ++i) {
      if (std::ranges::count(op.backward.inputs, i) == 0) {
        saved[i] = {};
      }
    }
    context.save_for_backward(std::move(saved));
    return outputs;
  };
  const auto backward = [&op, registered, attributes](autograd::AutogradContext& context,
                                                      const Tensors& gradients) {
    Tensors values = context.get_saved_variables();
    if (registered) {
      const auto outputs = values.begin() + std::ssize(op.inputs);
      return (*registered)({{values.begin(), outputs}, attributes, {outputs, values.end()}},
                           gradients);
    }
    values.insert(values.end(), gradients.begin(), gradients.end());
    return call_backward_op(op, context, values, attributes);
  };
  return detail::apply_function(std::string(op.name), inputs, forward, backward);
}

}  // namespace

VendorOp::VendorOp(std::string_view name) : op_(&find_vendor_op(name)) {}

std::string_view VendorOp::name() const { return op_->name; }

std::string_view VendorOp::signature() const { return op_->written_signature; }

std::string_view VendorOp::doc() const { return op_->doc; }

Tensors VendorOp::call(Tensors inputs, Attributes attributes) const {
  complete_arguments(*op_, inputs, attributes);
  check_device(*op_, inputs);
  const auto needs_grad = [](const Tensor& x) { return x.defined() && x.requires_grad(); };
  return is_on(kAutogradLayer) && std::ranges::any_of(inputs, needs_grad)
             ? run_recorded(*op_, inputs, attributes)
             : run(*op_, inputs, attributes);
}

Tensor VendorOp::operator()(Tensors inputs, Attributes attributes) const {
  if (op_->outputs.size() != 1) {
    fail("{} has several outputs: use call()", signature());
  }
  return call(std::move(inputs), std::move(attributes))[0];
}

void VendorOp::register_backward(Backward backward) const {
  op_->register_backward(std::move(backward));
}

void VendorOp::register_vmap(Vmap rule) const { op_->register_vmap(std::move(rule)); }

std::vector<VendorOp> vendor_ops(std::string_view backend) {
  std::vector<VendorOp> ops;
  for (const auto& op : find_plugin(backend).vendor_ops) {
    ops.push_back(op->handle());
  }
  return ops;
}

}  // namespace tenon
