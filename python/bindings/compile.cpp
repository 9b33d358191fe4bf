// What tenon.compile returns, as far as a call that finds its graph, and core's capture. The rest
// is in tenon/compiler.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <tenon/plugin.h>

#include <algorithm>
#include <cstddef>

#include "guards.hpp"
#include "runtime/log.hpp"

namespace tenon::python {
namespace {

struct DispatcherObject {
  PyObject header;
  vectorcallfunc call;
  PyObject* function;
  /// A tuple of CacheEntry, which is replaced and never changed: a call may be going through it.
  PyObject* entries;
  Py_ssize_t graph_calls;
  Py_ssize_t eager_calls;
  /// Whether a call that finds no entry goes to `_record`.
  char records;
};

DispatcherObject& dispatcher_in(PyObject* object) {
  return *reinterpret_cast<DispatcherObject*>(object);
}

/// The outcome of the first entry that holds. `failures`, unless null, gets why the others do not.
CacheEntry::Outcome try_entries(nb::handle entries, PyObject* function, const PythonCall& call,
                                nb::list* failures, nb::object& result) {
  for (Py_ssize_t i = 0; i < Py_SIZE(entries.ptr()); ++i) {
    const nb::handle entry = PyTuple_GetItem(entries.ptr(), i);
    const CacheEntry::Outcome outcome =
        nb::inst_ptr<CacheEntry>(entry)->run(function, call, failures != nullptr, result);
    if (outcome != CacheEntry::Outcome::missed) {
      return outcome;
    }
    if (failures != nullptr) {
      failures->append(nb::make_tuple(entry, result));
    }
  }
  return CacheEntry::Outcome::missed;
}

nb::object record_call(nb::handle self, const PythonCall& call, nb::handle failures) {
  nb::list args;
  for (PyObject* argument : call.positional) {
    args.append(nb::handle(argument));
  }
  const nb::dict kwargs;
  for (size_t k = 0; k < call.keyword_count(); ++k) {
    kwargs[nb::handle(PyTuple_GetItem(call.keywords, k))] = nb::handle(call.keyword_value(k));
  }
  return self.attr("_record")(nb::tuple(args), kwargs, failures);
}

/// No object, if the function is to run eagerly.
nb::object run_compiled(PyObject* self, const PythonCall& call) {
  DispatcherObject& dispatcher = dispatcher_in(self);
  if (const std::string_view obstacle = detail::Capture::obstacle(); !obstacle.empty()) {
    nb::handle(self).attr("_fall_back")(obstacle);
    return {};
  }
  const nb::object entries = nb::borrow(dispatcher.entries);
  nb::object result;
  CacheEntry::Outcome outcome = try_entries(entries, dispatcher.function, call, nullptr, result);
  if (outcome == CacheEntry::Outcome::missed && dispatcher.records != 0) [[unlikely]] {
    // Only now is it worth the time to put the failures into words.
    nb::list failures;
    outcome = try_entries(entries, dispatcher.function, call, &failures, result);
    if (outcome == CacheEntry::Outcome::missed) {
      return record_call(self, call, failures);
    }
  }
  if (outcome != CacheEntry::Outcome::ran) {
    return {};
  }
  ++dispatcher.graph_calls;
  return result;
}

PyObject* call_dispatcher(PyObject* self, PyObject* const* objects, size_t count,
                          PyObject* keywords) {
  if (!detail::Capture::is_running()) {
    try {
      if (nb::object result = run_compiled(self, {{objects, positional_count(count)}, keywords});
          result.is_valid()) {
        return result.release().ptr();
      }
    } catch (const std::exception&) {
      raise_in_python(std::current_exception());
      return nullptr;
    }
    ++dispatcher_in(self).eager_calls;
  }
  return PyObject_Vectorcall(dispatcher_in(self).function, objects, count, keywords);
}

PyObject* new_dispatcher(PyTypeObject* type, PyObject* args, PyObject* /*keywords*/) {
  PyObject* function = PyTuple_GetItem(args, 0);
  PyObject* self = function == nullptr ? nullptr : PyType_GenericAlloc(type, 0);
  if (self != nullptr) {
    dispatcher_in(self).call = call_dispatcher;
    dispatcher_in(self).function = Py_NewRef(function);
    dispatcher_in(self).entries = PyTuple_New(0);
    dispatcher_in(self).records = 1;
  }
  return self;
}

int traverse_dispatcher(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(dispatcher_in(self).function);
  Py_VISIT(dispatcher_in(self).entries);
  return 0;
}

/// A cycle through the function also runs through a dictionary or a cell.
int clear_dispatcher(PyObject* self) {
  Py_XDECREF(std::exchange(dispatcher_in(self).entries, PyTuple_New(0)));
  return 0;
}

void free_dispatcher(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Py_XDECREF(dispatcher_in(self).function);
  Py_XDECREF(dispatcher_in(self).entries);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

nb::object make_dispatcher_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(DispatcherObject, call), Py_READONLY},
      {"__wrapped__", Py_T_OBJECT_EX, offsetof(DispatcherObject, function), Py_READONLY},
      {"_graph_calls", Py_T_PYSSIZET, offsetof(DispatcherObject, graph_calls), 0},
      {"_eager_calls", Py_T_PYSSIZET, offsetof(DispatcherObject, eager_calls), 0},
      {"_records", Py_T_BOOL, offsetof(DispatcherObject, records), 0},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(new_dispatcher)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind_method)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse_dispatcher)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear_dispatcher)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_dispatcher)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec = {.name = "tenon._C._Dispatcher",
                      .basicsize = sizeof(DispatcherObject),
                      .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                               Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                      .slots = slots};
  return nb::steal(checked(PyType_FromSpec(&spec)));
}

