// RPC and distributed autograd. tenon/distributed gives these their public forms.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tenon/functions.hpp>
#include <tenon/rpc_autograd.hpp>

#include "live_tensors.hpp"
#include "other_threads.hpp"
#include "rpc/autograd_span.hpp"
#include "rpc/codec.hpp"

namespace tenon::python {
namespace {

namespace rpc = distributed::rpc;
using rpc::Value;
using NoGil = nb::call_guard<nb::gil_scoped_release>;
using HeldObject = std::shared_ptr<nb::object>;

Value data_from(nb::handle object, int depth = 0) {
  PyObject* const raw = object.ptr();
  if (depth > 64) {
    throw ValueError("a value is nested more than 64 deep, or holds itself");
  }
  if (object.is_none()) {
    return {};
  }
  if (is_tensor(raw)) {
    return tensor_in(raw);
  }
  if (PyBool_Check(raw)) {
    return raw == Py_True;
  }
  if (PyLong_Check(raw)) {
    int64_t number = 0;
    return nb::try_cast(nb::int_(object), number)
               ? number
               : throw ValueError("an int that needs more than 64 bits cannot be sent");
  }
  if (PyFloat_Check(raw)) {
    return PyFloat_AsDouble(raw);
  }
  if (PyUnicode_Check(raw)) {
    const nb::bytes text =
        nb::steal<nb::bytes>(checked(PyUnicode_AsEncodedString(raw, "utf-8", "surrogateescape")));
    return std::string(text.c_str(), text.size());
  }
  if (PyBytes_Check(raw)) {
    return Value::Bytes{{PyBytes_AsString(raw), static_cast<size_t>(PyBytes_Size(raw))}};
  }
  if (PyList_Check(raw) || PyTuple_Check(raw)) {
    Value::List items;
    for (const nb::handle item : object) {
      items.push_back(data_from(item, depth + 1));
    }
    return PyList_Check(raw) ? Value(std::move(items)) : Value::Tuple{std::move(items)};
  }
  if (PyDict_Check(raw)) {
    Value::Dict pairs;
    for (const nb::handle item : object.attr("items")()) {
      pairs.emplace_back(data_from(item[0], depth + 1), data_from(item[1], depth + 1));
    }
    return pairs;
  }
  if (nb::isinstance<rpc::RRef>(object)) {
    return nb::cast<rpc::RRef>(object);
  }
  if (const std::optional<DType> dtype = dtype_from(raw)) {
    return *dtype;
  }
  throw TypeError(
      type_name(raw) +
      " cannot be sent: only tensors, RRefs, dtypes, None, bools, ints, floats, strings, "
      "bytes, and lists, tuples and dicts of them");
}

/// The object itself, which becomes data only if it is sent.
Value holding(nb::object object) {
  const HeldObject held = shared_object(std::move(object));
  return Value::Object{held, [held] { return in_python([&] { return data_from(*held); }); }};
}

struct ToPython {
  template <class Plain>
  nb::object operator()(const Plain& plain) const {
    return nb::cast(plain, nb::rv_policy::copy);
  }
  nb::object operator()(std::monostate) const { return nb::none(); }
  nb::object operator()(const std::string& text) const {
    return nb::steal(
        checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape")));
  }
  nb::object operator()(const Value::Bytes& bytes) const {
    return nb::bytes(bytes.data.data(), bytes.data.size());
  }
  nb::object operator()(const Value::List& items) const {
    nb::list list;
    for (const Value& item : items) {
      list.append(of(item));
    }
    return list;
  }
  nb::object operator()(const Value::Tuple& tuple) const { return nb::tuple((*this)(tuple.items)); }
  nb::object operator()(const Value::Dict& pairs) const {
    nb::dict dict;
    for (const auto& [key, value] : pairs) {
      dict[of(key)] = of(value);
    }
    return dict;
  }
  nb::object operator()(const Value::Object& object) const {
    const auto* const held = std::any_cast<HeldObject>(&object.held);
    return held != nullptr ? **held : throw TypeError("the RRef holds a C++ object");
  }

  static nb::object of(const Value& value) { return std::visit(ToPython(), value.variant()); }
};

rpc::Arguments arguments_from(const nb::tuple& args, const nb::dict& kwargs) {
  rpc::Arguments arguments;
  arguments.positional = data_from(args).as<Value::Tuple>().items;
  for (const auto [key, value] : kwargs) {
    arguments.keywords[data_from(key).as<std::string>()] = data_from(value);
  }
  return arguments;
}

void register_python_function(const std::string& name, nb::object function) {
  detail::add_function(
      name, [held = shared_object(std::move(function))](const rpc::Arguments& given) {
        return in_python([&] {
          const nb::object kwargs =
              ToPython()(Value::Dict(given.keywords.begin(), given.keywords.end()));
          return holding((*held)(*ToPython()(given.positional), **kwargs));
        });
      });
}

template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

/// rpc_async and remote.
template <auto kStart>
auto start_call(int to, const std::string& name, const nb::tuple& args, const nb::dict& kwargs,
                std::optional<double> timeout) {
  const rpc::Arguments arguments = arguments_from(args, kwargs);
  return without_gil([&] { return kStart(to, name, arguments, timeout_from(timeout)); });
}

void add_references(nb::module_& m) {
  nb::class_<rpc::WorkerInfo>(m, "WorkerInfo", "A worker's name, and its rank in the job.")
      .def(nb::init<std::string>())
      .def(nb::init<int>())
      .def_ro("name", &rpc::WorkerInfo::name)
      .def_ro("id", &rpc::WorkerInfo::id)
      .def(
          "__eq__", [](const rpc::WorkerInfo& a, const rpc::WorkerInfo& b) { return a.id == b.id; },
          nb::is_operator())
      .def("__hash__", [](const rpc::WorkerInfo& self) { return self.id; })
      .def("__repr__", [](const rpc::WorkerInfo& self) {
        return nb::str("WorkerInfo(id={}, name={!r})").format(self.id, self.name);
      });
  nb::class_<rpc::RRef>(m, "RRef", "A reference to a value that stays with its owner.",
                        nb::is_generic())
      .def(
          "__init__",
          [](rpc::RRef* self, nb::object value) {
            new (self) rpc::RRef(holding(std::move(value)));
          },
          "value"_a.none())
      .def("owner", &rpc::RRef::owner)
      .def("owner_name", [](const rpc::RRef& self) { return self.owner().name; })
      .def("is_owner", &rpc::RRef::is_owner)
      .def(
          "local_value",
          [](const rpc::RRef& self) {
            return ToPython::of(without_gil([&] { return self.local_value(); }));
          },
          "On the owner: the value itself, once it is made.")
      .def(
          "to_here",
          [](const rpc::RRef& self, std::optional<double> timeout) {
            // As in PyTorch, -1 is the default and 0 is no limit.
            if (timeout == -1) {
              timeout.reset();
            } else if (timeout == 0) {
              timeout = Timeout::max().count();
            }
            return ToPython::of(without_gil([&] { return self.to_here(timeout_from(timeout)); }));
          },
          "timeout"_a = nb::none(), "A copy, or on the owner the value itself.");
}

void add_calls(nb::module_& m) {
  using Reply = Future<Value>;
  nb::class_<Reply>(m, "_Reply")
      .def("value",
           [](const Reply& self) { return ToPython::of(without_gil([&] { return self.wait(); })); })
      .def("on_done", call_when_done<Value>);
  m.def("_rpc_register", register_python_function);
  m.def(
      "_rpc_init",
      [](const std::string& name, int threads, double timeout) {
        rpc::init_rpc(name, {threads, Timeout(timeout)});
        return std::pair(rpc::get_worker_info().id, rpc::get_worker_count());
      },
      NoGil());
  m.def(
      "_rpc_shutdown",
      [](bool graceful, std::optional<double> timeout) {
        rpc::shutdown(graceful, timeout_from(timeout));
      },
      nb::arg(), nb::arg().none(), NoGil());
  m.def("_rpc_own_worker", rpc::get_worker_info);
  m.def("_rpc_async", start_call<rpc::rpc_async>, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
        nb::arg().none());
  m.def("_rpc_remote", start_call<rpc::remote>, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
        nb::arg().none());
  m.def("_rpc_counts", [] {
    const rpc::DebugInfo info = rpc::get_debug_info();
    return std::pair(info.owned_references, info.autograd_contexts);
  });
}

void add_contexts(nb::module_& m) {
  namespace across = distributed::autograd;
  using Open = std::optional<across::Context>;
  struct OpenContext {
    Open context{std::in_place};
  };
  nb::class_<OpenContext>(m, "_AutogradContext")
      .def(nb::init<>())
      .def("id", [](const OpenContext& self) { return self.context.value().id(); })
      .def("close", [](OpenContext& self) { self.context.reset(); }, NoGil());
  m.def(
      "_context_backward",
      [](int64_t id, const std::vector<Tensor>& roots) { across::backward(id, roots); }, NoGil());
  // A leaf's accumulator does not know the leaf, so every tensor that Python has is a candidate.
  m.def("_context_gradients", [](int64_t id) {
    const std::vector<Tensor> candidates = live_tensors();
    const auto gradients = without_gil([&] { return across::get_gradients(id, candidates); });
    nb::dict found;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (gradients[i].defined()) {
        found[wrap(candidates[i])] = wrap(gradients[i]);
      }
    }
    return found;
  });
  m.def("_context_check", detail::check_context);
  m.def("_step_in_context",
        [](int64_t id, const std::vector<Tensor>& parameters, const nb::callable& step) {
          const nb::gil_scoped_release release;
          detail::step_in_context(id, parameters, [&] { in_python([&] { step(); }); });
        });
}

/// For the collectives of objects, which move tensors of bytes.
void add_codec(nb::module_& m) {
  m.def(
      "_encode_data",
      [](nb::handle object) {
        detail::ByteWriter writer;
        detail::Attachments found;
        detail::encode_value(data_from(object), writer, found);
        if (!found.references.empty()) {
          throw TypeError("an RRef can be sent only by RPC");
        }
        return tensor(std::vector<uint8_t>(writer.bytes.begin(), writer.bytes.end()),
                      dtype(kUInt8).device(Device("cpu")));
      },
      nb::arg().none());
  m.def("_decode_data", [](const Tensor& encoded) {
    const std::vector<uint8_t> bytes = encoded.to_vector<uint8_t>();
    detail::ByteReader reader({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    detail::Attachments attached;
    return ToPython::of(detail::decode_value(reader, attached));
  });
}

const Bindings rpc_bindings([](nb::module_& m) {
  add_codec(m);
  add_references(m);
  add_calls(m);
  add_contexts(m);
});

}  // namespace
}  // namespace tenon::python
