// vmap, the transforms that differentiate, and per-sample gradients, over lists of tensors. The
// package takes structures apart.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tenon/per_sample_grads.hpp>

#include "autograd/checkpoint.hpp"
#include "bindings.hpp"
#include "held.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/vmap.hpp"

namespace tenon::python {
namespace {

using detail::Tensors;
using Entries = std::vector<std::tuple<Tensor, std::optional<int64_t>, std::string>>;
using TwoLists = std::pair<Tensors, Tensors>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

func::Randomness randomness_named(std::string_view name) {
  if (name == "error") {
    return func::Randomness::error;
  }
  return name == "same" ? func::Randomness::same : func::Randomness::different;
}

std::vector<detail::Mapped> as_mapped(const Entries& entries) {
  std::vector<detail::Mapped> all;
  for (const auto& [tensor, dim, name] : entries) {
    all.push_back({tensor, dim, name});
  }
  return all;
}

/// The function, for a caller that does not hold the GIL.
template <class Result>
auto calling(const nb::callable& function) {
  return [&function](const Tensors& arguments) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Result>(function(arguments));
  };
}

detail::FunctionWithAux calling_with_aux(const nb::callable& function) {
  return [&function](const Tensors& arguments) {
    auto [values, aux] = calling<TwoLists>(function)(arguments);
    return detail::WithAux{std::move(values), std::move(aux)};
  };
}

TwoLists as_pair(detail::WithAux found) { return {std::move(found.values), std::move(found.aux)}; }

void add_vmap(nb::module_& module) {
  module.def(
      "_vmap",
      [](const nb::callable& function, const Entries& arguments, std::string_view randomness,
         std::optional<int64_t> chunk_size) {
        const auto mapped = [&](const Tensors& x) {
          return as_mapped(calling<Entries>(function)(x));
        };
        return detail::map_over(mapped, as_mapped(arguments), randomness_named(randomness),
                                chunk_size);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def("_all_examples", [](const Tensor& tensor) {
    return detail::is_batched(tensor) ? detail::all_exposed(tensor) : Tensor();
  });
}

void add_derivatives(nb::module_& module) {
  using detail::Pullback;
  module.def("_without_checkpoints", [](const nb::callable& call) {
    using detail::checkpoint_suspensions;
    const detail::ScopedValue suspended(checkpoint_suspensions, checkpoint_suspensions + 1);
    return call();
  });
  module.def("_checked_argnums",
             [](std::string_view caller, const std::vector<int64_t>& argnums, size_t count) {
               return detail::checked_argnums(caller, argnums, count);
             });
  module.def(
      "_gradients",
      [](const nb::callable& function, const Tensors& primals) {
        return as_pair(detail::gradients_of(calling<Tensors>(function), primals));
      },
      WithoutGil());
  nb::class_<Pullback>(module, "_Pullback")
      .def("__init__",
           [](Pullback* self, const nb::callable& function, const Tensors& primals) {
             new (self) Pullback("vjp", primals, calling<Tensors>(function));
           })
      .def("results", &Pullback::results)
      .def(
          "call",
          [](const Pullback& self, const Tensors& cotangents, bool retain_graph,
             std::optional<bool> create_graph) {
            return self(cotangents, retain_graph, create_graph);
          },
          nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def("_jvp",
             [](const nb::callable& function, const Tensors& primals, const Tensors& tangents) {
               return detail::push_forward("jvp", primals, tangents, calling<Tensors>(function));
             });
  module.def(
      "_jacrev",
      [](const nb::callable& function, const Tensors& primals, std::optional<int64_t> chunk_size) {
        return as_pair(detail::jacobians_by_rows(calling_with_aux(function), primals, chunk_size));
      },
      nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def(
      "_jacfwd",
      [](const nb::callable& function, const Tensors& primals, std::optional<int64_t> chunk_size,
         std::string_view randomness) {
        return as_pair(detail::jacobians_by_columns(calling_with_aux(function), primals, chunk_size,
                                                    randomness_named(randomness)));
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil());
}

void add_per_sample_gradients(nb::module_& module) {
  using detail::PerSampleGradients;
  def_property(
      "grad_sample", [](const Tensor& self) { return self.grad_sample(); },
      [](const Tensor& self, const Tensor& gradients) { self.set_grad_sample(gradients); },
      "A parameter's gradient for each example, after call_for_per_sample_grads; otherwise None.");
  module.def("_batch_size_of", PerSampleGradients::batch_size_of);
  module.def("_call_for_per_sample_grads",
             [](const nb::callable& call, const nn::Named<Tensor>& parameters, int64_t batch_size,
                std::string_view loss_reduction) {
               const PerSampleGradients recording(parameters, batch_size, loss_reduction);
               return call();
             });
  module.def("_with_per_sample_rule", [](std::string_view name, const Tensors& inputs,
                                         const Tensors& parameters, const nb::callable& forward,
                                         nb::callable rule) {
    return nn::utils::with_per_sample_rule(
        name, inputs, parameters, [&] { return nb::cast<Tensor>(forward()); },
        [rule = held(std::move(rule))](TensorList saved, const Tensor& gradient) {
          const nb::gil_scoped_acquire gil;
          return nb::cast<Tensors>((*rule)(Tensors(saved.begin(), saved.end()), gradient));
        });
  });
}

const Bindings bindings([](nb::module_& module) {
  add_vmap(module);
  add_derivatives(module);
  add_per_sample_gradients(module);
});

}  // namespace
}  // namespace tenon::python
