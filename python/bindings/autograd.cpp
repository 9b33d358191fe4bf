// Backward passes, hooks, custom functions, checkpoints and gradcheck. A backward pass runs without
// the GIL, and takes it for each call into Python.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tenon/activation_checkpoint.hpp>
#include <tenon/autograd.hpp>
#include <tenon/custom_function.hpp>
#include <tenon/gradcheck.hpp>

#include "bindings.hpp"
#include "held.hpp"

namespace tenon::python {
namespace {

using Tensors = std::vector<Tensor>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// One tensor, or any iterable or dictionary of them.
Tensors inputs_from(nb::handle inputs) {
  if (inputs.is_none()) {
    return {};
  }
  if (is_tensor(inputs.ptr())) {
    return {unwrap(inputs)};
  }
  Tensors all;
  for (const nb::handle input :
       nb::isinstance<nb::dict>(inputs) ? inputs.attr("values")() : nb::borrow(inputs)) {
    all.push_back(unwrap(input));
  }
  if (all.empty()) {
    throw Error("backward: inputs is empty");
  }
  return all;
}

void backward(const Tensors& outputs, const Tensors& gradients, std::optional<bool> retain_graph,
              bool create_graph, nb::handle inputs) {
  const Tensors only = inputs_from(inputs);
  const nb::gil_scoped_release no_gil;
  autograd::backward(outputs, gradients, retain_graph, create_graph, only);
}

HookHandle register_hook(const Tensor& self, nb::callable hook) {
  return self.register_hook([hook = held(std::move(hook))](const Tensor& gradient) {
    const nb::gil_scoped_acquire gil;
    const nb::object result = (*hook)(gradient);
    return result.is_none() ? Tensor() : unwrap(result);
  });
}

Tensors apply_function(std::string name, const Tensors& inputs, const nb::callable& forward,
                       nb::callable backward, const std::optional<nb::callable>& jvp) {
  std::function<Tensors(autograd::AutogradContext&, Tensors)> tangent_rule;
  if (jvp) {
    tangent_rule = [&](autograd::AutogradContext& context, const Tensors& tangents) {
      return nb::cast<Tensors>((*jvp)(context.get_saved_variables(), tangents));
    };
  }
  return detail::apply_function(
      std::move(name), inputs,
      [&](autograd::AutogradContext& context) {
        auto [outputs, saved, dirty, constant, materializes] =
            nb::cast<std::tuple<Tensors, Tensors, Tensors, Tensors, bool>>(forward());
        context.save_for_backward(std::move(saved));
        context.mark_dirty(std::move(dirty));
        context.mark_non_differentiable(std::move(constant));
        context.set_materialize_grads(materializes);
        return outputs;
      },
      [backward = held(std::move(backward))](autograd::AutogradContext& context,
                                             const Tensors& gradients) {
        const nb::gil_scoped_acquire gil;
        return nb::cast<Tensors>((*backward)(context.get_saved_variables(), gradients));
      },
      tangent_rule);
}

void run_checkpointed(const nb::callable& forward, nb::callable replay, const Tensors& inputs,
                      bool preserve_rng_state) {
  detail::run_checkpointed([&] { forward(); },
                           [replay = held(std::move(replay))] {
                             const nb::gil_scoped_acquire gil;
                             (*replay)();
                           },
                           inputs, preserve_rng_state);
}

/// gradgradcheck if there are `grad_outputs`, even none.
bool check_gradients(const nb::callable& function, const Tensors& inputs,
                     const std::optional<Tensors>& grad_outputs, double eps, double atol,
                     double rtol, bool raise_exception, double nondet_tol) {
  // The check perturbs the inputs in place, and Python has them bound already.
  const auto checked = [&](const Tensors&) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Tensors>(function());
  };
  const autograd::GradcheckOptions options{eps, atol, rtol, raise_exception, nondet_tol};
  const nb::gil_scoped_release no_gil;
  return grad_outputs ? autograd::gradgradcheck(checked, inputs, *grad_outputs, options)
                      : autograd::gradcheck(checked, inputs, options);
}

void add_graph(nb::module_& module) {
  using autograd::GradFn;
  nb::class_<GradFn>(module, "GradFn", "A node of the autograd graph.")
      .def("name", &GradFn::name)
      .def_prop_ro("next_functions",
                   [](const GradFn& self) { return nb::tuple(nb::cast(self.next_functions())); })
      .def(
          "__eq__", [](const GradFn& a, const GradFn& b) { return a.identity() == b.identity(); },
          nb::is_operator())
      .def("__hash__",
           [](const GradFn& self) { return reinterpret_cast<intptr_t>(self.identity()); })
      .def("__repr__", [](const GradFn& self) { return '<' + self.name() + '>'; });
  def_property(
      "grad_fn", [](const Tensor& self) { return self.grad_fn(); },
      "The node of the graph that made it, or None for a leaf.");

  nb::class_<HookHandle>(module, "HookHandle", "Removes a hook: at once, or on leaving a `with`.")
      .def("remove", [](const HookHandle& self) { self.remove(); })
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", [](const HookHandle& self, const nb::args&) { self.remove(); });
  def_method("register_hook", register_hook, "hook"_a,
             "Calls hook(gradient) in backward. A tensor that it returns replaces the gradient.");
}

const Bindings bindings([](nb::module_& module) {
  add_graph(module);
  def_method(
      "backward",
      [](const Tensor& self, const Tensor& gradient, std::optional<bool> retain_graph,
         bool create_graph,
         nb::handle inputs) { backward({self}, {gradient}, retain_graph, create_graph, inputs); },
      "gradient"_a = nb::none(), "retain_graph"_a = nb::none(), "create_graph"_a = false,
      "inputs"_a = nb::none(),
      "Adds this tensor's gradient to the grad of the leaves that it depends on, or of `inputs`.");
  module.def("_backward", backward, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg().none());
  module.def(
      "_grad",
      [](const Tensors& outputs, const Tensors& inputs, const Tensors& gradients,
         std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
        return autograd::grad(outputs, inputs, gradients, retain_graph, create_graph, allow_unused);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), WithoutGil());
  module.def("_apply_function", apply_function, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("_run_checkpointed", run_checkpointed);
  const nb::exception<autograd::GradcheckError> error(module, "GradcheckError", PyExc_RuntimeError);
  module.def("_check_gradients", check_gradients, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg());
});

}  // namespace
}  // namespace tenon::python
