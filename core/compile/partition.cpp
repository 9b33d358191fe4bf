#include "compile/partition.hpp"

#include <ranges>

#include "compile/min_cut.hpp"
#include "fusion/fusible.hpp"
#include "graph/passes.hpp"
#include "graph/usage.hpp"

namespace tenon::detail {
namespace {

/// A longer chain, as through the steps of a recurrent network, would not fit one kernel with its
/// derivatives, so its values would be stored after all.
constexpr int32_t kLongestRepeatedChain = 24;

class Partition {
 public:
  explicit Partition(const Captured& captured) : captured_(captured), joint_(captured.graph) {
    rename_buffers(joint_);
    const auto middle = joint_.nodes.begin() + static_cast<ptrdiff_t>(captured.forward_nodes);
    const auto gradients =
        joint_.outputs.begin() + static_cast<ptrdiff_t>(captured.forward_outputs);
    const auto cotangents = joint_.inputs.begin() + static_cast<ptrdiff_t>(captured.forward_inputs);
    passes_.forward = {joint_.buffers,
                       {joint_.inputs.begin(), cotangents},
                       {joint_.nodes.begin(), middle},
                       {joint_.outputs.begin(), gradients},
                       joint_.draws,
                       joint_.complex_op};
    passes_.backward = {joint_.buffers,
                        {cotangents, joint_.inputs.end()},
                        {middle, joint_.nodes.end()},
                        {gradients, joint_.outputs.end()}};
  }

  Passes finish() && {
    const Usage forward(passes_.forward);
    find_needs(forward);
    const std::vector<bool> in_backward = cut(forward);
    repeat_in_backward(in_backward);
    Graph& backward = passes_.backward;

    std::vector<View> temporaries;
    std::vector<View> inputs;
    for (BufferId id = 0; id < joint_.buffers.size(); ++id) {
      const Buffer& buffer = joint_.buffers[id];
      if (in_backward[start_of(id)] || !in_backward[end_of(id)] ||
          !comes_from_forward(forward, id)) {
        continue;
      }
      if (buffer.role == Buffer::Role::temporary) {
        temporaries.push_back({id, buffer.dtype, buffer.shape, contiguous_strides(buffer.shape)});
        backward.buffers[id].role = Buffer::Role::input;
      } else {
        const auto first = std::ranges::find(joint_.inputs, id, &View::buffer);
        passes_.saved_inputs.push_back(first - joint_.inputs.begin());
        inputs.push_back(*first);
      }
    }
    std::ranges::copy(temporaries, std::back_inserter(passes_.forward.outputs));
    backward.inputs.insert(backward.inputs.begin(), inputs.begin(), inputs.end());
    backward.inputs.insert(backward.inputs.begin(), temporaries.begin(), temporaries.end());
    return std::move(passes_);
  }

 private:
  // A buffer is an arc of the network. To cut it is to save the buffer.
  static int32_t start_of(BufferId id) { return static_cast<int32_t>(2 * id + 2); }
  static int32_t end_of(BufferId id) { return start_of(id) + 1; }

  bool comes_from_forward(const Usage& forward, BufferId id) const {
    return is_forward_input_[id] || !forward.writers[id].empty();
  }

  void find_needs(const Usage& forward) {
    const size_t count = joint_.buffers.size();
    is_forward_input_.assign(count, false);
    is_needed_.assign(count, false);
    is_stored_anyway_ = forward.is_output;
    for (const View& input : passes_.forward.inputs) {
      is_forward_input_[input.buffer] = true;
    }
    const Graph& backward = passes_.backward;
    const std::vector<bool> runs = needed_nodes(backward);
    for (size_t i = 0; i < joint_.nodes.size(); ++i) {
      const bool is_backward = i >= captured_.forward_nodes;
      if (is_backward && !runs[i - captured_.forward_nodes]) {
        continue;
      }
      const bool may_fuse = may_join_a_formula(joint_, joint_.nodes[i]);
      for_each_read(joint_.nodes[i], [&](const View& view) {
        is_needed_[view.buffer] = is_needed_[view.buffer] || is_backward;
        is_stored_anyway_[view.buffer] = is_stored_anyway_[view.buffer] || !may_fuse;
      });
    }
    for (const View& gradient : backward.outputs) {
      is_needed_[gradient.buffer] = is_stored_anyway_[gradient.buffer] = true;
    }
  }

