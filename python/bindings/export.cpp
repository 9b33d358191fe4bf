// Exported programs. tenon/export gives these their public forms.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "on_file.hpp"
#include "program/checks.hpp"
#include "program/description.hpp"
#include "program/program.hpp"

namespace tenon::python {
namespace {

using Names = std::vector<std::string>;
/// The input and its axis; the dim's name, min and max; the scale and the offset.
using Dynamic = std::tuple<size_t, int64_t, std::string, int64_t, int64_t, int64_t, int64_t>;

ExportedProgram export_function(const nb::callable& function, const std::vector<Tensor>& examples,
                                const Names& names, const std::vector<Dynamic>& dynamic,
                                const NamedTensors& parameters, const NamedTensors& buffers) {
  ExportOptions options{.parameters = parameters, .buffers = buffers, .input_names = names};
  for (const auto& [input, axis, name, min, max, scale, offset] : dynamic) {
    options.dynamic_sizes.push_back({input, axis, {name, min, max}, scale, offset});
  }
  int64_t runs = 0;
  const auto call = [&](TensorList inputs) {
    ++runs;
    const nb::gil_scoped_acquire gil;
    try {
      return nb::cast<std::vector<Tensor>>(function(std::vector(inputs.begin(), inputs.end())));
    } catch (const nb::python_error& error) {
      // Core tries other values for inputs whose own are bad indices at smaller sizes.
      if (runs > 1 && error.matches(PyExc_IndexError)) {
        throw IndexError(nb::str(error.value()).c_str());
      }
      throw;
    }
  };
  const nb::gil_scoped_release no_gil;
  return export_program(call, examples, options);
}

ExportedProgram completed(const ExportedProgram& program, const Names& outputs,
                          std::string nesting) {
  detail::Blueprint blueprint = program.state().blueprint;
  for (size_t i = 0; i < blueprint.outputs.size(); ++i) {
    blueprint.outputs[i].name = outputs.at(i);
  }
  blueprint.nesting = std::move(nesting);
  check_blueprint(blueprint, program.state().tensors);
  return ExportedProgram(std::make_shared<detail::ProgramState>(
      std::move(blueprint), program.state().tensors, program.device()));
}

auto as_tuples(const std::vector<TensorSignature>& signatures) {
  std::vector<std::tuple<std::string, DType, Names>> all;
  for (const auto& [name, dtype, shape] : signatures) {
    all.emplace_back(name, dtype, shape);
  }
  return all;
}

const Bindings bindings([](nb::module_& module) {
  using Program = ExportedProgram;
  using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Program>(module, "_Program")
      .def(
          "run", [](const Program& p, const std::vector<Tensor>& inputs) { return p.run(inputs); },
          WithoutGil())
      .def("to", &Program::to, WithoutGil())
      .def("device", &Program::device)
      .def("dims",
           [](const Program& p) {
             std::vector<std::tuple<std::string, int64_t, int64_t>> all;
             for (const auto& [name, min, max] : p.dims()) {
               all.emplace_back(name, min, max);
             }
             return all;
           })
      .def("inputs", [](const Program& p) { return as_tuples(p.inputs()); })
      .def("outputs", [](const Program& p) { return as_tuples(p.outputs()); })
      .def("named_parameters", &Program::named_parameters)
      .def("named_buffers", &Program::named_buffers)
      .def("nesting", [](const Program& p) { return p.state().blueprint.nesting; })
      .def("description", [](const Program& p) { return describe(p.state().blueprint, {}); })
      .def("tensors", [](const Program& p) { return p.state().tensors; })
      .def("completed", completed)
      .def("save", [](const Program& p, const nb::bytes& name) {
        on_file(name, [&](const auto& path) { p.save(path); });
      });
  module.def("_export_program", export_function);
  module.def("_load_program", [](const nb::bytes& name, Device device) {
    return on_file(name, [&](const auto& path) { return Program::load(path, device); });
  });
});

}  // namespace
}  // namespace tenon::python
