#include "fusion/sink_views.hpp"

#include <numeric>

#include "fusion/fusible.hpp"
#include "fusion/group.hpp"
#include "graph/passes.hpp"
#include "graph/usage.hpp"

namespace tenon::detail {
namespace {

/// `part` without the dimensions in which it repeats.
View distinct_part(View part) {
  for (size_t d = 0; d < part.sizes.size(); ++d) {
    part.sizes[d] = part.strides[d] == 0 ? 1 : part.sizes[d];
  }
  return part;
}

/// The node that makes just `part` of this one's result, which covers its buffer, with that part
/// still as its output. None if a step in the part is no fixed step in the inputs.
std::optional<GraphCall> restricted(const GraphCall& node, const View& part) {
  const FusedGroup whole = FusedGroup::of(node, 0);
  const Dims& dense = whole.accesses.back().strides;
  const auto index_of = [&](int64_t position) {
    Dims index = dense;
    for (size_t d = 0; d < dense.size(); ++d) {
      index[d] = position / dense[d] % whole.sizes[d];
    }
    return index;
  };
  const Dims first = index_of(part.offset);
  std::vector<Dims> steps;
  for (size_t d = 0; d < part.sizes.size(); ++d) {
    steps.push_back(index_of(part.sizes[d] == 1 ? 0 : part.strides[d]));
  }
  for (size_t own = 0; own < dense.size(); ++own) {
    Dims along;
    for (const Dims& step : steps) {
      along.push_back(step[own]);
    }
    const Reach span = reach(part.sizes, along);
    if (first[own] + span.low < 0 || first[own] + span.high >= whole.sizes[own]) {
      return std::nullopt;
    }
  }

  GraphCall made = node;
  const FusedGroup::Access* access = whole.accesses.data();
  for_each_read(made, [&](View& view) {
    const auto distance = [&](const Dims& index) {
      return std::inner_product(index.begin(), index.end(), access->strides.begin(), int64_t{0});
    };
    view.sizes = part.sizes;
    view.strides = Dims();
    view.offset += distance(first);
    for (const Dims& step : steps) {
      view.strides.push_back(distance(step));
    }
    ++access;
  });
  made.outputs[0] = part;
  return made;
}

class ViewSinker {
 public:
  explicit ViewSinker(Graph& graph) : graph_(graph), usage_(graph), made_(graph.nodes.size()) {}

  void run() {
    // From the end, so that the parts of one node become those of the nodes before it.
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      if (can_be_split(i)) {
        split(i);
      }
      if (made_[i].empty()) {
        made_[i] = {graph_.nodes[i]};
      }
    }
    graph_.nodes.clear();
    for (std::vector<GraphCall>& nodes : made_) {
      std::ranges::move(nodes, std::back_inserter(graph_.nodes));
    }
    drop_unused(graph_);
  }

 private:
  bool can_be_split(size_t index) const {
    const GraphCall& node = graph_.nodes[index];
    return is_fusible(graph_, node) && node.op->family == Family::elementwise &&
           usage_.is_value(node.outputs[0].buffer) && covers_buffer(graph_, node.outputs[0]);
  }

  /// The operands through which fusible nodes read the buffer. Sets `all` if no other does.
  std::vector<View*> fusible_reads(BufferId buffer, bool& all) {
    std::vector<uint32_t> readers = usage_.readers[buffer];
    readers.erase(std::ranges::unique(readers).begin(), readers.end());
    std::vector<View*> reads;
    all = !usage_.is_output[buffer];
    for (const uint32_t index : readers) {
      for (GraphCall& reader : made_[index]) {
        if (!is_fusible(graph_, reader)) {
          all = false;
          continue;
        }
        for_each_read(reader, [&](View& view) {
          if (view.buffer == buffer) {
            reads.push_back(&view);
          }
        });
      }
    }
    return reads;
  }

  /// Gives the node a buffer of its own, and returns the view of that which stands for `read`.
  View redirect(GraphCall& node, const View& read) {
    const View part = node.outputs[0];
    Dims magnitudes = part.strides;
    for (int64_t& stride : magnitudes) {
      stride = std::abs(stride);
    }
    node.outputs[0] =
        graph_.add_temporary(graph_.device_of(node), part.dtype, part.sizes,
                             dense_strides(part.sizes, memory_order(part.sizes, magnitudes)));
    return stretched(node.outputs[0], read);
  }

  static View stretched(View own, const View& read) {
    own.strides = expanded_strides(own.sizes, own.strides, read.sizes);
    own.sizes = read.sizes;
    return own;
  }

  void split(size_t index) {
    const GraphCall& node = graph_.nodes[index];
    const View& whole = node.outputs[0];
    bool all = false;
    const std::vector<View*> reads = fusible_reads(whole.buffer, all);
    if (node.inputs.empty()) {
      copy_fill(index, reads);
      return;
    }
    std::vector<GraphCall> parts;
    std::vector<size_t> part_of;
    int64_t elements = 0;
    for (const View* read : reads) {
      const View part = distinct_part(*read);
      const auto makes_it = [&](const GraphCall& known) { return known.outputs[0] == part; };
      part_of.push_back(std::ranges::find_if(parts, makes_it) - parts.begin());
      if (part_of.back() < parts.size()) {
        continue;
      }
      elements += product(part.sizes);
      const bool saves_work =
          all && product(part.sizes) < product(whole.sizes) && elements <= product(whole.sizes);
      std::optional<GraphCall> made = saves_work ? restricted(node, part) : std::nullopt;
      if (!made) {
        return;
      }
      parts.push_back(std::move(*made));
    }
    for (size_t i = 0; i < reads.size(); ++i) {
      GraphCall& part = parts[part_of[i]];
      *reads[i] = part.outputs[0].buffer == whole.buffer ? redirect(part, *reads[i])
                                                         : stretched(part.outputs[0], *reads[i]);
    }
    made_[index] = std::move(parts);
  }

  /// Each has its reader's whole shape, so that the two are sure to fuse.
  void copy_fill(size_t index, const std::vector<View*>& reads) {
    made_[index] = {graph_.nodes[index]};
    for (View* read : reads) {
      GraphCall& own = made_[index].emplace_back(graph_.nodes[index]);
      own.outputs[0] = *read;
      *read = redirect(own, *read);
    }
  }

  Graph& graph_;
  const Usage usage_;
  /// What each node becomes.
  std::vector<std::vector<GraphCall>> made_;
};

}  // namespace

void sink_views(Graph& graph) { ViewSinker(graph).run(); }

}  // namespace tenon::detail
