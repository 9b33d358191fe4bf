#include <tenon/rpc_autograd.hpp>

#include "rpc/agent.hpp"

namespace tenon {
namespace detail {
namespace {

using rpc::Value;
using SharedOptimizer = std::shared_ptr<optim::Optimizer>;

constexpr const char* kMakeOptimizer = "tenon.optim.make";
constexpr const char* kStepOptimizer = "tenon.optim.step";

template <class Options>
SharedOptimizer optimizer_from(const rpc::Arguments& arguments) {
  Options options;
  for (const auto& [name, field] : options.fields()) {
    *field = arguments.keywords.at(name).template as<double>();
  }
  std::vector<Tensor> parameters;
  for (const Value& reference : arguments[1].as<Value::List>()) {
    const Value held = reference.as<rpc::RRef>().local_value();
    // A Python worker's parameter is an object.
    const auto* const object = std::get_if<Value::Object>(&held.variant());
    parameters.push_back(
        (object && object->to_data ? object->to_data() : held).template as<Tensor>());
  }
  return std::make_shared<FusedOptimizer<Options>>(std::move(parameters), options);
}

const BuiltInFunction make_optimizer(kMakeOptimizer, [](const rpc::Arguments& arguments) -> Value {
  const std::string& kind = arguments[0].as<std::string>();
  return Value::Object{kind == "SGD"    ? optimizer_from<optim::SGDOptions>(arguments)
                       : kind == "Adam" ? optimizer_from<optim::AdamOptions>(arguments)
                                        : optimizer_from<optim::AdamWOptions>(arguments)};
});

const BuiltInFunction step_optimizer(kStepOptimizer, [](const rpc::Arguments& arguments) {
  const auto optimizer = std::any_cast<SharedOptimizer>(
      arguments[0].as<rpc::RRef>().local_value().as<Value::Object>().held);
  // Without an id, it only says whether the optimizer could be made.
  if (!arguments[1].is_none()) {
    step_in_context(arguments[1].as<int64_t>(), optimizer->parameters(),
                    [&] { optimizer->step(); });
  }
  return Value();
});

void step_all(const std::vector<rpc::RRef>& optimizers, const Value& context_id) {
  std::vector<Future<Value>> steps;
  for (const rpc::RRef& optimizer : optimizers) {
    steps.push_back(rpc::rpc_async(optimizer.owner(), kStepOptimizer, {optimizer, context_id}));
  }
  wait_all(steps);
}

}  // namespace

void step_in_context(int64_t context_id, TensorList parameters, const std::function<void()>& step) {
  static std::mutex stepping;
  const std::shared_ptr<AutogradSpan> span = Agent::current()->find_span(context_id);
  const std::scoped_lock lock(stepping);
  std::vector<Tensor> own;
  const auto restore = [&] {
    for (size_t i = 0; i < own.size(); ++i) {
      parameters[i].set_grad(own[i]);
    }
  };
  try {
    for (const Tensor& parameter : parameters) {
      own.push_back(parameter.grad());
      parameter.set_grad(span ? span->gradient_of(parameter) : Tensor());
    }
    step();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

}  // namespace detail

namespace distributed {

using namespace detail;

DistributedOptimizer::DistributedOptimizer(const std::vector<rpc::RRef>& parameters,
                                           const optim::OptimizerOptions& options) {
  const char* const kind = dynamic_cast<const optim::SGDOptions*>(&options)     ? "SGD"
                           : dynamic_cast<const optim::AdamOptions*>(&options)  ? "Adam"
                           : dynamic_cast<const optim::AdamWOptions*>(&options) ? "AdamW"
                                                                                : nullptr;
  if (kind == nullptr || parameters.empty()) {
    fail<ValueError>(
        "DistributedOptimizer: it needs parameters, and options of SGD, Adam or AdamW");
  }
  options.check();
  std::map<int, Value::List> by_owner;
  for (const rpc::RRef& parameter : parameters) {
    by_owner[parameter.owner().id].emplace_back(parameter);
  }
  const std::unique_ptr<optim::OptimizerOptions> copy = options.clone();
  for (const auto& [owner, owned] : by_owner) {
    rpc::Arguments arguments{kind, owned};
    for (const auto& [name, field] : copy->fields()) {
      arguments.keywords[name] = *field;
    }
    optimizers_.push_back(rpc::remote(owner, kMakeOptimizer, arguments));
  }
  step_all(optimizers_, {});
}

void DistributedOptimizer::step(int64_t context_id) const {
  check_context("step", context_id);
  step_all(optimizers_, context_id);
}

}  // namespace distributed
}  // namespace tenon
