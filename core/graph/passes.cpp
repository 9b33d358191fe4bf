#include "graph/passes.hpp"

#include <numeric>
#include <unordered_map>

#include "dispatch/job.hpp"
#include "dispatch/observer.hpp"
#include "graph/recording.hpp"
#include "graph/usage.hpp"
#include "runtime/device_failure.hpp"

namespace tenon::detail {
namespace {

std::vector<BufferId> each_as_itself(const Graph& graph) {
  std::vector<BufferId> ids(graph.buffers.size());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// Finds the nodes whose outputs some buffer holds already.
class Repeats {
 public:
  explicit Repeats(Graph& graph)
      : graph_(graph),
        usage_(graph),
        replacement_(each_as_itself(graph)),
        writes_so_far_(graph.buffers.size(), 0) {}

  void drop() {
    std::vector<bool> kept;
    for (GraphCall& node : graph_.nodes) {
      for_each_read(node, [&](View& view) { view.buffer = replacement_[view.buffer]; });
      const bool makes_values =
          node.op != nullptr && std::ranges::all_of(node.outputs, [&](auto& view) {
            return usage_.is_value(view.buffer) && covers_buffer(graph_, view);
          });
      kept.push_back(!makes_values || !(drop_copy(node) || drop_repeat(node)));
      for (const View& view : node.outputs) {
        ++writes_so_far_[view.buffer];
      }
    }
    for (View& view : graph_.outputs) {
      view.buffer = replacement_[view.buffer];
    }
    keep_nodes(graph_, kept);
  }

 private:
  /// Outputs must share memory with no more than they did.
  bool can_stand_for(BufferId known, BufferId fresh) const {
    const Buffer& a = graph_.buffers[known];
    const Buffer& b = graph_.buffers[fresh];
    return a.dtype == b.dtype && a.device == b.device &&
           (!a.device->has_shaped_buffers() || IntArrayRef(a.shape) == IntArrayRef(b.shape)) &&
           (!usage_.is_output[fresh] ||
            (a.role == Buffer::Role::temporary && !usage_.is_output[known]));
  }

  void replace(BufferId fresh, BufferId known) {
    replacement_[fresh] = known;
    usage_.is_output[known] = usage_.is_output[known] || usage_.is_output[fresh];
  }

  bool drop_copy(const GraphCall& node) {
    const View* source =
        node.op->id == TENON_OP_COPY ? std::get_if<View>(node.inputs.data()) : nullptr;
    if (source == nullptr) {
      return false;
    }
    View target = node.outputs[0];
    const BufferId fresh = std::exchange(target.buffer, source->buffer);
    // A copy turns every true byte into 1, which only a view as another dtype could tell.
    const bool is_needless =
        target == *source && covers_buffer(graph_, target) &&
        writes_so_far_[source->buffer] == usage_.writers[source->buffer].size() &&
        (target.dtype != kBool || graph_.buffers[source->buffer].role != Buffer::Role::input) &&
        can_stand_for(source->buffer, fresh);
    if (is_needless) {
      replace(fresh, source->buffer);
    }
    return is_needless;
  }

  bool drop_repeat(const GraphCall& node) {
    const auto [first, is_new] = seen_.try_emplace(key_of(node), &node);
    const std::vector<View>& known = first->second->outputs;
    for (size_t i = 0; i < known.size(); ++i) {
      if (is_new || !can_stand_for(known[i].buffer, node.outputs[i].buffer)) {
        return false;
      }
    }
    for (size_t i = 0; i < known.size(); ++i) {
      replace(node.outputs[i].buffer, known[i].buffer);
    }
    return true;
  }

  std::string key_of(const GraphCall& node) const {
    std::vector<int64_t> words = {reinterpret_cast<intptr_t>(node.op),
                                  static_cast<int64_t>(node.dtype), node.draw};
    const auto add_list = [&](IntArrayRef list) {
      words.push_back(std::ssize(list));
      words.insert(words.end(), list.begin(), list.end());
    };
    const auto add_number = [&](Scalar number) {
      add_list({static_cast<int64_t>(number.type()), number.is_floating_point()
                                                         ? std::bit_cast<int64_t>(number.real())
                                                         : number.to<int64_t>()});
    };
    for (const Argument& input : node.inputs) {
      words.push_back(static_cast<int64_t>(input.index()));
      if (const auto* view = std::get_if<View>(&input)) {
        add_list({view->buffer, static_cast<int64_t>(writes_so_far_[view->buffer]),
                  static_cast<int64_t>(view->dtype), view->offset});
        add_list(view->sizes);
        add_list(view->strides);
      } else if (const auto* number = std::get_if<Scalar>(&input)) {
        add_number(*number);
      }
    }
    for (const Attr& attr : borrowed(node.attrs)) {
      words.push_back(attr.kind());
      attr.kind() == TENON_ATTR_INTS ? add_list(attr.list()) : add_number(attr.scalar());
    }
    for (const View& view : node.outputs) {
      add_list(view.sizes);
      add_list(view.strides);
    }
    return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)};
  }

