// Op callbacks and ranges. Ops run with and without the GIL, so a callback takes it itself.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <tenon/profiler.hpp>
#include <thread>

#include "bindings.hpp"
#include "observe/session.hpp"

namespace tenon::python {
namespace {

using profiler::Record;

std::atomic<bool> is_exiting = false;
std::atomic<int> visitors = 0;

/// Runs `work` with the GIL, unless the interpreter has begun to exit: it would then end or hang
/// any other thread that asked for the GIL, and later it is gone.
template <class Work>
void in_python(Work work) {
  struct Visit {
    Visit() { ++visitors; }
    ~Visit() { --visitors; }
  };
  if (const Visit visit; !is_exiting) {
    const nb::gil_scoped_acquire gil;
    work();
  }
}

/// Gives the callbacks in progress on daemon threads a moment to return.
void stop_callbacks() {
  is_exiting = true;
  const nb::gil_scoped_release others_run;
  for (int waited = 0; visitors > 0 && waited < 1000; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

nb::str text_of(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size goes with it
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  return nb::steal<nb::str>(checked(decoded));
}

nb::object value_of(const profiler::Argument& argument) {
  if (const auto* list = std::get_if<std::vector<int64_t>>(&argument.value)) {
    nb::list numbers;
    for (const int64_t number : *list) {
      numbers.append(number);
    }
    return nb::tuple(numbers);
  }
  if (const auto* number = std::get_if<Scalar>(&argument.value)) {
    return nb::cast(*number);
  }
  const auto* tensor = std::get_if<Tensor>(&argument.value);
  return tensor != nullptr ? wrap(*tensor) : nb::none();
}

/// The fields of tenon.profiler.Record, in order.
void call_with_fields(const nb::callable& function, const Record& record) {
  constexpr std::array kScopes = {"op", "backward", "user"};
  const nb::dict inputs;
  for (const profiler::Argument& argument : record.inputs) {
    inputs[text_of(argument.name)] = value_of(argument);
  }
  nb::list outputs;
  for (const Tensor& output : record.outputs) {
    outputs.append(wrap(output));
  }
  function(text_of(record.name), kScopes[static_cast<size_t>(record.scope)], record.id,
           record.depth, record.device ? nb::cast(*record.device) : nb::none(), inputs,
           nb::tuple(outputs),
           record.route.empty() ? nb::none() : nb::object(text_of(record.route)), record.failed);
}

/// It can be called, copied and dropped on any thread, at any time.
std::function<void(const Record&)> from_python(std::optional<nb::callable> given) {
  if (!given) {
    return {};
  }
  const std::shared_ptr<nb::callable> function(new nb::callable(std::move(*given)),
                                               [](nb::callable* dropped) {
                                                 in_python([&] { dropped->reset(); });
                                                 dropped->release();
                                                 delete dropped;
                                               });
  return
      [function](const Record& record) { in_python([&] { call_with_fields(*function, record); }); };
}

HookHandle add_callback(std::optional<nb::callable> on_begin, std::optional<nb::callable> on_end,
                        double probability, bool needs_inputs, bool needs_outputs, bool is_global) {
  const auto add = is_global ? profiler::add_global_callback : profiler::add_thread_callback;
  return add({from_python(std::move(on_begin)), from_python(std::move(on_end)), probability,
              needs_inputs, needs_outputs});
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<profiler::RecordFunction>(module, "_Range")
      .def(nb::init<std::string_view>())
      .def("end", &profiler::RecordFunction::end);
  module.def("_add_callback", add_callback, nb::arg().none(), nb::arg().none(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg());
  module.def("_stop_callbacks", stop_callbacks);
  module.def("_finish_observing", detail::finish_session, nb::call_guard<nb::gil_scoped_release>());
});

}  // namespace
}  // namespace tenon::python
