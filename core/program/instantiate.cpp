#include "program/instantiate.hpp"

#include <mutex>
#include <set>
#include <tenon/functions.hpp>

#include "dispatch/job.hpp"
#include "program/checks.hpp"
#include "program/written_memory.hpp"
#include "runtime/forking.hpp"

namespace tenon::detail {
namespace {

/// Null once files have brought too many, after which a failure is blamed on its op.
const char* blame_for_good(const std::string& text) {
  constexpr size_t kMostKept = 4096;
  static ProcessMutex mutex;
  static auto* const kept = new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  const bool has_room = kept->size() < kMostKept || kept->contains(text);
  return has_room && !text.empty() ? kept->insert(text).first->c_str() : nullptr;
}

Attribute attribute_at(const Variables& variables, const std::variant<Term, Terms>& attr,
                       const AttrParameter& parameter, DType dtype) {
  const auto* list = std::get_if<Terms>(&attr);
  if ((list != nullptr) != (parameter.type == "ints")) {
    fail("its attribute {} must be of the type {}", parameter.name, parameter.type);
  }
  if (list != nullptr) {
    return IntArrayRef(variables.integers(*list)).vec();
  }
  const Term& term = std::get<Term>(attr);
  if (parameter.type == "float") {
    return variables[term].real();
  }
  if (parameter.type == "scalar" && is_floating_point(dtype)) {
    return rounded_to(variables[term], dtype).real();
  }
  const int64_t value = variables.integer(term);
  const bool fits = parameter.type == "scalar"
                        ? rounded_to(value, dtype).to<int64_t>() == value
                        : parameter.type != "bool" || value == 0 || value == 1;
  if (!fits) {
    fail("its attribute {} cannot be {}", parameter.name, value);
  }
  return value;
}

class Instantiation {
 public:
  Instantiation(const Blueprint& blueprint, const DimSizes& sizes)
      : blueprint_(blueprint), variables_(blueprint, sizes), written_(graph_) {}

  Graph finish() && {
    for (const SymbolicBuffer& symbolic : blueprint_.buffers) {
      const auto id = static_cast<BufferId>(graph_.buffers.size());
      const bool is_input = id < blueprint_.inputs.size() || !symbolic.tensor.empty();
      const Buffer& buffer = graph_.buffers.emplace_back(
          Buffer{.role = is_input ? Buffer::Role::input : Buffer::Role::temporary,
                 .dtype = symbolic.dtype,
                 .shape = variables_.integers(symbolic.shape)});
      within("buffer", id, "", [&] { check_shape(buffer.shape, buffer.dtype); });
      if (is_input) {
        graph_.inputs.push_back(whole_view(graph_, id));
      }
    }
    for (size_t i = 0; i < blueprint_.calls.size(); ++i) {
      const SymbolicCall& call = blueprint_.calls[i];
      within("call", i, call.op->name, [&] { add(call); });
    }
    for (size_t i = 0; i < blueprint_.outputs.size(); ++i) {
      within("output", i, blueprint_.outputs[i].name, [&] {
        graph_.outputs.push_back(checked(blueprint_.outputs[i].view));
        written_.read(graph_.outputs.back());
      });
    }
    for (const auto* list : {&blueprint_.parameters, &blueprint_.module_buffers}) {
      for (size_t i = 0; i < list->size(); ++i) {
        within("named tensor", i, (*list)[i].name, [&] { checked((*list)[i].view); });
      }
    }
    std::vector<GraphCall> zeroing;
    for (const BufferId id : written_.in_doubt()) {
      const View whole = whole_view(graph_, id);
      const Attribute zero = is_floating_point(whole.dtype) ? Attribute(0.0) : int64_t{0};
      zeroing.push_back({.op = find_op(TENON_OP_FILL),
                         .dtype = whole.dtype,
                         .attrs = {zero},
                         .outputs = {whole}});
    }
    graph_.nodes.insert(graph_.nodes.begin(), zeroing.begin(), zeroing.end());
    return std::move(graph_);
  }

 private:
  template <class Work>
  static void within(const char* what, size_t i, std::string_view name, Work work) {
    try {
      work();
    } catch (const Error& error) {
      fail("{} {}{}: {}", what, i, name.empty() ? "" : fmt::format(" ({})", name), error.what());
    }
  }

  View checked(const SymbolicView& symbolic) const {
    View view = variables_.view(symbolic);
    check_shape(view.sizes, view.dtype);
    if (product(view.sizes) == 0) {
      return {view.buffer, view.dtype, view.sizes, contiguous_strides(view.sizes), 0};
    }
    check_bounds(graph_, view);
    return with_usual_strides(view);
  }

