// A graph as text.
#include <fmt/ranges.h>

#include "graph/graph.hpp"

namespace tenon::detail {
namespace {

/// "t3: float32[2, 4]", with the strides and the offset unless it is contiguous from the start.
std::string view_text(const Graph& graph, const View& view) {
  constexpr std::array kPrefixes = {"t", "in", "const"};
  std::string text =
      fmt::format("{}{}: {}{}", kPrefixes[static_cast<size_t>(graph.buffers[view.buffer].role)],
                  view.buffer, view.dtype, IntArrayRef(view.sizes));
  if (!same_strides(view.sizes, view.strides, contiguous_strides(view.sizes))) {
    text += fmt::format(" by {}", IntArrayRef(view.strides));
  }
  return view.offset == 0 ? text : fmt::format("{} from {}", text, view.offset);
}

std::string views_text(const Graph& graph, const std::vector<View>& views) {
  std::vector<std::string> parts;
  for (const View& view : views) {
    parts.push_back(view_text(graph, view));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string number_text(Scalar number) {
  return number.is_floating_point() ? fmt::to_string(number.to<double>())
                                    : fmt::to_string(number.to<int64_t>());
}

std::string node_text(const Graph& graph, const GraphCall& node) {
  std::vector<std::string> parts;
  for (const Argument& input : node.inputs) {
    if (const auto* view = std::get_if<View>(&input)) {
      parts.push_back(view_text(graph, *view));
    } else {
      parts.push_back(input.index() == 0 ? "none" : number_text(std::get<Scalar>(input)));
    }
  }
  const std::vector<Attr> attrs = borrowed(node.attrs);
  for (size_t i = 0; i < attrs.size() && node.draw < 0; ++i) {
    const AttrParameter& parameter = node.op->attrs[i];
    const Attr& attr = attrs[i];
    std::string value = attr.is_none() ? "none" : number_text(attr.scalar());
    if (attr.kind() == TENON_ATTR_INTS) {
      value = to_string(attr.list());
    } else if (parameter.type == "combiner") {
      value = kCombinerNames.at(attr.integer());
    }
    parts.push_back(fmt::format("{}={}", parameter.name, value));
  }
  return fmt::format(
      "{}{}{}({})", views_text(graph, node.outputs), node.outputs.empty() ? "" : " = ",
      node.op != nullptr ? std::string(node.op->name) : node.task->name(), fmt::join(parts, ", "));
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text = fmt::format("graph({})\n", views_text(graph, graph.inputs));
  for (const GraphCall& node : graph.nodes) {
    text += fmt::format("  {}\n", node_text(graph, node));
  }
  return text + fmt::format("  return {}\n", views_text(graph, graph.outputs));
}

}  // namespace tenon::detail
