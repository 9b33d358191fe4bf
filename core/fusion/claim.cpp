#include "fusion/claim.hpp"

#include <algorithm>

#include "fusion/claim_description.hpp"
#include "fusion/claim_executable.hpp"
#include "graph/passes.hpp"
#include "runtime/tables.hpp"

namespace tenon::detail {
namespace claiming {
namespace {

/// "subgraph[matmul add relu]"
std::string subgraph_name(const Graph& graph, const Nodes& nodes) {
  constexpr size_t kMostNamed = 24;
  std::string ops;
  for (size_t i = 0; i < std::min(nodes.size(), kMostNamed); ++i) {
    ops += fmt::format("{}{}", i > 0 ? " " : "", graph.nodes[nodes[i]].op->name);
  }
  if (nodes.size() > kMostNamed) {
    ops += fmt::format(" and {} more", nodes.size() - kMostNamed);
  }
  return fmt::format("subgraph[{}]", ops);
}

/// The plugin of one device, as it claims and compiles.
class Claimant {
 public:
  Claimant(DeviceState& device, const TenonGraphTable& table, std::vector<std::string>& notes)
      : device_(device), table_(table), notes_(notes) {}

  /// The plugin's answer for each node.
  std::vector<int32_t> ask(Graph draft) const {
    std::vector<int32_t> answers(draft.nodes.size(), TENON_CLAIM_NONE);
    std::vector<bool> is_shown;
    for (const GraphCall& node : draft.nodes) {
      is_shown.push_back(can_be_claimed(draft, node, device_));
    }
    const Separated source(draft, is_shown);
    Nodes shown;
    for (uint32_t i = 0; i < draft.nodes.size(); ++i) {
      // To claim a copy whose result the host must copy would gain nothing.
      const bool is_copied_twice = draft.nodes[i].op == find_op(TENON_OP_COPY) &&
                                   i + 1 < draft.nodes.size() && source.origins[i + 1] < 0;
      if (source.origins[i] >= 0 && is_shown[source.origins[i]] && !is_copied_twice) {
        shown.push_back(i);
      }
    }
    std::vector<int32_t> given(shown.size(), TENON_CLAIM_NONE);
    if (shown.empty() ||
        !agrees(
            table_.claim(device_.handle, &Description(source, shown, device_).abi(), given.data()),
            "claim", "the graph")) {
      return answers;
    }
    for (size_t i = 0; i < shown.size(); ++i) {
      if (given[i] < TENON_CLAIM_PIECES) {
        fail(
            "{}: `claim` answered {} for node {}, {}; expected a number above 0, TENON_CLAIM_NONE "
            "or TENON_CLAIM_PIECES (GRAPH-2)",
            device_.label, given[i], i, draft.nodes[shown[i]].op->name);
      }
      answers[source.origins[shown[i]]] = given[i];
    }
    return answers;
  }

  /// The task that stands for the nodes, unless the plugin declines.
  std::optional<GraphCall> compile(const Separated& source, const Nodes& nodes) const {
    Description subgraph(source, nodes, device_);
    if (subgraph.abi().output_count == 0) {
      return std::nullopt;  // The nodes are there only to report a failure.
    }
    subgraph.read_constants();
    std::string name = subgraph_name(source.graph, nodes);
    void* handle = nullptr;
    if (!agrees(table_.compile(device_.handle, &subgraph.abi(), &handle), "compile", name)) {
      return std::nullopt;
    }
    if (handle == nullptr) {
      fail("{}: `compile` returned TENON_OK for {}, but gave no executable (GRAPH-2)",
           device_.label, name);
    }
    const size_t inputs = subgraph.abi().input_count;
    GraphCall task{.task = make_executable(device_, table_, handle, inputs, std::move(name))};
    const std::vector<View> operands = subgraph.operands();
    task.inputs.assign(operands.begin(), operands.begin() + inputs);
    task.outputs.assign(operands.begin() + inputs, operands.end());
    return task;
  }

