// The backward pass. It runs on the calling thread, in an order that depends on the graph alone.
#pragma once

#include <tenon/operators.hpp>
#include <unordered_map>

#include "autograd/accumulator.hpp"
#include "autograd/backward_streams.hpp"
#include "autograd/hooks.hpp"
#include "dispatch/observer.hpp"
#include "ops/batched.hpp"

namespace tenon::detail {

/// Undoes the batching, broadcasting, promotion and change of device that an input went through.
inline Tensor conformed(Tensor gradient, const OutputInfo& info) {
  refuse_sparse("backward, as a gradient,", gradient);
  if (is_batched(gradient) || info.batch) [[unlikely]] {
    gradient = summed_over_examples(std::move(gradient), dims_of(info.batch));
  }
  if (gradient.sizes() != info.shape) {
    gradient = gradient.sum_to_size(info.shape);
  }
  if (gradient.dtype() != info.dtype || impl(gradient).device != info.device) {
    gradient = is_complex(info.dtype) ? std::move(gradient) : real(gradient);
    gradient =
        gradient.to(Device(*info.device), info.dtype, /*non_blocking=*/info.stream != nullptr);
  }
  return gradient;
}

class Pass {
 public:
  /// With `targets` the pass returns their gradients; without, it adds to the leaves' totals.
  /// With `stops`, it neither goes past a target nor runs its hooks.
  Pass(std::span<const Edge> roots, std::optional<std::span<const Edge>> targets,
       bool stops = false)
      : roots_(roots), accumulates_(!targets), stops_(stops) {
    tasks_.reserve(kUsualSize);
    successors_.reserve(2 * kUsualSize);
    gradients_.reserve(kUsualSize);
    order_.reserve(kUsualSize);
    if (targets) {
      targets_ = *targets;
      for (const Edge& target : *targets) {
        target_of_.emplace(target.node.get(), kNone);
      }
    }
    for (const Edge& root : roots) {
      root_tasks_.push_back(explore(root.node.get()));
    }
  }

  bool reaches(const Edge& target) const { return target_of_.at(target.node.get()) != kNone; }

  void run(std::vector<Tensor> seeds, bool keeps_graph) {
    BackwardStreams streams;
    const ScopedValue<const BackwardStreams*> running(streams_, &streams);
    for (const Task& task : tasks_) {
      if (task.runs) {
        task.node->check();
      }
      streams.add(*task.node);
    }
    for (size_t i = 0; i < roots_.size(); ++i) {
      send(tasks_[root_tasks_[i]], roots_[i].output, std::move(seeds[i]));
    }
    // A node was finished after all that it points at, so in reverse it comes before them.
    for (size_t i = order_.size(); i-- > 0;) {
      const Task& task = tasks_[order_[i]];
      const auto scope = streams.is_plain() ? BackwardStreams::Scope() : streams.enter(*task.node);
      if (task.runs || (task.is_target && !stops_)) {
        check_bypassed(task);
        run_hooks(task);
      }
      if (task.runs) {
        step(task, keeps_graph);
      }
    }
  }

  Tensor gradient_of(const Edge& target) const {
    const uint32_t task = target_of_.at(target.node.get());
    return task == kNone ? Tensor() : gradients_[tasks_[task].first_gradient + target.output];
  }

