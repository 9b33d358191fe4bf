#include "compile/guards.hpp"

#include <set>

#include "autograd/history.hpp"
#include "graph/usage.hpp"
#include "runtime/current.hpp"

namespace tenon::detail {
namespace {

template <class... Args>
void explain(std::string* text, fmt::format_string<const Args&...> format, const Args&... args) {
  if (text != nullptr) {
    *text = fmt::format(format, args...);
  }
}

bool agrees(const Tensor& tensor, const TensorFacts& facts, std::string* text) {
  if (!tensor.defined() || facts.device == nullptr) {
    const bool same = !tensor.defined() && facts.device == nullptr;
    explain(same ? nullptr : text, "is {}", tensor.defined() ? "a tensor, not None" : "None");
    return same;
  }
  const TensorImpl& found = impl(tensor);
  if (found.sparse || found.batch) {
    explain(text, "is sparse or batched");
  } else if (found.dtype != facts.dtype) {
    explain(text, "is {}, not {}", found.dtype, facts.dtype);
  } else if (found.device != facts.device) {
    explain(text, "is on {}, not {}", found.device->label, facts.device->label);
  } else if (found.shape() != IntArrayRef(facts.sizes)) {
    explain(text, "has the shape {}, not {}", found.shape(), IntArrayRef(facts.sizes));
  } else if (!same_strides(found.shape(), found.steps(), facts.strides)) {
    explain(text, "has the strides {}, not {}", found.steps(), IntArrayRef(facts.strides));
  } else if (requires_grad(found) != facts.requires_grad) {
    explain(text, "{}", facts.requires_grad ? "does not require grad" : "requires grad");
  } else if (found.inference != facts.inference) {
    explain(text, "is {} inference tensor", found.inference ? "an" : "no");
  } else if (facts.offset && found.offset != *facts.offset) {
    explain(text, "has the storage offset {}, not {}", found.offset, *facts.offset);
  } else {
    return true;
  }
  return false;
}

int64_t byte_offset(const Tensor& tensor) { return impl(tensor).offset * tensor.element_size(); }

bool same_history(const Tensor& a, const Tensor& b) {
  const Edge first = gradient_edge(a);
  const Edge second = gradient_edge(b);
  return first.node.get() == second.node.get() && first.output == second.output;
}

}  // namespace

Guards::Guards(std::vector<Source> sources, const Graph& graph) : sources_(std::move(sources)) {
  for (const Buffer& buffer : graph.buffers) {
    if (const Plugin& plugin = buffer.device->source; &plugin != &modes_.device->source) {
      chosen_devices_.emplace(&plugin, chosen_device(plugin));
    }
  }
  const Usage usage(graph);
  std::map<BufferId, int32_t> first_in;
  for (const Source& source : sources_) {
    input_count_ += !source.held && source.grad_of < 0 ? 1 : 0;
    has_targets_ = has_targets_ || source.is_target;
    Seat& seat = seats_.emplace_back();
    if (source.input >= 0 && product(source.facts.sizes) != 0) {
      const View& view = graph.inputs[source.input];
      seat = {first_in.emplace(view.buffer, seats_.size() - 1).first->second,
              view.offset * element_size(view.dtype), graph.buffers[view.buffer].bytes(),
              !usage.writers[view.buffer].empty()};
      writes_ = writes_ || seat.is_written;
    }
  }
}

int32_t Guards::check_tensors(TensorList inputs, std::vector<Tensor>& tensors,
                              std::string* text) const {
  for (int32_t i = 0; i < std::ssize(sources_); ++i) {
    const Source& source = sources_[i];
    if (source.held && impl(*source.held).references.load(std::memory_order_relaxed) == 1) {
      explain(text, "has been dropped");
      return i;
    }
    const Tensor& tensor =
        tensors.emplace_back(source.held           ? *source.held
                             : source.grad_of >= 0 ? tensors[source.grad_of].grad()
                                                   : inputs[i]);
    if (!agrees(tensor, source.facts, text)) {
      return i;
    }
    if (source.shares_history_with >= 0 &&
        !same_history(tensor, tensors[source.shares_history_with])) {
      explain(text, "no longer shares its gradient with another");
      return i;
    }
  }
  return -1;
}

int32_t Guards::check_identities(TensorList inputs, std::string* text) const {
  // The handles that were distinct, by open addressing.
  std::array<const TensorImpl*, 32> few{};
  std::vector<const TensorImpl*> many(
      2 * inputs.size() > few.size() ? std::bit_ceil(2 * inputs.size()) : 0);
  const std::span<const TensorImpl*> table =
      many.empty() ? std::span<const TensorImpl*>(few) : many;
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    if (sources_[i].same_as >= 0) {
      if (!inputs[i].is_same(inputs[sources_[i].same_as])) {
        explain(text, "is no longer the same tensor as another input");
        return i;
      }
    } else if (inputs[i].defined()) {
      const TensorImpl* const handle = &impl(inputs[i]);
      size_t slot = reinterpret_cast<uintptr_t>(handle) * 0x9e3779b97f4a7c15 >> 40;
      for (; table[slot &= table.size() - 1] != nullptr; ++slot) {
        if (table[slot] == handle) {
          explain(text, "is the same tensor as another input");
          return i;
        }
      }
      table[slot] = handle;
    }
  }
  return -1;
}

