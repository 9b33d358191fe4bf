#include "graphs/claimed_program.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <tenon/tenon.hpp>

#include "checks/guarded_memory.hpp"
#include "checks/verdict.hpp"
#include "compile/capture.hpp"
#include "fusion/claim.hpp"
#include "graph/passes.hpp"

namespace tenon::conformance {
namespace {

class WatchedTask final : public detail::Task {
 public:
  WatchedTask(std::shared_ptr<const Task> inner, size_t input_count)
      : inner_(std::move(inner)), input_count_(input_count) {}

  std::string name() const override { return inner_->name(); }

  void run(std::span<const Tensor> operands) const override {
    DeviceState& device = default_device().state();
    std::deque<GuardedMemory> memories;
    std::vector<Placement> placements;
    std::vector<Tensor> guarded;
    for (const Tensor& operand : operands) {
      const Shape shape = operand.dim() == 0 ? Shape{1} : operand.sizes().vec();
      GuardedMemory& memory = memories.emplace_back(
          device,
          MemoryRequest{.dtype = operand.dtype(),
                        .elements = operand.numel(),
                        .whole = device.has_shaped_buffers() ? std::optional(shape) : std::nullopt,
                        .pattern = static_cast<int>(guarded.size())});
      const Placement& placement = placements.emplace_back(
          Placement{operand.dtype(), operand.sizes().vec(), operand.strides().vec()});
      if (guarded.size() < input_count_) {
        placement.scatter(download(operand), memory.image());
      }
      memory.upload();
      guarded.push_back(memory.tensor(placement));
    }
    inner_->run(guarded);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i >= input_count_) {
        memories[i].accept(placements[i]);
        deliver(i, memories[i], placements[i], operands[i]);
      }
      if (const std::optional<int64_t> element = memories[i].first_change()) {
        const bool is_inside = *element >= 0 && *element < operands[i].numel();
        reject("GRAPH-3: {} {} {}, at element {}", name(), is_inside ? "changed" : "wrote outside",
               describe_operand(i, operands[i]), *element);
      }
    }
  }

 private:
  std::string describe_operand(size_t i, const Tensor& operand) const {
    return fmt::format("its {} {} ({} {})", i < input_count_ ? "input" : "output",
                       i < input_count_ ? i : i - input_count_, operand.dtype(), operand.sizes());
  }

  void deliver(size_t i, GuardedMemory& memory, const Placement& placement,
               const Tensor& output) const {
    const HostArray values = placement.gather(memory.image());
    for (int64_t element = 0; element < values.size(); ++element) {
      if (memory.is_poison(values.address(element))) {
        reject("GRAPH-3: {} did not write element {} of {}", name(), element,
               describe_operand(i, output));
      }
    }
    write_storage(output, detail::impl(output).offset * output.element_size(), values.bytes);
  }

  std::shared_ptr<const Task> inner_;
  size_t input_count_;
};

}  // namespace

ClaimedProgram::ClaimedProgram(const Case& c, Program program) : case_(c), program_(program) {
  Feed first = feed(0);
  run_eagerly(first, names_);

  Feed inputs = feed(0);
  detail::Captured captured;
  {
    detail::Capture capture;
    const std::vector<Tensor> results = run_eagerly(inputs);
    captured = capture.finish(inputs.tensors(), results);
  }
  for (size_t i = 0; i < specs_.size(); ++i) {
    places_.push_back(captured.sources[i].input);
  }
  for (const detail::Returned& result : captured.results) {
    outputs_.push_back(result.output);
  }

  std::vector<std::string> notes;
  detail::clean_up(captured.graph);
  detail::claim_subgraphs(captured.graph, notes);
  plan_ = std::make_unique<detail::Plan>(std::move(captured.graph));
  if (subgraphs().empty()) {
    throw Verdict{Outcome::skipped, notes.empty() ? "the plugin claimed nothing" : notes[0]};
  }
}

std::vector<Tensor> ClaimedProgram::run_eagerly(Feed& inputs) const {
  std::vector<std::string> unused;
  return run_eagerly(inputs, unused);
}

std::vector<Tensor> ClaimedProgram::run_eagerly(Feed& inputs,
                                                std::vector<std::string>& names) const {
  std::vector<Tensor> results = program_(case_, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    names.push_back(fmt::format("result {}", i));
  }
  if (case_.is_backward()) {
    std::vector<Tensor> weights;
    for (const Tensor& result : results) {
      weights.push_back(inputs.next({result.dtype(), result.sizes().vec(), 0.5, 1}));
    }
    std::vector<Tensor> leaves;
    std::vector<size_t> numbers;
    for (size_t i = 0; i < inputs.tensors().size(); ++i) {
      if (inputs.tensors()[i].requires_grad()) {
        leaves.push_back(inputs.tensors()[i]);
        numbers.push_back(i);
      }
    }
    const std::vector<Tensor> gradients = autograd::grad(results, leaves, weights);
    for (size_t i = 0; i < gradients.size(); ++i) {
      results.push_back(gradients[i]);
      names.push_back(fmt::format("the gradient of input {}", numbers[i]));
    }
  }
  for (Tensor& result : results) {
    result = result.detach();
  }
  return results;
}

std::vector<Tensor> ClaimedProgram::run(const detail::Plan& plan, const Feed& inputs) const {
  std::vector<Tensor> arranged(plan.graph().inputs.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    arranged.at(places_[i]) = inputs.tensors()[i];
  }
  const std::vector<Tensor> outputs = plan.run(arranged);
  std::vector<Tensor> results;
  for (const int32_t output : outputs_) {
    results.push_back(outputs.at(output));
  }
  return results;
}

std::vector<Tensor> ClaimedProgram::run(const Feed& inputs) const { return run(*plan_, inputs); }

std::vector<Tensor> ClaimedProgram::run_watched(const Feed& inputs) const {
  detail::Graph graph = plan_->graph();
  for (detail::GraphCall& node : graph.nodes) {
    if (node.task != nullptr && !node.outputs.empty()) {
      node.task = std::make_shared<WatchedTask>(node.task, node.inputs.size());
    }
  }
  return run(detail::Plan(std::move(graph)), inputs);
}

std::string ClaimedProgram::subgraphs() const {
  std::vector<std::string> names;
  for (const detail::GraphCall& node : plan_->graph().nodes) {
    if (node.task != nullptr && node.task->name().starts_with("subgraph")) {
      names.push_back(node.task->name());
    }
  }
  return fmt::to_string(fmt::join(names, ", "));
}

bool ClaimedProgram::leaves_to_host(uint32_t op) const {
  return std::ranges::count(plan_->graph().nodes, detail::find_op(op), &detail::GraphCall::op) != 0;
}

}  // namespace tenon::conformance