void add_dispatcher(nb::module_& module) {
  const nb::object type = make_dispatcher_type();
  module.attr("_Dispatcher") = type;
  module.def("_set_entries", [type = nb::handle(type)](nb::handle self, const nb::tuple& entries) {
    bool fits = nb::isinstance(self, type);
    for (const nb::handle entry : entries) {
      fits = fits && nb::isinstance<CacheEntry>(entry) && nb::inst_ready(entry);
    }
    if (!fits) {
      throw nb::type_error("expected a compiled function and its entries");
    }
    Py_DECREF(std::exchange(dispatcher_in(self.ptr()).entries, entries.inc_ref().ptr()));
  });
}

/// A capture, from its start to the graph that it becomes.
struct PythonCapture {
  std::optional<detail::Capture> capture{std::in_place};
  std::optional<detail::Captured> captured;
  std::shared_ptr<const detail::Specialization> graph;
  bool is_long = false;
};

void compile_captured(PythonCapture& self) {
  self.capture.reset();
  const detail::Graph& graph = self.captured.value().graph;
  self.is_long = std::ssize(graph.nodes) > kLongWork / 64 ||
                 std::ranges::any_of(graph.buffers, [](const detail::Buffer& buffer) {
                   return detail::product(buffer.shape) >= kLongWork || buffer.device->asynchronous;
                 });
  self.graph = std::make_shared<detail::Specialization>(*std::exchange(self.captured, {}));
}

int traverse_entry(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) {
    Py_VISIT(nb::inst_ptr<CacheEntry>(self)->parts());
  }
  return 0;
}

void add_capture(nb::module_& module) {
  using Tensors = std::vector<Tensor>;
  using ReleasingGil = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<PythonCapture>(module, "_Capture")
      .def(nb::init<>())
      .def(
          "finish",
          [](PythonCapture& self, const Tensors& inputs, const Tensors& results) {
            self.captured = self.capture.value().finish(inputs, results);
          },
          ReleasingGil())
      .def("compile", compile_captured, ReleasingGil())
      .def("close",
           [](PythonCapture& self) {
             self.capture.reset();
             self.captured.reset();
           })
      .def("counts",
           [](const PythonCapture& self) {
             const detail::GraphCounts all =
                 self.graph ? self.graph->counts() : detail::GraphCounts();
             return nb::make_tuple(all.captured_ops, all.kernel_calls, all.fused_kernels,
                                   all.claimed_subgraphs);
           })
      .def("describe",
           [](const PythonCapture& self) { return self.graph ? self.graph->describe() : ""; });

  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_entry)}, {}};
  nb::class_<CacheEntry>(module, "_CacheEntry", nb::type_slots(slots))
      .def(
          "__init__",
          [](CacheEntry* self, nb::tuple parts, const PythonCapture* from) {
            new (self) CacheEntry(std::move(parts), from != nullptr ? from->graph : nullptr,
                                  from != nullptr && from->is_long);
          },
          nb::arg(), nb::arg().none());

  module.def("_is_capturing", detail::Capture::is_running);
  module.def("_give_up_capture", detail::Capture::give_up);
  module.def("_log_info", [](std::string_view line) { detail::log_line(TENON_LOG_INFO, line); });
}

const Bindings bindings([](nb::module_& module) {
  add_dispatcher(module);
  add_capture(module);
});

}  // namespace
}  // namespace tenon::python
