// Process groups and data-parallel training. tenon/distributed gives these their public forms.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <tenon/data_parallel.hpp>

#include "distributed/patience.hpp"
#include "other_threads.hpp"

namespace tenon::python {
namespace {

using namespace distributed;
using detail::GradientAverager;

using TensorVector = std::vector<Tensor>;
using Sizes = std::vector<int64_t>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;
using OptionFields = std::tuple<double, bool, std::map<std::string, std::string>>;

Options options_from(const OptionFields& fields) {
  return {Timeout(std::get<0>(fields)), std::get<1>(fields), std::get<2>(fields)};
}

/// The signal stays pending until Python handles it, so it ends every wait on the way there. A
/// program with a handler of its own has its operations finished first.
void end_wait_at_ctrl_c() {
  thread_local const bool is_main = gettid() == getpid();
  static detail::Moment next;
  if (!is_main || python_is_exiting || detail::moment_now() < next) {
    return;
  }
  next = detail::moment_now() + detail::kLongWait / 2;
  const nb::gil_scoped_acquire gil;
  if (PyOS_InterruptOccurred() == 0) {
    return;
  }
  const nb::module_ signals = nb::module_::import_("_signal");
  const bool raises =
      signals.attr("getsignal")(signals.attr("SIGINT")).is(signals.attr("default_int_handler"));
  PyErr_SetInterrupt();
  if (raises) {
    throw DistError("a wait was interrupted by Ctrl-C");
  }
}

void add_group(nb::module_& m) {
  nb::class_<Work>(m, "_Work")
      .def("wait", &Work::wait, Unlocked())
      .def(
          "wait_for",
          [](const Work& self, double s) { return self.get_future().wait_for(Timeout(s)); },
          Unlocked())
      .def("is_completed", &Work::is_completed)
      .def("source_rank", &Work::source_rank)
      .def("value", [](const Work& self) { return self.get_future().value(); })
      .def("on_done", [](const Work& self, nb::object call) {
        call_when_done(self.get_future(), std::move(call));
      });

  using Group = const ProcessGroup&;
  nb::class_<ProcessGroup>(m, "_Group")
      .def("rank", &ProcessGroup::rank)
      .def("ranks", &ProcessGroup::ranks)
      .def("route_counts",
           [](Group g) { return std::pair(g.route_counts().plugin, g.route_counts().host); })
      .def(
          "new_group",
          [](Group g, const std::vector<int>& ranks, const OptionFields& fields) {
            return g.new_group(ranks, options_from(fields));
          },
          Unlocked())
      .def(
          "destroy", [](Group g) { destroy_process_group(g); }, Unlocked())
      .def(
          "all_reduce",
          [](Group g, const Tensor& x, int op, bool later) {
            return g.all_reduce(x, static_cast<ReduceOp>(op), later);
          },
          Unlocked())
      .def("broadcast", &ProcessGroup::broadcast, Unlocked())
      .def(
          "all_gather",
          [](Group g, const TensorVector& out, const Tensor& x, bool later) {
            return g.all_gather(out, x, later);
          },
          Unlocked())
      .def("all_gather_into_tensor", &ProcessGroup::all_gather_into_tensor, Unlocked())
      .def(
          "reduce_scatter",
          [](Group g, const Tensor& out, const TensorVector& x, int op, bool later) {
            return g.reduce_scatter(out, x, static_cast<ReduceOp>(op), later);
          },
          Unlocked())
      .def(
          "reduce_scatter_tensor",
          [](Group g, const Tensor& out, const Tensor& x, int op, bool later) {
            return g.reduce_scatter_tensor(out, x, static_cast<ReduceOp>(op), later);
          },
          Unlocked())
      .def(
          "all_to_all",
          [](Group g, const TensorVector& out, const TensorVector& x, bool later) {
            return g.all_to_all(out, x, later);
          },
          Unlocked())
      .def(
          "all_to_all_single",
          [](Group g, const Tensor& out, const Tensor& x, const Sizes& received, const Sizes& sent,
             bool later) { return g.all_to_all_single(out, x, received, sent, later); },
          Unlocked())
      .def("barrier", &ProcessGroup::barrier, Unlocked())
      .def("isend", &ProcessGroup::isend, Unlocked())
      .def("irecv", &ProcessGroup::irecv, nb::arg(), nb::arg().none(), nb::arg(), Unlocked());
}

void add_data_parallel(nb::module_& m) {
  using Averager = const GradientAverager&;
  nb::class_<GradientAverager>(m, "_GradientAverager")
      .def(
          "before_forward", [](Averager a, const TensorVector& x) { a.before_forward(x); },
          Unlocked())
      .def("after_forward", [](Averager a, const TensorVector& x) { a.after_forward(x); })
      .def_prop_rw("syncs", &GradientAverager::syncs, &GradientAverager::set_syncs);
  m.def(
      "_average_gradients",
      [](const nn::Named<Tensor>& parameters, const TensorVector& buffers,
         const ProcessGroup& group, bool broadcast_buffers, bool find_unused, double cap) {
        return GradientAverager(parameters, buffers, {group, broadcast_buffers, find_unused, cap});
      },
      Unlocked());
  m.def("_shard",
        [](int64_t size, int replicas, int rank, bool shuffle, uint64_t seed, bool drop_last) {
          return DistributedSampler{size, replicas, rank, shuffle, seed, drop_last}.indices();
        });
}

const Bindings distributed_bindings([](nb::module_& m) {
  detail::set_interrupt_check(end_wait_at_ctrl_c);
  add_group(m);
  add_data_parallel(m);
  m.def(
      "_init_process_group",
      [](const OptionFields& fields) { return init_process_group(options_from(fields)); },
      Unlocked());
  m.def("_while_waiting", [](const nb::callable& wait) {
    const detail::Waiting waiting;
    wait();
  });
  m.def("_node_local_rank", get_node_local_rank);
  m.def("_stop_calling_python", [] { python_is_exiting = true; });
});

}  // namespace
}  // namespace tenon::python
