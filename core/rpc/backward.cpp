// The caller of backward leads it. It gives each worker the gradients of what that has sent, from
// the highest level down, so each message is gone through once, when all of its gradient is known.
// Messages of one level go at the same time, and one that led nowhere is never waited for.
#include <tenon/operators.hpp>
#include <tenon/rpc_autograd.hpp>

#include "autograd/history.hpp"
#include "rpc/agent.hpp"

namespace tenon {
namespace detail {
namespace {

using rpc::Value;

std::shared_ptr<AutogradSpan> known_span(std::string_view caller, int64_t id) {
  std::shared_ptr<AutogradSpan> span = Agent::current()->find_span(id);
  if (!span) {
    fail<ValueError>("{}: there is no context with the id {} on {}", caller, id,
                     rpc::get_worker_info().name);
  }
  return span;
}

Value value_of(const std::vector<Returning>& gradients) {
  Value::List list;
  for (const auto& [crossing, index, gradient] : gradients) {
    list.emplace_back(Value::List{crossing.sender, static_cast<int64_t>(crossing.id),
                                  crossing.level, index, gradient});
  }
  return list;
}

std::vector<Returning> returning_in(const Value& value) {
  std::vector<Returning> gradients;
  for (const Value& item : value.as<Value::List>()) {
    const auto number = [&](size_t i) { return item.as<Value::List>().at(i).as<int64_t>(); };
    gradients.push_back({{static_cast<int>(number(0)), static_cast<uint64_t>(number(1)), number(2)},
                         number(3),
                         item.as<Value::List>().at(4).as<Tensor>()});
  }
  return gradients;
}

constexpr const char* kPropagate = "tenon.autograd.backward";

const BuiltInFunction propagate_for_leader(kPropagate, [](const rpc::Arguments& arguments) {
  return value_of(
      known_span("backward", arguments[0].as<int64_t>())->propagate(returning_in(arguments[1])));
});

/// Gradients by level, and then by the worker that they go to.
class Frontier {
 public:
  void add(std::vector<Returning> gradients) {
    for (Returning& one : gradients) {
      levels_[one.crossing.level][one.crossing.sender].push_back(std::move(one));
    }
  }
  bool empty() const { return levels_.empty(); }
  auto take_highest() { return std::move(levels_.extract(levels_.begin()).mapped()); }

 private:
  std::map<int64_t, std::map<int, std::vector<Returning>>, std::greater<>> levels_;
};

}  // namespace

void check_context(const std::string& caller, int64_t context_id) {
  known_span(caller, context_id);
}

}  // namespace detail

namespace distributed::autograd {

using namespace detail;

Context::Context() {
  if (current_span()) {
    fail("context: this thread is in the context {} already", current_span()->id);
  }
  const std::shared_ptr<Agent> agent = Agent::current();
  span_ = agent->open_span(static_cast<int64_t>(unique_number(agent->wire.rank())));
  current_span() = span_;
}

Context::~Context() {
  if (current_span() == span_) {
    current_span() = nullptr;
  }
  try {
    Agent::current()->end_span(id());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): shutdown has ended it
  }
}

int64_t Context::id() const { return span_->id; }

void backward(int64_t context_id, TensorList roots) {
  spoil_recording("it calls backward()");
  const std::shared_ptr<AutogradSpan> span = known_span("backward", context_id);
  if (roots.empty()) {
    fail<ValueError>("backward: there is no root");
  }
  std::vector<Edge> edges;
  std::vector<Tensor> seeds;
  for (const Tensor& root : roots) {
    if (!root.requires_grad() || root.numel() != 1 || root.is_complex()) {
      fail("backward: root {} must be one real number that requires grad", edges.size());
    }
    edges.push_back(gradient_edge(root));
    seeds.push_back(ones_like(root));
  }
  const InSpan unrecorded(nullptr);
  const int own = rpc::get_worker_info().id;
  Frontier frontier;
  frontier.add(span->propagate(edges, std::move(seeds)));
  while (!frontier.empty()) {
    auto by_worker = frontier.take_highest();
    std::vector<Future<Value>> steps;
    for (const auto& [worker, gradients] : by_worker) {
      if (worker != own) {
        steps.push_back(rpc::rpc_async(worker, kPropagate, {context_id, value_of(gradients)}));
      }
    }
    if (by_worker.contains(own)) {
      frontier.add(span->propagate(std::move(by_worker[own])));
    }
    for (const Value& returned : wait_all(steps)) {
      frontier.add(returning_in(returned));
    }
  }
}

std::vector<Tensor> get_gradients(int64_t context_id, TensorList leaves) {
  const std::shared_ptr<AutogradSpan> span = known_span("get_gradients", context_id);
  std::vector<Tensor> gradients;
  for (const Tensor& leaf : leaves) {
    gradients.push_back(span->gradient_of(leaf));
  }
  return gradients;
}

}  // namespace distributed::autograd
}  // namespace tenon
