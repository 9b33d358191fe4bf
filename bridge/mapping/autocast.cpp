// One boxed kernel serves every op: PyTorch's own wrappers take a minute to compile.
#include "mapping/autocast.hpp"

#include <ATen/autocast_mode.h>

#include "device/devices.hpp"

namespace tenon::bridge {
namespace {

enum class Policy : uint8_t { lower, float32, float32_unless_told, widest };

template <class Change>
void change_tensors(c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    value = change(value.toTensor());
  } else if (value.isTensorList()) {
    std::vector<at::Tensor> list = value.toTensorVector();
    std::ranges::transform(list, list.begin(), change);
    value = std::move(list);
  }
}

template <Policy kPolicy>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
  const size_t count = op.schema().arguments().size();
  const std::span values(stack->end() - static_cast<ptrdiff_t>(count), count);
  const std::optional<int> told = kPolicy == Policy::float32_unless_told
                                      ? op.schema().argumentIndexWithName("dtype")
                                      : std::nullopt;
  if (told) {
    if (values[*told].isNone() && at::autocast::is_eligible(values[0].toTensor(), kDeviceType)) {
      values[*told] = c10::kFloat;
    }
  } else {
    c10::ScalarType dtype = kPolicy == Policy::lower || kPolicy == Policy::widest
                                ? at::autocast::get_autocast_dtype(kDeviceType)
                                : c10::kFloat;
    if constexpr (kPolicy == Policy::widest) {
      for (c10::IValue& value : values) {
        change_tensors(value, [&](const at::Tensor& tensor) {
          dtype = at::autocast::prioritize(dtype, tensor, kDeviceType);
          return tensor;
        });
      }
    }
    for (c10::IValue& value : values) {
      change_tensors(value, [&](const at::Tensor& tensor) {
        return at::autocast::cached_cast(dtype, tensor, kDeviceType);
      });
    }
  }
  op.callBoxed(stack);
}

template <Policy kPolicy>
void apply_policy(torch::Library& aten, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<cast_and_call<kPolicy>>());
  }
}

}  // namespace

#define TENON_OVERLOAD_NAME(op, ...) (#op __VA_OPT__("." #__VA_ARGS__)),

void register_autocast(torch::Library& aten) {
  apply_policy<Policy::lower>(aten, {AT_FORALL_LOWER_PRECISION_FP(TENON_OVERLOAD_NAME)});
  apply_policy<Policy::float32>(aten, {AT_FORALL_FP32(TENON_OVERLOAD_NAME)});
  apply_policy<Policy::float32>(aten,
                                {"norm.Scalar", "norm.ScalarOpt_dim", "binary_cross_entropy"});
  apply_policy<Policy::float32_unless_told>(aten,
                                            {AT_FORALL_FP32_SET_OPT_DTYPE(TENON_OVERLOAD_NAME)});
  apply_policy<Policy::widest>(aten, {AT_FORALL_PROMOTE(TENON_OVERLOAD_NAME)});
}

}  // namespace tenon::bridge