  void add(const SymbolicCall& call) {
    GraphCall node{.op = call.op, .dtype = call.dtype, .blamed = blame_for_good(call.blamed)};
    for (const auto& input : call.inputs) {
      if (const auto* view = std::get_if<SymbolicView>(&input)) {
        node.inputs.emplace_back(checked(*view));
      } else if (const auto* number = std::get_if<Term>(&input)) {
        node.inputs.emplace_back(variables_[*number]);
      } else {
        node.inputs.emplace_back();
      }
    }
    for (size_t i = 0; i < call.attrs.size(); ++i) {
      node.attrs.push_back(attribute_at(variables_, call.attrs[i], call.op->attrs[i], call.dtype));
    }
    for (const SymbolicView& output : call.outputs) {
      node.outputs.push_back(checked(output));
    }
    // At the low end of a range, a part such as x[1:] can have nothing in it.
    if (std::ranges::all_of(node.outputs, [](const View& v) { return product(v.sizes) == 0; })) {
      return;
    }
    check_call(graph_, node);
    for_each_read(node, [&](const View& view) { written_.read(view); });
    for (const View& output : node.outputs) {
      written_.write(output);
    }
    graph_.nodes.push_back(std::move(node));
  }

  const Blueprint& blueprint_;
  const Variables variables_;
  Graph graph_;
  WrittenMemory written_;
};

const Op& transfer_between_devices() {
  static const Op* const op = [] {
    const std::vector<const Op*> ops = all_ops();
    return *std::ranges::find(ops, "transfer", &Op::name);
  }();
  return *op;
}

GraphCall transfer_of(const View& source, const View& target) {
  return {.op = &transfer_between_devices(),
          .dtype = target.dtype,
          .inputs = {source},
          .attrs = {int64_t{0}},
          .outputs = {target}};
}

}  // namespace

View with_usual_strides(View view) {
  int64_t usual = 1;
  for (size_t d = view.sizes.size(); d-- > 0;) {
    view.strides[d] = view.sizes[d] == 1 ? usual : view.strides[d];
    usual = view.sizes[d] * std::max<int64_t>(std::abs(view.strides[d]), 1);
  }
  return view;
}

Graph instantiate(const Blueprint& blueprint, const DimSizes& sizes) {
  try {
    return Instantiation(blueprint, sizes).finish();
  } catch (const Error& error) {
    fail("{}{}{}", error.what(), sizes.empty() ? "" : ",", at_sizes(blueprint.dims, sizes));
  }
}

void place_on(Graph& graph, DeviceState& device) {
  DeviceState& host = host_device().state();
  for (Buffer& buffer : graph.buffers) {
    buffer.device = contains(device.info.dtypes, carrier_of(buffer.dtype)) ? &device : &host;
  }
  const auto device_of = [&](const View& view) { return graph.buffers[view.buffer].device; };
  const auto check_format = [&](const View& view) {
    const DType held = graph.buffers[view.buffer].dtype;
    if (carrier_of(view.dtype) != carrier_of(held) &&
        (device.has_shaped_buffers() || !contains(device.info.dtypes, carrier_of(view.dtype)))) {
      fail<TypeError>("the program views {} as {}, which {} cannot do", held, view.dtype,
                      device.label);
    }
  };
  for (const View& output : graph.outputs) {
    check_format(output);
    if (device_of(output) != &device) {
      fail<TypeError>("the program has a result of {}, which {} does not have", output.dtype,
                      device.label);
    }
  }
  for (GraphCall& node : std::exchange(graph.nodes, {})) {
    std::optional<DType> lacking;
    for_each_view(node, [&](const View& view) {
      check_format(view);
      lacking = device_of(view) != &device ? view.dtype : lacking;
    });
    std::vector<GraphCall> afterwards;
    if (lacking) {
      admit_fallback(node.op->name, device,
                     [&] { return fmt::format("the program computes in {}", *lacking); });
      const auto stand_in = [&](const View& view) {
        return graph.add_temporary(host, view.dtype, view.sizes, contiguous_strides(view.sizes));
      };
      for_each_read(node, [&](View& view) {
        if (device_of(view) != &host) {
          view = graph.nodes.emplace_back(transfer_of(view, stand_in(view))).outputs[0];
        }
      });
      for (View& view : node.outputs) {
        if (device_of(view) != &host) {
          view =
              std::get<View>(afterwards.emplace_back(transfer_of(stand_in(view), view)).inputs[0]);
        }
      }
    }
    graph.nodes.push_back(std::move(node));
    graph.nodes.insert(graph.nodes.end(), afterwards.begin(), afterwards.end());
  }
}

}  // namespace tenon::detail
