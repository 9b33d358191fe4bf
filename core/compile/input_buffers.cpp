#include "compile/input_buffers.hpp"

#include <map>

namespace tenon::detail {
namespace {

/// In bytes.
struct Stretch {
  int64_t first = 0;
  int64_t end = 0;
  std::vector<View*> views;
};

Stretch stretch_of(View& view) {
  const Reach span = reach(view.sizes, view.strides);
  const int64_t width = element_size(view.dtype);
  return {(view.offset + span.low) * width, (view.offset + span.high + 1) * width, {&view}};
}

std::vector<Stretch> merged_stretches(const std::vector<View*>& inputs) {
  std::vector<Stretch> all;
  for (View* input : inputs) {
    all.push_back(stretch_of(*input));
  }
  std::ranges::stable_sort(all, {}, &Stretch::first);
  std::vector<Stretch> merged;
  for (Stretch& stretch : all) {
    if (merged.empty() || stretch.first >= merged.back().end) {
      merged.push_back(std::move(stretch));
    } else {
      merged.back().end = std::max(merged.back().end, stretch.end);
      merged.back().views.push_back(stretch.views[0]);
    }
  }
  return merged;
}

/// Gives each view to the stretch that holds it. False if none does, or if moving the stretch could
/// leave a view between two of its own elements.
bool share_out(const std::vector<View*>& views, std::vector<Stretch>& stretches) {
  for (View* view : views) {
    const Stretch own = stretch_of(*view);
    const auto holder = std::ranges::upper_bound(stretches, own.first, {}, &Stretch::end);
    if (holder == stretches.end() || own.first < holder->first || own.end > holder->end) {
      return false;
    }
    holder->views.push_back(view);
  }
  return std::ranges::all_of(stretches, [](const Stretch& stretch) {
    return std::ranges::all_of(stretch.views, [&](const View* view) {
      return element_size(view->dtype) <= element_size(stretch.views[0]->dtype);
    });
  });
}

void move_into(Graph& graph, BufferId id, const Stretch& stretch) {
  for (View* view : stretch.views) {
    view->buffer = id;
    view->offset -= stretch.first / element_size(view->dtype);
  }
  const View& first = *stretch.views[0];
  Buffer& buffer = graph.buffers[id];
  buffer.dtype = carrier_of(first.dtype);
  const int64_t width = element_size(buffer.dtype);
  buffer.shape = Dims{(stretch.end - stretch.first + width - 1) / width};
  if (!is_complex(first.dtype) && covers_buffer(graph, first)) {
    buffer.shape = shape_in_memory_order(first.sizes, first.strides);
  }
}

}  // namespace

void narrow_input_buffers(Graph& graph, std::set<BufferId>& pinned) {
  std::map<BufferId, std::vector<View*>> inputs;
  std::map<BufferId, std::vector<View*>> uses;
  const auto give_own_buffer = [&](View& empty, Buffer::Role role) {
    DeviceState* const device = graph.buffers[empty.buffer].device;
    empty.buffer = static_cast<BufferId>(graph.buffers.size());
    empty.offset = 0;
    graph.buffers.push_back({role, device, carrier_of(empty.dtype), {0}});
  };
  for (View& input : graph.inputs) {
    if (product(input.sizes) == 0) {
      give_own_buffer(input, Buffer::Role::input);
    } else {
      inputs[input.buffer].push_back(&input);
    }
  }
  const auto note_use = [&](View& view) {
    if (product(view.sizes) == 0) {
      give_own_buffer(view, Buffer::Role::temporary);
    } else if (graph.buffers[view.buffer].role == Buffer::Role::input) {
      uses[view.buffer].push_back(&view);
    }
  };
  for (GraphCall& node : graph.nodes) {
    for_each_view(node, note_use);
  }
  std::ranges::for_each(graph.outputs, note_use);
  if (std::ranges::any_of(uses, [&](const auto& used) { return !inputs.contains(used.first); })) {
    fail("it reaches memory through a tensor that has no elements");
  }

  for (auto& [id, views] : inputs) {
    std::vector<Stretch> stretches = merged_stretches(views);
    if (pinned.contains(id) || !share_out(uses[id], stretches)) {
      pinned.insert(id);
      views.insert(views.end(), uses[id].begin(), uses[id].end());
      stretches = {{0, merged_stretches(views).back().end, views}};
    }
    move_into(graph, id, stretches[0]);
    for (size_t i = 1; i < stretches.size(); ++i) {
      graph.buffers.push_back(Buffer(graph.buffers[id]));
      move_into(graph, static_cast<BufferId>(graph.buffers.size() - 1), stretches[i]);
    }
  }
}

}  // namespace tenon::detail
