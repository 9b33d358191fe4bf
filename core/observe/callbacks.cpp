// <tenon/profiler.hpp>
#include <tenon/profiler.hpp>

#include "observe/activity.hpp"

namespace tenon::profiler {
namespace {

using namespace detail;

/// Core lends ops memory that lasts only for the call, such as a vector's, and a callback may keep
/// what it is given.
Tensor safe_to_keep(const Tensor& operand) {
  return impl(operand).storage->is_borrowed() ? converted(operand, operand.dtype()) : operand;
}

std::vector<Argument> arguments_of(const Call& call) {
  std::vector<Argument> all;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Argument& argument = all.emplace_back(call.op.inputs[i].name);
    if (const Tensor& input = call.in(i); input.defined() && is_number(input)) {
      argument.value = number_value(input);
    } else if (input.defined()) {
      argument.value = safe_to_keep(input);
    }
  }
  for (size_t i = 0; i < call.attrs.size(); ++i) {
    const Attr& attr = call.attrs[i];
    Argument& argument = all.emplace_back(call.op.attrs[i].name);
    if (attr.is_none()) {
      continue;
    }
    if (const std::string_view type = call.op.attrs[i].type; type == "ints") {
      argument.value = attr.list().vec();
    } else {
      argument.value = type == "bool" ? Scalar(attr.integer() != 0) : attr.scalar();
    }
  }
  return all;
}

class CallbackListener final : public Listener {
 public:
  explicit CallbackListener(Callback callback) : callback_(std::move(callback)) {}

  State begin(const Activity& activity) override {
    tell(callback_.on_begin, activity, false);
    return nullptr;
  }
  void end(const Activity& activity, const State& /*state*/) override {
    tell(callback_.on_end, activity, !activity.failed);
  }

 private:
  void tell(const std::function<void(const Record&)>& function, const Activity& activity,
            bool succeeded) const {
    if (!function) {
      return;
    }
    Record record{.name = activity.name,
                  .scope = activity.scope,
                  .id = activity.id,
                  .depth = activity.depth,
                  .failed = activity.failed};
    std::vector<Argument> inputs;
    std::vector<Tensor> outputs;
    if (const Call* call = activity.call) {
      record.device = Device(*activity.device);
      record.route = succeeded ? activity.route_name() : "";
      if (callback_.needs_inputs) {
        record.inputs = inputs = arguments_of(*call);
      }
      for (size_t i = 0; callback_.needs_outputs && succeeded && i < call->outputs.size(); ++i) {
        outputs.push_back(safe_to_keep(call->out(i)));
      }
      record.outputs = outputs;
    }
    function(record);
  }

  Callback callback_;
};

HookHandle add(std::string_view caller, Callback callback, Threads threads) {
  const double probability = callback.probability;
  if (const bool possible = probability > 0 && probability <= 1; !possible) {
    fail<ValueError>("{}: the probability must be above 0 and at most 1, not {}", caller,
                     probability);
  }
  if (!callback.on_begin && !callback.on_end) {
    fail<ValueError>("{}: give on_begin, on_end or both", caller);
  }
  return add_listener(std::make_shared<CallbackListener>(std::move(callback)), threads,
                      probability);
}

}  // namespace

HookHandle add_global_callback(Callback callback) {
  return add("add_global_callback", std::move(callback), Threads::all);
}

HookHandle add_thread_callback(Callback callback) {
  return add("add_thread_callback", std::move(callback), Threads::this_one);
}

RecordFunction::RecordFunction(std::string_view name) {
  if (observer() != nullptr && !is_unobserved) {
    range_ = std::make_unique<Range>(std::string(name), Scope::user);
  }
}

RecordFunction::~RecordFunction() {
  if (range_) {
    range_->end_quietly(std::uncaught_exceptions() > range_->exceptions_at_begin);
  }
}

void RecordFunction::end(bool failed) {
  if (const std::unique_ptr<Range> range = std::move(range_)) {
    range->end(failed);
  }
}

}  // namespace tenon::profiler
