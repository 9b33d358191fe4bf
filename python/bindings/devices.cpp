// Devices, their memory, and their streams and events.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <tenon/stream.hpp>

#include "bindings.hpp"
#include "runtime/current.hpp"

namespace tenon::python {
namespace {

/// Whatever may make the host wait lets other threads run.
using Waits = nb::call_guard<nb::gil_scoped_release>;

void add_devices(nb::module_& module) {
  module.def("get_default_device", default_device,
             "Where new tensors go: the current device of TENON_BACKEND's plugin, or cpu.");
  module.def("_set_default_device", set_default_device, "device"_a.none());
  module.def("_set_device", set_device);
  module.def("_current_device",
             [](Device any) { return Device(detail::current_device(any.state().source)); });
  module.def("_device_name", [](Device device) { return device.name(); });
  module.def("_device_count", [](Device device) { return device.device_count(); });
  module.def("_with_index", [](Device device, int index) { return device.with_index(index); });
  module.def("_device_supports", [](Device device, DType dtype) { return device.supports(dtype); });
  module.def("_synchronize", [](Device device) { device.synchronize(); }, Waits());
  module.def("_synchronization_count",
             [](Device device) { return device.synchronization_count(); });
}

void add_memory(nb::module_& module) {
  module.def("_empty_cache", [](Device device) { device.empty_cache(); }, Waits());
  module.def("_reset_peak_memory_stats", [](Device device) { device.reset_peak_memory_stats(); });
  module.def("_memory_stats", [](Device device) {
    const MemoryStats stats = device.memory_stats();
    return std::map<std::string, int64_t>{{"allocated_bytes.all.current", stats.allocated_bytes},
                                          {"allocated_bytes.all.peak", stats.peak_allocated_bytes},
                                          {"reserved_bytes.all.current", stats.reserved_bytes},
                                          {"reserved_bytes.all.peak", stats.peak_reserved_bytes}};
  });
  module.def("_memory_info", [](Device device) {
    const std::optional<MemoryInfo> info = device.memory_info();
    return info ? std::optional(std::pair(info->free_bytes, info->total_bytes)) : std::nullopt;
  });
}

void add_streams(nb::module_& module) {
  nb::class_<Stream>(module, "_Stream")
      .def(nb::init<Device>())
      .def("device", &Stream::device)
      .def("id", &Stream::id)
      .def("query", &Stream::query)
      .def("synchronize", &Stream::synchronize, Waits())
      .def("wait_event", &Stream::wait_event, Waits())
      .def("wait_stream", &Stream::wait_stream, Waits());
  nb::class_<Event>(module, "_Event")
      .def(nb::init<>())
      .def("record", &Event::record)
      .def("query", &Event::query)
      .def("synchronize", &Event::synchronize, Waits())
      .def("elapsed_time", &Event::elapsed_time, Waits());
  module.def("_current_stream", current_stream);
  module.def("_default_stream", default_stream);
  module.def("_set_stream", set_stream);
}

const Bindings bindings([](nb::module_& module) {
  add_devices(module);
  add_memory(module);
  add_streams(module);
});

}  // namespace
}  // namespace tenon::python