  /// Undefined the second time.
  Tensor take_gradient_of(const Edge& target) {
    const uint32_t task = target_of_.at(target.node.get());
    return task == kNone ? Tensor()
                         : std::move(gradients_[tasks_[task].first_gradient + target.output]);
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  static constexpr size_t kUsualSize = 16;

  struct Task {
    Node* node;
    uint32_t first_gradient;
    uint32_t first_successor;
    uint32_t edges_seen = 0;
    bool is_target = false;
    bool runs = false;

    bool needs_gradient() const { return runs || is_target; }
  };

  /// The node's task, and whether it is new.
  std::pair<uint32_t, bool> task_for(Node* node) {
    const auto index = static_cast<uint32_t>(tasks_.size());
    // Most nodes have one owner, the edge that led here, and so cannot be met again.
    if (node->references.load(std::memory_order_relaxed) > 1) {
      if (const auto [known, is_new] = shared_nodes_.emplace(node, index); !is_new) {
        return {known->second, false};
      }
    }
    Task& task = tasks_.emplace_back(node, gradients_.size(), successors_.size());
    task.runs = accumulates_;
    if (!accumulates_) {
      if (const auto target = target_of_.find(node); target != target_of_.end()) {
        target->second = index;
        task.is_target = true;
      }
    }
    gradients_.resize(gradients_.size() + node->outputs.size());
    successors_.resize(successors_.size() + node->edges.size(), kNone);
    return {index, true};
  }

  /// Depth first, with a stack of its own, since graphs can be millions of nodes deep.
  uint32_t explore(Node* root) {
    const auto [root_task, root_is_new] = task_for(root);
    if (root_is_new) {
      path_.push_back(root_task);
    }
    while (!path_.empty()) {
      Task& task = tasks_[path_.back()];
      if (task.edges_seen == task.node->edges.size() || (task.is_target && stops_)) {
        for (size_t i = 0; i < task.edges_seen && !task.runs; ++i) {
          task.runs = wants(task, i);
        }
        order_.push_back(path_.back());
        path_.pop_back();
      } else if (Node* next = task.node->edges[task.edges_seen++].node.get()) {
        const size_t slot = task.first_successor + task.edges_seen - 1;
        const auto [successor, is_new] = task_for(next);
        successors_[slot] = successor;
        if (is_new) {
          path_.push_back(successor);
        }
      }
    }
    return root_task;
  }

  bool wants(const Task& task, size_t edge) const {
    const uint32_t successor = successors_[task.first_successor + edge];
    return successor != kNone && tasks_[successor].needs_gradient();
  }

  void send(const Task& task, uint32_t output, Tensor gradient) {
    gradient = conformed(std::move(gradient), task.node->outputs[output]);
    const auto scope =
        streams_->is_plain() ? BackwardStreams::Scope() : streams_->hand_over(*task.node, output);
    Tensor& total = gradients_[task.first_gradient + output];
    if (!total.defined()) {
      total = std::move(gradient);
    } else if (!is_on(kAutogradLayer) && is_dense(total) && !total.is_inference() &&
               !is_batched(gradient) && take_sole_ownership(total)) {
      total += gradient;
    } else {
      total = total + gradient;
    }
  }

  /// Throws rather than show anyone a part of a gradient.
  void check_bypassed(const Task& task) const {
    const std::span<const OutputInfo> outputs = task.node->outputs;
    const auto gradients = std::span(gradients_).subspan(task.first_gradient, outputs.size());
    for (uint32_t i = 0; i < outputs.size(); ++i) {
      const auto is_it = [&](const Edge& edge) {
        return edge.node.get() == task.node && edge.output == i;
      };
      if (outputs[i].is_bypassed &&
          (outputs[i].hooks || outputs[i].retained || std::ranges::any_of(targets_, is_it)) &&
          std::ranges::count_if(gradients, &Tensor::defined) > (gradients[i].defined() ? 1 : 0)) {
        fail(
            "backward of a compiled function: a hook, retain_grad() or grad() asks for the "
            "gradient of a result from which it has computed another, and that is never whole. "
            "Compute the other outside the function.");
      }
    }
  }

  void run_hooks(const Task& task) {
    for (size_t i = 0; i < task.node->outputs.size(); ++i) {
      if (const std::shared_ptr<Hooks>& hooks = task.node->outputs[i].hooks) [[unlikely]] {
        hooks->run(gradients_[task.first_gradient + i]);
      }
    }
  }

  void step(const Task& task, bool keeps_graph) {
    Node& node = *task.node;
    std::span<Tensor> gradients(&gradients_[task.first_gradient], node.outputs.size());
    if (std::ranges::none_of(gradients, &Tensor::defined)) {
      return;
    }
    std::vector<Tensor> copies;
    if (task.is_target) {
      copies.assign(gradients.begin(), gradients.end());
      gradients = copies;
    }
    for (size_t i = 0; i < gradients.size() && accumulates_; ++i) {
      if (node.outputs[i].retained && gradients[i].defined()) {
        static_cast<Accumulator*>(node.outputs[i].retained.get())->add(gradients[i]);
      }
    }

    const size_t count = node.edges.size();
    if (count > results_.size()) {
      wanted_.resize(count);
      results_.resize(count);
    }
    for (size_t i = 0; i < count; ++i) {
      wanted_[i] = wants(task, i) ? 1 : 0;
    }
    const BackwardStep turn{
        gradients, {wanted_.data(), count}, {results_.data(), count}, keeps_graph};
    if (Observer* const watching = observer()) [[unlikely]] {
      watching->backward(node.name(), [&] { node.apply(turn); });
    } else {
      node.apply(turn);
    }
    std::ranges::fill(gradients, Tensor());
    for (size_t i = 0; i < count; ++i) {
      if (Tensor result = std::move(results_[i]); result.defined() && wanted_[i] != 0) {
        send(tasks_[successors_[task.first_successor + i]], node.edges[i].output,
             std::move(result));
      }
    }
  }

  std::span<const Edge> roots_;
  std::span<const Edge> targets_;
  bool accumulates_;
  bool stops_;
  const BackwardStreams* streams_ = nullptr;  ///< while it runs
  std::vector<uint32_t> root_tasks_;
  std::vector<Task> tasks_;
  std::vector<uint32_t> successors_;  ///< a task for each edge of each task
  std::vector<Tensor> gradients_;     ///< a running sum for each output of each task
  std::vector<uint32_t> order_;
  std::unordered_map<const Node*, uint32_t> shared_nodes_;
  std::unordered_map<const Node*, uint32_t> target_of_;
  // Scratch.
  std::vector<uint32_t> path_;
  std::vector<uint8_t> wanted_;
  std::vector<Tensor> results_;
};

}  // namespace tenon::detail