  /// For each buffer, the node that makes it, if that is worth running twice.
  std::vector<const GraphCall*> cheap_makers(const Usage& forward) const {
    std::vector<const GraphCall*> makers(joint_.buffers.size(), nullptr);
    std::vector<int32_t> chain_to(joint_.buffers.size(), 0);
    for (size_t index = 0; index < captured_.forward_nodes; ++index) {
      const GraphCall& node = joint_.nodes[index];
      if (node.outputs.size() != 1) {
        continue;
      }
      const BufferId id = node.outputs[0].buffer;
      bool is_cheap = forward.is_value(id) && !is_stored_anyway_[id] &&
                      may_join_a_formula(joint_, node) && node.op->family == Family::elementwise &&
                      !is_costly(node);
      int32_t chain = 1;
      for_each_read(node, [&](const View& view) {
        is_cheap = is_cheap && forward.is_settled_before(view.buffer, index);
        chain = std::max(chain, chain_to[view.buffer] + 1);
      });
      if (is_cheap && chain <= kLongestRepeatedChain) {
        makers[id] = &node;
        chain_to[id] = chain;
      }
    }
    return makers;
  }

  /// Each comes right before its first use: there it fuses soonest, and else lives least long.
  void repeat_in_backward(const std::vector<bool>& in_backward) {
    std::vector<GraphCall>& own = passes_.backward.nodes;
    std::vector<size_t> first_use(joint_.buffers.size(), own.size());
    const auto note_reads = [&](const GraphCall& node, size_t at) {
      for_each_read(node, [&](const View& view) {
        first_use[view.buffer] = std::min(first_use[view.buffer], at);
      });
    };
    for (size_t at = 0; at < own.size(); ++at) {
      note_reads(own[at], at);
    }
    std::vector<std::vector<const GraphCall*>> repeated_before(own.size() + 1);
    for (const GraphCall& node : std::views::reverse(passes_.forward.nodes)) {
      if (!node.outputs.empty() && in_backward[start_of(node.outputs[0].buffer)]) {
        const size_t at = first_use[node.outputs[0].buffer];
        note_reads(node, at);
        repeated_before[at].push_back(&node);
      }
    }
    std::vector<GraphCall> nodes;
    for (size_t at = 0; at <= own.size(); ++at) {
      for (const GraphCall* node : std::views::reverse(repeated_before[at])) {
        nodes.push_back(*node);
      }
      if (at < own.size()) {
        nodes.push_back(std::move(own[at]));
      }
    }
    own = std::move(nodes);
  }

  /// Which vertices are on backward's side.
  std::vector<bool> cut(const Usage& forward) const {
    FlowNetwork network(start_of(static_cast<BufferId>(joint_.buffers.size())));
    const std::vector<const GraphCall*> makers = cheap_makers(forward);
    for (BufferId id = 0; id < joint_.buffers.size(); ++id) {
      if (!comes_from_forward(forward, id)) {
        continue;
      }
      const int64_t bytes = joint_.buffers[id].bytes() + 1;
      const bool is_the_programs = is_forward_input_[id] || forward.is_output[id];
      if (const GraphCall* maker = makers[id]) {
        for_each_read(*maker, [&](const View& view) {
          network.connect(end_of(view.buffer), start_of(id), FlowNetwork::kUnlimited);
        });
        // It would have to be written as well as read.
        network.connect(start_of(id), end_of(id), 2 * bytes);
      } else {
        network.connect(FlowNetwork::kSource, start_of(id), FlowNetwork::kUnlimited);
        network.connect(start_of(id), end_of(id),
                        is_the_programs && !is_needed_[id] ? FlowNetwork::kUnlimited : bytes);
      }
      if (is_needed_[id]) {
        network.connect(end_of(id), FlowNetwork::kSink, FlowNetwork::kUnlimited);
      }
    }
    return network.cut();
  }

  const Captured& captured_;
  Graph joint_;
  Passes passes_;
  std::vector<bool> is_forward_input_;
  /// Whether the backward pass as it was recorded reads it.
  std::vector<bool> is_needed_;
  std::vector<bool> is_stored_anyway_;
};

}  // namespace

Passes partition(const Captured& captured) { return Partition(captured).finish(); }

}  // namespace tenon::detail
