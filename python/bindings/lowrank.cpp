// The low-rank methods. They run without the GIL, and take it for each call into Python.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <tenon/lowrank.hpp>

#include "bindings.hpp"

namespace tenon::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

std::tuple<Tensor, Tensor> run_lobpcg(const Tensor& a, int64_t k, const Tensor& b, const Tensor& x,
                                      std::optional<int64_t> n, nb::handle preconditioner,
                                      int64_t niter, std::optional<double> tol, bool largest,
                                      std::string method, nb::handle tracker) {
  LobpcgOptions options{.B = b,
                        .X = x,
                        .n = n,
                        .niter = niter,
                        .tol = tol,
                        .largest = largest,
                        .method = std::move(method)};
  if (PyCallable_Check(preconditioner.ptr()) != 0) {
    options.precondition = [&](const Tensor& columns) {
      const nb::gil_scoped_acquire gil;
      return unwrap(preconditioner(columns));
    };
  } else if (!preconditioner.is_none()) {
    options.iK = unwrap(preconditioner);
  }
  options.tracker = [&](const LobpcgState& state) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      nb::raise_python_error();
    }
    return !tracker.is_none() && nb::cast<bool>(tracker(state.step, state.converged_count, state.E,
                                                        state.X.clone(MemoryFormat::Contiguous),
                                                        state.relative_residuals));
  };
  const nb::gil_scoped_release no_gil;
  return lobpcg(a, k, options);
}

const Bindings bindings([](nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("_get_approximate_basis", get_approximate_basis, any, any, any, or_none, WithoutGil());
  module.def("_svd_lowrank", svd_lowrank, any, any, any, or_none, WithoutGil());
  module.def("_pca_lowrank", pca_lowrank, any, or_none, any, any, WithoutGil());
  module.def("_lobpcg", run_lobpcg, any, any, or_none, or_none, or_none, or_none, any, or_none, any,
             any, or_none);
});

}  // namespace
}  // namespace tenon::python