  Graph& graph_;
  Usage usage_;
  std::vector<BufferId> replacement_;
  std::vector<size_t> writes_so_far_;
  std::unordered_map<std::string, const GraphCall*> seen_;
};

}  // namespace

void keep_nodes(Graph& graph, const std::vector<bool>& kept) {
  size_t index = 0;
  std::vector<GraphCall> nodes;
  for (GraphCall& node : graph.nodes) {
    if (kept[index++]) {
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
}

void rename_buffers(Graph& graph) {
  std::vector<BufferId> current = each_as_itself(graph);
  std::vector<bool> is_used(graph.buffers.size(), false);
  for (GraphCall& node : graph.nodes) {
    for_each_read(node, [&](View& view) {
      is_used[view.buffer] = true;
      view.buffer = current[view.buffer];
    });
    for (View& view : node.outputs) {
      const BufferId first = view.buffer;
      if (is_used[first] && node.op != nullptr &&
          graph.buffers[first].role == Buffer::Role::temporary && covers_buffer(graph, view)) {
        current[first] = static_cast<BufferId>(graph.buffers.size());
        graph.buffers.push_back(Buffer(graph.buffers[first]));
      }
      is_used[first] = true;
      view.buffer = current[first];
    }
  }
  for (View& view : graph.outputs) {
    view.buffer = current[view.buffer];
  }
}

std::vector<bool> needed_nodes(const Graph& graph) {
  std::vector<bool> is_live(graph.buffers.size(), false);
  for (const auto* views : {&graph.inputs, &graph.outputs}) {
    for (const View& view : *views) {
      is_live[view.buffer] = true;
    }
  }
  std::vector<bool> needed(graph.nodes.size(), false);
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const GraphCall& node = graph.nodes[i];
    needed[i] = can_fail(node) || std::ranges::any_of(node.outputs, [&](const View& view) {
                  return static_cast<bool>(is_live[view.buffer]);
                });
    if (needed[i]) {
      const auto mark = [&](const View& view) { is_live[view.buffer] = true; };
      node.op != nullptr ? for_each_read(node, mark) : for_each_view(node, mark);
    }
  }
  return needed;
}

void drop_unused(Graph& graph) {
  keep_nodes(graph, needed_nodes(graph));
  std::vector<std::optional<BufferId>> moved_to(graph.buffers.size());
  std::vector<Buffer> buffers;
  const auto keep = [&](View& view) {
    if (!moved_to[view.buffer]) {
      moved_to[view.buffer] = static_cast<BufferId>(buffers.size());
      buffers.push_back(std::move(graph.buffers[view.buffer]));
    }
    view.buffer = *moved_to[view.buffer];
  };
  std::ranges::for_each(graph.inputs, keep);
  for (GraphCall& node : graph.nodes) {
    for_each_view(node, keep);
  }
  std::ranges::for_each(graph.outputs, keep);
  graph.buffers = std::move(buffers);
}

void clean_up(Graph& graph) {
  rename_buffers(graph);
  drop_unused(graph);
  Repeats(graph).drop();
  drop_unused(graph);
}

std::vector<GraphCall> decomposition(Graph& graph, const GraphCall& node) {
  if (node.op == nullptr || node.op->kind != OpKind::fused) {
    return {};
  }
  const ScopedValue plain(thread_state, {.layers = 0, .blamed = node.blamed});
  const ScopedValue unseen(is_unobserved, true);
  Recording recording(graph);
  recording.run_dry();
  try {
    std::vector<Tensor> inputs;
    for (const Argument& input : node.inputs) {
      const auto* number = std::get_if<Scalar>(&input);
      inputs.push_back(number != nullptr    ? make_number(*number)
                       : input.index() == 0 ? Tensor()
                                            : recording.stand_in(std::get<View>(input)));
    }
    std::vector<Tensor> outputs;
    std::vector<Tensor*> places;
    outputs.reserve(node.outputs.size());
    for (const View& view : node.outputs) {
      places.push_back(&outputs.emplace_back(recording.stand_in(view)));
    }
    const std::vector<TensorRef> operands(inputs.begin(), inputs.end());
    const std::vector<Attr> attrs = borrowed(node.attrs);
    run_decomposed({{*node.op, operands, attrs, places},
                    graph.device_of(node),
                    node.dtype,
                    works_in_place(node)});
  } catch (const Error& error) {
    if (is_device_failure(error)) {
      throw;
    }
    // The op's own route will run it, or say why it cannot.
    return {};
  }
  return recording.reached.empty() ? std::move(recording.nodes) : std::vector<GraphCall>();
}

}  // namespace tenon::detail
