#include "fusion/optimize.hpp"

#include <fmt/ranges.h>

#include <map>

#include "fusion/claim.hpp"
#include "fusion/decompose.hpp"
#include "fusion/formulas.hpp"
#include "fusion/fusible.hpp"
#include "fusion/patchworks.hpp"
#include "fusion/sink_views.hpp"
#include "graph/passes.hpp"
#include "runtime/log.hpp"
#include "schedule/compiler.hpp"

namespace tenon::detail {
namespace {

class FusedTask final : public Task {
 public:
  FusedTask(std::string ops, std::shared_ptr<const CompiledSchedule> kernels)
      : ops_(std::move(ops)), kernels_(std::move(kernels)) {}

  std::string name() const override { return fmt::format("fused[{}]", ops_); }
  void run(std::span<const Tensor> operands) const override {
    kernels_->run(operands, "a fused kernel");
  }

 private:
  std::string ops_;
  std::shared_ptr<const CompiledSchedule> kernels_;
};

std::string op_names(const Graph& graph, const Unit& unit) {
  std::vector<std::string_view> names;
  for (const uint32_t node : unit.nodes) {
    names.push_back(graph.nodes[node].op->name);
  }
  return fmt::to_string(fmt::join(names, " "));
}

/// Sets the node for each of these units that the device's plugin compiles.
void compile_units(const Graph& graph, const Usage& usage, DeviceState& device,
                   const std::vector<const Unit*>& units, std::map<const Unit*, GraphCall>& fused,
                   std::vector<std::string>& notes) {
  const Target target = target_of(device.source, device.handle);
  std::vector<Schedule> schedules;
  std::vector<std::pair<const Unit*, GraphCall>> nodes;
  for (const Unit* unit : units) {
    BoundFormula bound = formula_of(graph, usage, *unit);
    schedules.push_back(schedule(bound.formula, target));
    nodes.emplace_back(unit, GraphCall{.inputs = {bound.inputs.begin(), bound.inputs.end()},
                                       .outputs = std::move(bound.outputs)});
  }
  Compilation compiled;
  try {
    compiled = compile_schedules(device, std::move(schedules));
  } catch (const DeviceLostError&) {
    throw;
  } catch (const Error& error) {
    // The function has run by now, and its results must not be lost.
    notes.emplace_back(error.what());
    log_line(TENON_LOG_WARNING, notes.back() + ". The graph runs without them.");
    return;
  }
  if (!compiled.declined_because.empty()) {
    notes.push_back(
        fmt::format("{} declined to compile kernels: {}", device.label, compiled.declined_because));
    log_line(TENON_LOG_INFO, notes.back());
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    auto& [unit, node] = nodes[i];
    if (compiled.schedules[i]) {
      node.task = std::make_shared<FusedTask>(op_names(graph, *unit), compiled.schedules[i]);
      fused.emplace(unit, std::move(node));
    }
  }
}

/// None if no kernel comes of it: the ops are then better as they were.
std::optional<Graph> with_fused_kernels(Graph graph, std::vector<std::string>& notes) {
  decompose_for_fusion(graph);
  sink_views(graph);
  const Usage usage(graph);
  const std::vector<Unit> units = find_units(graph, usage);
  std::map<DeviceState*, std::vector<const Unit*>> by_device;
  for (const Unit& unit : units) {
    if (unit.nodes.size() > 1) {
      by_device[&graph.device_of(graph.nodes[unit.nodes[0]])].push_back(&unit);
    }
  }
  std::map<const Unit*, GraphCall> fused;
  for (const auto& [device, own] : by_device) {
    compile_units(graph, usage, *device, own, fused, notes);
  }
  if (fused.empty()) {
    return std::nullopt;
  }
  std::vector<GraphCall> nodes;
  for (const Unit& unit : units) {
    if (const auto found = fused.find(&unit); found != fused.end()) {
      nodes.push_back(std::move(found->second));
      continue;
    }
    for (const uint32_t index : unit.nodes) {
      nodes.push_back(graph.nodes[index]);
    }
  }
  graph.nodes = std::move(nodes);
  return graph;
}

}  // namespace

Graph optimize(Graph graph, std::vector<std::string>& notes) {
  clean_up(graph);
  claim_subgraphs(graph, notes);
  join_patchworks(graph);
  const auto may_fuse = [&](const GraphCall& node) { return may_join_a_formula(graph, node); };
  if (std::ranges::any_of(graph.nodes, may_fuse)) {
    if (std::optional<Graph> fused = with_fused_kernels(graph, notes)) {
      graph = std::move(*fused);
    }
  }
  decompose_missing(graph);
  return graph;
}

}  // namespace tenon::detail
