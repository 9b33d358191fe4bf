// Files. tenon/io.py gives these their public forms.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <tenon/io.hpp>

#include "on_file.hpp"

namespace tenon::python {
namespace {

using Parts = std::map<std::string, std::pair<io::Tensors, std::map<std::string, double>>>;

const Bindings bindings([](nb::module_& m) {
  m.def("_save_file",
        [](const io::Tensors& tensors, const nb::bytes& name, const io::Metadata& metadata) {
          on_file(name, [&](const auto& path) { io::save_file(tensors, path, metadata); });
        });
  m.def("_load_file", [](const nb::bytes& name, Device device) {
    auto contents = on_file(name, [&](const auto& path) { return io::load_file(path, device); });
    return std::pair(std::move(contents.tensors), std::move(contents.metadata));
  });
  m.def("_save_checkpoint", [](const Parts& parts, const nb::bytes& name) {
    io::Checkpoint checkpoint;
    for (const auto& [part, state] : parts) {
      checkpoint[part] = {state.first, state.second};
    }
    on_file(name, [&](const auto& path) { io::save_checkpoint(checkpoint, path); });
  });
  m.def("_load_checkpoint", [](const nb::bytes& name) {
    Parts parts;
    for (const auto& [part, state] : on_file(name, io::load_checkpoint)) {
      parts[part] = {state.tensors, state.numbers};
    }
    return parts;
  });
});

}  // namespace
}  // namespace tenon::python
