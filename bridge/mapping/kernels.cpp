#include "mapping/kernels.hpp"

#include <ATen/Context.h>
#include <ATen/native/Resize.h>

#include <map>
#include <ranges>
#include <tenon/determinism.hpp>
#include <tenon/profiler.hpp>

#include "device/generators.hpp"
#include "device/tensors.hpp"
#include "dispatch/observer.hpp"
#include "errors.hpp"
#include "mapping/fallback.hpp"
#include "mapping/stack_arguments.hpp"
#include "ops/generator.hpp"
#include "ops/window.hpp"

namespace tenon::bridge {
namespace {

class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(const Row& row, const c10::OperatorHandle& op)
      : run_(row.run),
        schema_(op.schema()),
        is_random_(op.hasTag(at::Tag::nondeterministic_seeded)),
        keeps_order_(op.hasTag(at::Tag::pointwise) ||
                     schema_.name().starts_with("aten::_scaled_dot_product")) {
    if (is_in_place(schema_)) {
      targets_.push_back(0);
    }
    for (size_t i = 0; i < schema_.arguments().size(); ++i) {
      if (schema_.arguments()[i].is_out()) {
        targets_.push_back(i);
      }
    }
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    try {
      guarded(schema_.name(), [&] { call(*stack); });
    } catch (const Declined& declined) {
      fall_back(op, stack, declined.reason);
    }
  }

 private:
  using Values = c10::ArrayRef<c10::IValue>;

  void call(torch::jit::Stack& stack) const {
    const BelowLayers below;
    follow_settings();
    std::optional<profiler::RecordFunction> range;
    if (observer() != nullptr) {
      range.emplace(schema_.name());
    }
    const Values values = torch::jit::last(stack, schema_.arguments().size());
    const Device device = device_among(values);
    StackArguments arguments(schema_, values, device);
    Returned results = is_random_ ? draw(arguments, values, device) : run_(arguments);

    c10::SmallVector<c10::IValue, 4> returned;
    for (size_t i = 0; i < schema_.returns().size(); ++i) {
      if (i < targets_.size()) {
        const at::Tensor& target = values[targets_[i]].toTensor();
        if (results[i].defined() && !results[i].is_same(arguments.written())) {
          write(arguments, std::move(results[i]), target);
        }
        returned.emplace_back(target);
      } else if (schema_.returns()[i].type()->kind() == c10::TypeKind::BoolType) {
        returned.emplace_back(results[i].item<bool>());
      } else {
        returned.emplace_back(results[i].defined() ? owned(std::move(results[i]), values)
                                                   : at::Tensor());
      }
    }
    torch::jit::drop(stack, values.size());
    std::ranges::move(returned, std::back_inserter(stack));
  }

  Returned draw(StackArguments& arguments, Values values, Device device) const {
    const auto* const given = std::ranges::find_if(values, &c10::IValue::isGenerator);
    const DrawingFrom drawing(
        &numbers_of(given != values.end() ? given->toGenerator() : generator_of(device)));
    return run_(arguments);
  }

  void write(const StackArguments& arguments, Tensor result, const at::Tensor& target) const {
    // A sequence, such as arange's, fills an `out` of any shape that has room for just that.
    if (result.dim() == 1 && result.numel() == target.numel() &&
        schema_.arguments()[0].type()->kind() == c10::TypeKind::NumberType) {
      result = result.reshape(dims(target.sizes()));
    } else if (!is_in_place(schema_)) {
      at::native::resize_output(target, dims(result.sizes()));
    }
    const Tensor into = arguments.on_device(target);
    deliver(schema_.name(), std::move(result), in_place(into));
  }

  /// Programs call view() on what PyTorch gives them contiguous, and a result of Tenon's may have
  /// any strides, or be one of the inputs.
  at::Tensor owned(Tensor result, Values values) const {
    const auto suggests_channels_last = [](const c10::IValue& value) {
      return value.isTensor() && value.toTensor().defined() &&
             value.toTensor().suggest_memory_format() != c10::MemoryFormat::Contiguous;
    };
    const bool fits =
        result.is_contiguous() || (keeps_order_ && is_dense(result)) ||
        (is_channels_last(result) && std::ranges::any_of(values, suggests_channels_last));
    const bool ascends = std::ranges::all_of(result.strides(), [](int64_t s) { return s >= 0; });
    if (!fits || !ascends || !take_sole_ownership(result)) {
      result = result.clone(fits && ascends ? MemoryFormat::Preserve : MemoryFormat::Contiguous);
    }
    return handed_over(result);
  }

  const std::function<Returned(Arguments&)> run_;
  const c10::FunctionSchema& schema_;
  const bool is_random_;
  /// Whether PyTorch, too, lays the result out as the inputs are.
  const bool keeps_order_;
  /// The arguments that take the results.
  std::vector<size_t> targets_;
};

std::string input_types(const c10::OperatorHandle& op) {
  std::string types;
  for (const c10::Argument& argument : op.schema().arguments()) {
    types += argument.is_out() ? "" : argument.type()->str() + ",";
  }
  return types;
}

}  // namespace

void follow_settings() {
  static std::atomic<int> followed = static_cast<int>(c10::kFloat) << 2;
  const at::Context& context = at::globalContext();
  const c10::ScalarType dtype = c10::get_default_dtype_as_scalartype();
  const bool strict = context.deterministicAlgorithms();
  const bool warns = context.deterministicAlgorithmsWarnOnly();
  const int now = static_cast<int>(dtype) << 2 | int{strict} << 1 | int{warns};
  if (now != followed.load(std::memory_order_acquire)) [[unlikely]] {
    set_default_dtype(dtype_on(host_device(), dtype).value_or(kFloat32));
    use_deterministic_algorithms(strict, warns);
    followed.store(now, std::memory_order_release);
  }
}

void register_table(torch::Library& aten) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::map<std::string, std::vector<c10::OperatorHandle>> overloads;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name)) {
      overloads[name.name].push_back(*op);
    }
  }
  // A kernel for a composite op would take its derivative away.
  const auto is_composite = [](const c10::OperatorHandle& op) {
    return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
           !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  };
  for (const Row& row : table()) {
    for (const auto word : std::views::split(row.names, ' ')) {
      const c10::OperatorName name =
          torch::jit::parseName("aten::" + std::string(word.begin(), word.end()));
      const std::optional<c10::OperatorHandle> named = dispatcher.findSchema(name);
      TORCH_CHECK(named && !is_composite(*named), "no kernel can be registered for ", name);
      for (const std::string& form : {name.name, name.name + "_"}) {
        for (const c10::OperatorHandle& op : overloads[form]) {
          if (input_types(op) == input_types(*named) && !is_composite(op)) {
            aten.impl(c10::toString(op.operator_name()).c_str(),
                      torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(row, op)));
          }
        }
      }
    }
  }
}

}  // namespace tenon::bridge
