#include "rpc/autograd_span.hpp"

#include <tenon/operators.hpp>
#include <unordered_set>

#include "autograd/accumulator.hpp"
#include "autograd/history.hpp"
#include "autograd/pass_events.hpp"
#include "rpc/references.hpp"

namespace tenon::detail {
namespace {

/// Where the graph goes on in another process.
class Arrival final : public Node {
 public:
  Arrival(int64_t context, const Crossing& origin, TensorList tensors)
      : context_id(context), crossing(origin), infos_(tensors.size()) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      infos_[i].describe(tensors[i]);
    }
    outputs = infos_;
  }

  std::string name() const override { return "RecvRpcBackward"; }
  void check() override {
    fail(
        "backward: the result depends on a tensor that came by RPC in the context {}. Use "
        "distributed.autograd.backward with that id, or detach() the tensor.",
        context_id);
  }
  void apply(const BackwardStep&) override { check(); }

  const int64_t context_id;
  const Crossing crossing;

 private:
  std::vector<OutputInfo> infos_;
};

/// The leaves and the arrivals that the roots depend on.
std::vector<Edge> ends_of_graph(std::span<const Edge> roots, int64_t context_id) {
  std::vector<Edge> ends;
  std::unordered_set<const Node*> seen;
  std::vector<Node*> open;
  const auto reach = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (edge.node && seen.insert(edge.node.get()).second) {
        open.push_back(edge.node.get());
      }
    }
  };
  for (reach(roots); !open.empty();) {
    Node* const node = open.back();
    open.pop_back();
    const bool is_leaf = node->is_accumulator && static_cast<Accumulator*>(node)->enabled;
    const size_t count = node->outputs.size();
    reach(node->edges);
    auto* const arrival = dynamic_cast<Arrival*>(node);
    if (arrival != nullptr && arrival->context_id != context_id) {
      arrival->check();
    }
    if (arrival != nullptr || is_leaf) {
      for (uint32_t i = 0; i < count; ++i) {
        ends.push_back({NodeRef::share(node), i});
      }
    }
  }
  return ends;
}

}  // namespace

std::shared_ptr<AutogradSpan>& current_span() {
  thread_local std::shared_ptr<AutogradSpan> span;
  return span;
}

Crossing AutogradSpan::record_sending(int own_rank, TensorList tensors) {
  std::vector<Edge> edges;
  for (const Tensor& tensor : tensors) {
    edges.push_back(gradient_edge(tensor));
  }
  const std::scoped_lock lock(mutex_);
  const Crossing crossing{own_rank, unique_number(own_rank), level_ + 1};
  sent_[crossing.id] = std::move(edges);
  return crossing;
}

void AutogradSpan::record_arrival(const Crossing& crossing, TensorList tensors) {
  const NodeRef node(new Arrival(id, crossing, tensors));
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    set_history(tensors[i], {node, i});
  }
  const std::scoped_lock lock(mutex_);
  level_ = std::max(level_, crossing.level);
}

std::vector<Returning> AutogradSpan::propagate(std::span<const Edge> roots,
                                               std::vector<Tensor> seeds) {
  const std::vector<Edge> ends = ends_of_graph(roots, id);
  std::vector<Tensor> gradients = gradients_between(roots, std::move(seeds), ends);
  std::vector<Returning> returning;
  const WithoutLayers plain;
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < ends.size(); ++i) {
    Tensor& gradient = gradients[i];
    if (!gradient.defined()) {
      continue;
    }
    const NodeRef& node = ends[i].node;
    if (!node->is_accumulator) {
      returning.push_back({static_cast<Arrival*>(node.get())->crossing, ends[i].output, gradient});
    } else if (const auto found = totals_.find(node.get()); found != totals_.end()) {
      found->second.gradient = found->second.gradient + gradient;
    } else {
      // Two leaves may have been given one tensor, or an expanded one.
      const bool is_own = is_dense(gradient) && take_sole_ownership(gradient);
      totals_[node.get()] = {node, is_own ? gradient : gradient.clone()};
    }
  }
  return returning;
}

std::vector<Returning> AutogradSpan::propagate(std::vector<Returning> returned) {
  std::vector<Edge> roots;
  std::vector<Tensor> seeds;
  {
    const std::scoped_lock lock(mutex_);
    for (Returning& one : returned) {
      const auto found = sent_.find(one.crossing.id);
      if (found == sent_.end() || one.index < 0 || one.index >= std::ssize(found->second)) {
        fail<distributed::DistError>("backward: a gradient came for a tensor that was not sent");
      }
      roots.push_back(found->second[one.index]);
      seeds.push_back(std::move(one.gradient));
    }
  }
  return propagate(roots, std::move(seeds));
}

Tensor AutogradSpan::gradient_of(const Tensor& leaf) {
  const std::scoped_lock lock(mutex_);
  const auto found = totals_.find(static_cast<const Node*>(impl(leaf).node));
  return found != totals_.end() ? found->second.gradient : Tensor();
}

bool AutogradSpan::share_with(int worker, const std::function<void()>& tell) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) {
    workers_.insert(worker);
    tell();
  }
  return !ended_;
}

std::set<int> AutogradSpan::end() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  return std::exchange(workers_, {});
}

}  // namespace tenon::detail
