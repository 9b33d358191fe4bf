#include "graph/graph.hpp"

#include <algorithm>

#include "tensor/layout_overlap.hpp"

namespace tenon::detail {

bool operator==(const View& a, const View& b) {
  return a.buffer == b.buffer && a.dtype == b.dtype && a.offset == b.offset &&
         IntArrayRef(a.sizes) == IntArrayRef(b.sizes) &&
         same_strides(a.sizes, a.strides, b.strides);
}

Dims shape_in_memory_order(IntArrayRef sizes, IntArrayRef strides) {
  if (same_strides(sizes, strides, contiguous_strides(sizes))) {
    return sizes;
  }
  Dims shape = memory_order(sizes, strides);
  for (int64_t& dim : shape) {
    dim = sizes[dim];
  }
  return shape;
}

View Graph::add_temporary(DeviceState& device, DType dtype, IntArrayRef sizes,
                          IntArrayRef strides) {
  buffers.push_back(
      {.device = &device, .dtype = dtype, .shape = shape_in_memory_order(sizes, strides)});
  return {static_cast<BufferId>(buffers.size() - 1), dtype, sizes, strides, 0};
}

DeviceState& Graph::device_of(const GraphCall& node) const {
  const View& view = node.outputs.empty() ? std::get<View>(node.inputs.at(0)) : node.outputs[0];
  return *buffers[view.buffer].device;
}

bool covers_buffer(const Graph& graph, const View& view) {
  return view.offset == 0 &&
         product(view.sizes) * element_size(view.dtype) == graph.buffers[view.buffer].bytes() &&
         is_dense(view.sizes, view.strides);
}

bool may_overlap(const View& a, const View& b) {
  if (a.buffer != b.buffer || product(a.sizes) == 0 || product(b.sizes) == 0) {
    return false;
  }
  const int64_t width_a = element_size(a.dtype);
  const int64_t width_b = element_size(b.dtype);
  return may_share_a_byte({a.sizes, a.strides, width_a}, {b.sizes, b.strides, width_b},
                          b.offset * width_b - a.offset * width_a);
}

bool works_in_place(const GraphCall& node) {
  bool found = false;
  for_each_read(node, [&](const View& view) {
    found = found || std::ranges::count(node.outputs, view) != 0;
  });
  return found;
}

bool can_fail(const GraphCall& node) {
  if (node.op == nullptr) {
    return node.outputs.empty();
  }
  if (node.op->id == TENON_OP_DIV || node.op->id == TENON_OP_FMOD) {
    return !is_floating_point(node.dtype);
  }
  const auto is_index = [](const TensorParameter& input) { return input.dtype == kInt64; };
  return node.op->kind == OpKind::vendor || std::ranges::any_of(node.op->inputs, is_index);
}

std::vector<std::vector<uint32_t>> dependences(const Graph& graph) {
  struct Access {
    uint32_t node;
    const View* view;  ///< null: all of the buffer
  };
  // A buffer that is written in more parts than this has its writers run in order.
  constexpr size_t kMostOpenWrites = 64;
  std::vector<std::vector<Access>> reads(graph.buffers.size());
  std::vector<std::vector<Access>> writes(graph.buffers.size());
  std::vector<std::vector<uint32_t>> before(graph.nodes.size());
  std::optional<uint32_t> last_check;
  for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
    const GraphCall& node = graph.nodes[i];
    std::vector<uint32_t>& found = before[i];
    const auto follow = [&](const std::vector<Access>& earlier, const View& view, bool all) {
      for (const Access& access : earlier) {
        if (access.node != i &&
            (all || access.view == nullptr || may_overlap(*access.view, view))) {
          found.push_back(access.node);
        }
      }
    };
    for_each_read(node, [&](const View& view) {
      follow(writes[view.buffer], view, false);
      reads[view.buffer].push_back({i, &view});
    });
    for (const View& view : node.outputs) {
      const bool closes =
          covers_buffer(graph, view) || writes[view.buffer].size() >= kMostOpenWrites;
      follow(writes[view.buffer], view, closes);
      follow(reads[view.buffer], view, closes);
      if (closes) {
        writes[view.buffer].clear();
        reads[view.buffer].clear();
      }
      writes[view.buffer].push_back({i, closes ? nullptr : &view});
    }
    // What comes after a check of a value may make sense only if that holds.
    if (last_check) {
      found.push_back(*last_check);
    }
    last_check = node.outputs.empty() ? i : last_check;
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
  }
  return before;
}

std::vector<Attr> borrowed(const std::vector<Attribute>& attrs) {
  std::vector<Attr> all;
  for (const Attribute& attr : attrs) {
    if (const auto* list = std::get_if<std::vector<int64_t>>(&attr)) {
      all.emplace_back(IntArrayRef(*list));
    } else if (const auto* whole = std::get_if<int64_t>(&attr)) {
      all.emplace_back(*whole);
    } else if (const auto* real = std::get_if<double>(&attr)) {
      all.emplace_back(*real);
    } else {
      all.emplace_back();
    }
  }
  return all;
}

}  // namespace tenon::detail
