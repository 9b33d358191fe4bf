#include "fusion/patchworks.hpp"

#include <map>

#include "graph/passes.hpp"
#include "graph/usage.hpp"

namespace tenon::detail {
namespace {

/// Past this, comparing each part with each takes too long.
constexpr size_t kMostPatches = 256;

/// The nodes that write a temporary before anything reads it: a fill with +0, and then copies into
/// parts that do not overlap.
struct Patchwork {
  uint32_t fill = 0;
  std::vector<uint32_t> patches;
};

class PatchworkJoiner {
 public:
  explicit PatchworkJoiner(Graph& graph)
      : graph_(graph), usage_(graph), dropped_(graph.nodes.size(), false) {
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
      recognise(id);
    }
  }

  void run() {
    for (uint32_t i = 0; i < graph_.nodes.size(); ++i) {
      try_joining(i);
    }
    for (const auto& [id, patchwork] : patchworks_) {
      int64_t elements = 0;
      for (const uint32_t patch : patchwork.patches) {
        elements += product(part_of(patch).sizes);
      }
      dropped_[patchwork.fill] = elements == product(graph_.buffers[id].shape);
    }
    dropped_.flip();
    keep_nodes(graph_, dropped_);
  }

 private:
  View& part_of(uint32_t node) const { return graph_.nodes[node].outputs[0]; }

  bool fits_beside(uint32_t patch, std::span<const uint32_t> others) const {
    return std::ranges::none_of(others, [&](uint32_t other) {
      View part = part_of(patch);
      part.buffer = part_of(other).buffer;
      return may_overlap(part, part_of(other));
    });
  }

  void recognise(BufferId id) {
    const std::vector<uint32_t>& writers = usage_.writers[id];
    if (!usage_.is_temporary[id] || writers.size() < 2 || writers.size() > kMostPatches ||
        (!usage_.readers[id].empty() && usage_.readers[id][0] <= writers.back())) {
      return;
    }
    const DType dtype = graph_.buffers[id].dtype;
    const auto calls = [&](uint32_t index, uint32_t op) {
      const GraphCall& node = graph_.nodes[index];
      return node.op != nullptr && node.op->id == op && node.dtype == dtype;
    };
    const auto* value = calls(writers[0], TENON_OP_FILL)
                            ? std::get_if<double>(graph_.nodes[writers[0]].attrs.data())
                            : nullptr;
    if (value == nullptr || std::bit_cast<uint64_t>(*value) != 0 ||
        !covers_buffer(graph_, part_of(writers[0]))) {
      return;
    }
    Patchwork found{writers[0]};
    for (const uint32_t patch : std::span(writers).subspan(1)) {
      const View* source = calls(patch, TENON_OP_COPY)
                               ? std::get_if<View>(graph_.nodes[patch].inputs.data())
                               : nullptr;
      if (source == nullptr || source->dtype != dtype || !fits_beside(patch, found.patches)) {
        return;
      }
      found.patches.push_back(patch);
    }
    patchworks_.emplace(id, std::move(found));
  }

  /// The patchwork that the node alone reads, laid out as its own result.
  Patchwork* read_by(const GraphCall& node, size_t slot) {
    const auto* view = std::get_if<View>(&node.inputs[slot]);
    if (view == nullptr) {
      return nullptr;
    }
    const auto found = patchworks_.find(view->buffer);
    if (found == patchworks_.end() || usage_.readers[view->buffer].size() != 1 ||
        usage_.is_output[view->buffer]) {
      return nullptr;
    }
    View result = node.outputs[0];
    result.buffer = view->buffer;
    return result == *view && covers_buffer(graph_, result) ? &found->second : nullptr;
  }

  void try_joining(uint32_t index) {
    const GraphCall& node = graph_.nodes[index];
    if (node.op == nullptr || node.op->id != TENON_OP_ADD ||
        !usage_.is_value(node.outputs[0].buffer) || !covers_buffer(graph_, node.outputs[0])) {
      return;
    }
    const Patchwork* a = read_by(node, 0);
    const Patchwork* b = read_by(node, 1);
    const auto fits = [&](uint32_t patch) { return fits_beside(patch, a->patches); };
    if (a == nullptr || b == nullptr || a->patches.size() + b->patches.size() > kMostPatches ||
        !std::ranges::all_of(b->patches, fits)) {
      return;
    }
    const BufferId sum = node.outputs[0].buffer;
    Patchwork both{std::min(a->fill, b->fill), a->patches};
    both.patches.insert(both.patches.end(), b->patches.begin(), b->patches.end());
    dropped_[index] = dropped_[std::max(a->fill, b->fill)] = true;
    part_of(both.fill).buffer = sum;
    for (const uint32_t patch : both.patches) {
      GraphCall& writer = graph_.nodes[patch];
      writer.outputs[0].buffer = sum;
      // Adding the zero keeps the sum's sign for a -0.
      writer.op = node.op;
      writer.inputs = {writer.inputs[0], Scalar(0.0)};
    }
    for_each_read(node, [&](const View& view) { patchworks_.erase(view.buffer); });
    patchworks_.emplace(sum, std::move(both));
  }

  Graph& graph_;
  const Usage usage_;
  std::vector<bool> dropped_;
  std::map<BufferId, Patchwork> patchworks_;
};

}  // namespace

void join_patchworks(Graph& graph) { PatchworkJoiner(graph).run(); }

}  // namespace tenon::detail
