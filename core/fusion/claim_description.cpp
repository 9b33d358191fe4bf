#include "fusion/claim_description.hpp"

#include <algorithm>
#include <map>

#include "dispatch/transfer.hpp"
#include "fusion/claim_executable.hpp"

namespace tenon::detail::claiming {
namespace {

/// Its place among the nodes, or -1.
int32_t position_in(const Nodes& nodes, int64_t node) {
  const auto found = std::ranges::lower_bound(nodes, node);
  return found != nodes.end() && *found == node ? static_cast<int32_t>(found - nodes.begin()) : -1;
}

enum class Side : uint8_t { input, output, inside };

Side side_of(const Value& value, const Nodes& nodes) {
  const auto is_outside = [&](int64_t node) { return position_in(nodes, node) < 0; };
  if (is_outside(value.writer)) {
    return Side::input;
  }
  return value.is_kept || std::ranges::any_of(value.readers, is_outside) ? Side::output
                                                                         : Side::inside;
}

TenonTensor tensor_of(const View& view, const Buffer& buffer) {
  static constexpr int64_t kOne = 1;
  const bool is_contiguous = same_strides(view.sizes, view.strides, contiguous_strides(view.sizes));
  return {.struct_size = sizeof(TenonTensor),
          .flags = static_cast<uint16_t>(is_contiguous ? TENON_TENSOR_CONTIGUOUS : 0),
          .dtype = static_cast<uint16_t>(view.dtype),
          .dl = {.data = nullptr,
                 .device = buffer.device->dl_device,
                 .ndim = std::max(static_cast<int32_t>(view.sizes.size()), 1),
                 .dtype = to_dlpack(view.dtype),
                 .shape = const_cast<int64_t*>(view.sizes.empty() ? &kOne : view.sizes.begin()),
                 .strides = const_cast<int64_t*>(view.sizes.empty() ? &kOne : view.strides.begin()),
                 .byte_offset = static_cast<uint64_t>(view.offset * element_size(view.dtype))},
          .buffer_bytes = static_cast<uint64_t>(buffer.bytes())};
}

}  // namespace

Description::Description(const Separated& source, const Nodes& nodes, DeviceState& device)
    : graph_(source.graph) {
  std::map<int32_t, Side> sides;
  for (const uint32_t node : nodes) {
    for (const int32_t value : source.values.of_node[node]) {
      if (value >= 0 && !sides.contains(value)) {
        sides[value] = side_of(source.values.all[value], nodes);
      }
    }
  }
  std::map<int32_t, int32_t> numbers = {{-1, -1}};
  std::array<uint32_t, 3> counts{};
  for (const Side next : {Side::input, Side::output, Side::inside}) {
    for (const auto& [value, side] : sides) {
      if (side == next) {
        ++counts[static_cast<size_t>(side)];
        numbers[value] = static_cast<int32_t>(values_.size());
        add_value(source, source.values.all[value], nodes);
      }
    }
  }
  for (const uint32_t node : nodes) {
    std::vector<int32_t> operands = source.values.of_node[node];
    for (int32_t& value : operands) {
      value = numbers[value];
    }
    add_node(graph_.nodes[node], operands, device);
  }
  abi_ = {.struct_size = sizeof(TenonGraph),
          .allowed = allowed_flags(),
          .node_count = static_cast<uint32_t>(nodes_.size()),
          .value_count = static_cast<uint32_t>(values_.size()),
          .input_count = counts[0],
          .output_count = counts[1],
          .nodes = node_pointers_.data(),
          .values = value_pointers_.data()};
}

void Description::add_value(const Separated& source, const Value& value, const Nodes& nodes) {
  const Buffer& buffer = graph_.buffers[value.buffer];
  ValueParts& parts = values_.emplace_back();
  parts.buffer = value.buffer;
  parts.shape = buffer.shape.empty() ? Dims{1} : buffer.shape;
  uint32_t flags = buffer.role == Buffer::Role::constant ? TENON_VALUE_CONSTANT : 0;
  for (const uint32_t reader : value.readers) {
    flags |= source.origins[reader] < 0 ? TENON_VALUE_COPIED : 0;
    if (const int32_t position = position_in(nodes, reader); position >= 0) {
      parts.readers.push_back(position);
    }
  }
  parts.abi = {.struct_size = sizeof(TenonValue),
               .flags = flags,
               .dtype = static_cast<uint32_t>(buffer.dtype),
               .rank = static_cast<uint32_t>(parts.shape.size()),
               .shape = parts.shape.begin(),
               .writer = position_in(nodes, value.writer),
               .reader_count = static_cast<uint32_t>(parts.readers.size()),
               .readers = parts.readers.data(),
               .elements = nullptr};
  value_pointers_.push_back(&parts.abi);
}

void Description::add_node(const GraphCall& node, std::span<const int32_t> values,
                           DeviceState& device) {
  NodeParts& parts = nodes_.emplace_back();
  std::ranges::copy(values, parts.values.begin());
  const auto describe = [&](size_t operand, const View& view) {
    parts.tensors[operand] = tensor_of(view, graph_.buffers[view.buffer]);
    parts.operands[operand] = &parts.tensors[operand];
  };
  const size_t inputs = node.inputs.size();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    describe(inputs + i, node.outputs[i]);
  }
  for (size_t i = 0; i < inputs; ++i) {
    if (const auto* view = std::get_if<View>(&node.inputs[i])) {
      describe(i, *view);
    } else if (const auto* number = std::get_if<Scalar>(&node.inputs[i])) {
      parts.operands[i] = parts.numbers[i].describe(
          *number, node.op->inputs[i].dtype.value_or(node.dtype), parts.tensors[inputs]);
    }
  }
  parts.attrs = borrowed(node.attrs);
  parts.call = {.struct_size = sizeof(TenonCall),
                .op = node.op->id,
                .dtype = static_cast<uint32_t>(node.dtype),
                .input_count = static_cast<uint32_t>(inputs),
                .output_count = static_cast<uint32_t>(node.outputs.size()),
                .attr_count = static_cast<uint32_t>(parts.attrs.size()),
                .inputs = parts.operands.data(),
                .outputs = parts.operands.data() + inputs,
                .attrs = reinterpret_cast<const TenonAttr*>(parts.attrs.data()),
                .host = &host_services,
                .device = device.handle,
                .op_name = node.blamed != nullptr ? node.blamed : node.op->name.data()};
  parts.abi = {
      .struct_size = sizeof(TenonNode), .values = parts.values.data(), .call = &parts.call};
  node_pointers_.push_back(&parts.abi);
}

void Description::read_constants() {
  for (ValueParts& parts : values_) {
    const Buffer& buffer = graph_.buffers[parts.buffer];
    if (buffer.role == Buffer::Role::constant) {
      parts.elements.resize((buffer.bytes() + 7) / 8);
      download(parts.elements.data(), buffer.value);
      parts.abi.elements = parts.elements.data();
    }
  }
}

std::vector<View> Description::operands() const {
  std::vector<View> views;
  for (size_t i = 0; i < abi_.input_count + abi_.output_count; ++i) {
    const Buffer& buffer = graph_.buffers[values_[i].buffer];
    views.push_back(
        {values_[i].buffer, buffer.dtype, buffer.shape, contiguous_strides(buffer.shape)});
  }
  return views;
}

}  // namespace tenon::detail::claiming