 private:
  /// False if the plugin has declined.
  bool agrees(TenonStatus status, std::string_view function, std::string_view what) const {
    if (status == TENON_DECLINED) {
      notes_.push_back(
          fmt::format("{} declined {}: {}", device_.label, what, take_failure(status)));
    } else if (status != TENON_OK) {
      throw_failure(status, fmt::format("{}: `{}` failed for {}", device_.label, function, what));
    }
    return status == TENON_OK;
  }

  DeviceState& device_;
  const TenonGraphTable& table_;
  std::vector<std::string>& notes_;
};

/// Decomposes the nodes whose pieces the plugin wants. False if none has any.
bool break_up(Graph& graph, const std::vector<int32_t>& answers) {
  std::vector<GraphCall> nodes;
  bool changed = false;
  for (size_t i = 0; i < answers.size(); ++i) {
    const GraphCall node = graph.nodes[i];
    std::vector<GraphCall> pieces;
    if (answers[i] == TENON_CLAIM_PIECES && node.op->kind == OpKind::fused) {
      pieces = decomposition(graph, node);
    }
    changed = changed || !pieces.empty();
    if (pieces.empty()) {
      nodes.push_back(node);
    }
    std::ranges::move(pieces, std::back_inserter(nodes));
  }
  if (changed) {
    graph.nodes = std::move(nodes);
    clean_up(graph);
  }
  return changed;
}

}  // namespace
}  // namespace claiming

std::optional<TenonGraphTable> graph_table(const Plugin& plugin) {
  try {
    const std::optional<TenonGraphTable> table = read_extension<TenonGraphTable>(
        plugin, TENON_GRAPH_NAME, offsetof(TenonGraphTable, release));
    if (table && (table->claim == nullptr || table->compile == nullptr || table->run == nullptr)) {
      fail("its {} table lacks `{}`, which is required", TENON_GRAPH_NAME,
           table->claim == nullptr ? "claim" : (table->compile == nullptr ? "compile" : "run"));
    }
    return table;
  } catch (const Error& error) {
    fail<SetupError>("{}: {}", plugin.path.string(), error.what());
  }
}

void claim_subgraphs(Graph& graph, DeviceState& device, const TenonGraphTable& table,
                     std::vector<std::string>& notes) {
  using namespace claiming;
  const Claimant claimant(device, table, notes);
  std::vector<int32_t> answers = claimant.ask(graph);
  while (break_up(graph, answers)) {
    answers = claimant.ask(graph);
  }
  std::vector<bool> is_claimed;
  for (const int32_t answer : answers) {
    is_claimed.push_back(answer > 0);
  }
  if (std::ranges::count(is_claimed, true) == 0) {
    return;
  }

  const Separated source(graph, is_claimed);
  std::vector<int32_t> groups;
  for (const int32_t origin : source.origins) {
    groups.push_back(origin >= 0 && is_claimed[origin] ? answers[origin] : 0);
  }
  std::vector<GraphCall> nodes;
  for (const Nodes& part : partition(groups, value_dependences(graph, source.values))) {
    if (std::optional<GraphCall> task =
            groups[part[0]] != 0 ? claimant.compile(source, part) : std::nullopt) {
      nodes.push_back(std::move(*task));
      continue;
    }
    for (const uint32_t node : part) {
      nodes.push_back(graph.nodes[node]);
    }
  }
  graph.nodes = std::move(nodes);
  drop_unused(graph);
}

void claim_subgraphs(Graph& graph, std::vector<std::string>& notes) {
  std::vector<DeviceState*> devices;
  for (const Buffer& buffer : graph.buffers) {
    if (std::ranges::count(devices, buffer.device) == 0) {
      devices.push_back(buffer.device);
    }
  }
  for (DeviceState* device : devices) {
    if (const std::optional<TenonGraphTable> table = graph_table(device->source)) {
      claim_subgraphs(graph, *device, *table, notes);
    }
  }
}

}  // namespace tenon::detail