int32_t Guards::check_targets(TensorList tensors, std::string* text) const {
  std::set<const Node*> seen;
  for (int32_t i = 0; i < std::ssize(sources_); ++i) {
    const Source& source = sources_[i];
    if (!source.is_target && !source.must_be_leaf) {
      continue;
    }
    const Edge edge = gradient_edge(tensors[i]);
    if (source.must_be_leaf && !edge.node->is_accumulator) {
      explain(text, "is no leaf, and the function takes a gradient");
    } else if (!seen.insert(edge.node.get()).second) {
      explain(text, "shares its gradient with another, and the function takes a gradient");
    } else if (source.is_target && edge.node->outputs[edge.output].hooks) {
      explain(text, "has a hook, and the function takes its gradient");
    } else {
      continue;
    }
    return i;
  }
  return -1;
}

int32_t Guards::check_memory(TensorList tensors, std::string* text) const {
  for (int32_t i = 0; i < std::ssize(seats_); ++i) {
    const Seat& seat = seats_[i];
    if (seat.first < 0) {
      continue;
    }
    const Storage& storage = *impl(tensors[i]).storage;
    const int64_t start = byte_offset(tensors[i]) - seat.offset_bytes;
    const Tensor& first = tensors[seat.first];
    if (&storage != impl(first).storage.get() ||
        start != byte_offset(first) - seats_[seat.first].offset_bytes) {
      explain(text, "no longer overlaps another input as it did");
      return i;
    }
    if (start < 0 || std::cmp_greater(start + seat.buffer_bytes, storage.bytes)) {
      explain(text, "lies in a smaller storage");
      return i;
    }
    if (seat.is_written && storage.read_only) {
      explain(text, "is read-only");
      return i;
    }
  }
  return -1;
}

int32_t Guards::check_writes(TensorList tensors, std::string* text) const {
  struct Extent {
    /// Borrowed memory may be anyone's, so all that the host can address is one space.
    const Storage* space;
    uint64_t start;
    int32_t source;
  };
  std::vector<Extent> extents;
  extents.reserve(seats_.size());
  for (int32_t i = 0; i < std::ssize(seats_); ++i) {
    if (seats_[i].first == i) {
      const TensorImpl& tensor = impl(tensors[i]);
      const bool on_host = tensor.device->is_host_addressable();
      const uint64_t origin = on_host ? reinterpret_cast<uintptr_t>(tensor.descriptor.dl.data) : 0;
      extents.push_back({on_host ? nullptr : tensor.storage.get(),
                         origin + tensor.descriptor.dl.byte_offset - seats_[i].offset_bytes, i});
    }
  }
  std::ranges::sort(extents, {}, [](const Extent& it) { return std::pair(it.space, it.start); });
  for (auto low = extents.begin(); low != extents.end(); ++low) {
    const uint64_t end = low->start + seats_[low->source].buffer_bytes;
    for (auto high = low + 1;
         high != extents.end() && high->space == low->space && high->start < end; ++high) {
      if (seats_[low->source].is_written || seats_[high->source].is_written) {
        explain(text, "overlaps another input, and the function changes one of the two");
        return std::max(low->source, high->source);
      }
    }
  }
  return -1;
}

bool Guards::hold(TensorList inputs, std::vector<Tensor>& tensors, Mismatch* why) const {
  std::string* const text = why != nullptr ? &why->text : nullptr;
  if (why != nullptr) {
    *why = {};
  }
  if (const Modes now; now != modes_) {
    explain(text, "{}", text != nullptr ? now.difference_from(modes_) : "");
    return false;
  }
  for (const auto& [plugin, chosen] : chosen_devices_) {
    if (chosen_device(*plugin) != chosen) {
      explain(text, "the current device is {}", current_device(*plugin).label);
      return false;
    }
  }
  if (inputs.size() != input_count_) {
    explain(text, "there are {} tensors, not {}", inputs.size(), input_count_);
    return false;
  }
  tensors.reserve(sources_.size());
  int32_t wrong = check_tensors(inputs, tensors, text);
  wrong = wrong < 0 && inputs.size() > 1 ? check_identities(inputs, text) : wrong;
  wrong = wrong < 0 && has_targets_ ? check_targets(tensors, text) : wrong;
  wrong = wrong < 0 ? check_memory(tensors, text) : wrong;
  wrong = wrong < 0 && writes_ ? check_writes(tensors, text) : wrong;
  if (wrong < 0 || why == nullptr) {
    return wrong < 0;
  }
  if (const int32_t owner = sources_[wrong].grad_of; owner >= 0) {
    why->text = "has a grad that " + why->text;
    wrong = owner;
  }
  if (std::cmp_less(wrong, input_count_)) {
    why->input = wrong;
  } else {
    const TensorFacts& facts = sources_[wrong].facts;
    why->text = fmt::format("a tensor that it uses ({} {}) {}", facts.dtype,
                            IntArrayRef(facts.sizes), why->text);
  }
  return false;
}

}  // namespace tenon::detail
