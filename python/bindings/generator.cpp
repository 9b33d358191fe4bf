// The base of tenon.Generator, which is in tenon/_random.py.
#include "ops/generator.hpp"

#include "bindings.hpp"

namespace tenon::python {
namespace {

const Bindings bindings([](nb::module_& module) {
  nb::class_<Generator>(module, "_Generator")
      .def(nb::init<uint64_t>())
      .def("_share_default", [](Generator& self) { self = default_generator(); })
      .def("_set_seed", &Generator::set_current_seed)
      .def("_set_state", &Generator::set_state)
      .def("initial_seed", &Generator::current_seed, "The last seed.")
      .def("seed", &Generator::seed,
           "Restarts it from a seed that the system picks, and returns that.")
      .def("get_state", &Generator::get_state, "Where it stands: 16 bytes, on the host.");
  module.def(
      "_drawing_from",
      [](const Generator* generator, const nb::callable& function) {
        const detail::DrawingFrom scope(generator);
        return function();
      },
      "generator"_a.none(), "function"_a);
});

}  // namespace

const Generator* generator_from(PyObject* object) {
  Generator* generator = nullptr;
  return nb::try_cast(nb::handle(object), generator, false) ? generator : nullptr;
}

}  // namespace tenon::python
