// Below the layers: which way a call goes, and the shortcut for the commonest one.
#include "dispatch/carried.hpp"
#include "dispatch/determinism.hpp"
#include "dispatch/dispatch.hpp"
#include "dispatch/general_path.hpp"
#include "dispatch/launch.hpp"
#include "dispatch/observer.hpp"
#include "dispatch/outputs.hpp"

namespace tenon::detail {

std::array<LayerFunction, kLayerCount> layer_functions;
bool (*execute_batched)(const Call& call) = nullptr;
constinit std::atomic<Observer*> installed_observer = nullptr;
constinit thread_local bool is_unobserved = false;

namespace {

/// The shortcut for the commonest call: an elementwise op on contiguous tensors of one shape, dtype
/// and device, or numbers that change none of these, with a new output or in place. Returns false,
/// having done nothing, for any other. It decides nothing that the general path would not.
bool try_uniform(const Call& call) {
  const Op& op = call.op;
  if (op.needs_output || op.shape != nullptr || call.outputs.size() != 1 || !call.in(0).defined()) {
    return false;
  }
  const TensorImpl& first = impl(call.in(0));
  const DType dtype = first.dtype;
  if (first.device == nullptr || first.numel == 0 || !contains(op.dtypes, dtype)) {
    return false;
  }
  const auto kernels = first.device->kernels(op.id, dtype);
  if (kernels.empty()) {
    return false;
  }
  const TenonKernel& kernel = *kernels[0];
  Tensor& output = call.out();
  const bool in_place = output.defined();
  if (in_place && (!output.is_same(call.in(0)) || op.outputs[0].dtype ||
                   (first.inference && !thread_state.inference) || first.storage->is_borrowed() ||
                   (kernel.flags & TENON_KERNEL_IN_PLACE) == 0)) {
    return false;
  }
  if (kernel.alignment != 1 || first.rank > kernel.max_rank ||
      kernel.layout == TENON_LAYOUT_WHOLE || (kernel.flags & kNeedsConsent) != 0) {
    return false;
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.in(i).defined() || !has_dtype_of_call(op.inputs[i])) {
      return false;
    }
    const TensorImpl& input = impl(call.in(i));
    if (input.device == nullptr) {
      if (dtype < kFloat32 || is_carried(input.dtype) ||
          (kernel.flags & TENON_KERNEL_SCALARS) == 0) {
        return false;
      }
    } else if (!input.contiguous ||
               (&input != &first && (input.device != first.device || input.dtype != dtype ||
                                     input.shape() != first.shape() ||
                                     (in_place && (input.storage.get() == first.storage.get() ||
                                                   input.storage->is_borrowed()))))) {
      return false;
    }
  }

  if (in_place) {
    first.storage->note_write();
  } else {
    output = allocate(*first.device, op.output_dtype(0, dtype), first.shape());
  }
  const Job job{call, *first.device, dtype, in_place};
  if (!launch(kernel, job)) [[unlikely]] {
    route({call, *first.device, dtype, in_place, &kernel});
  }
  return true;
}

void execute_composite(const Call& call) {
  Results results = call.op.decompose(call);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.out(i).defined()) {
      deliver(call.op.name, std::move(results[i]), {&call.out(i), call.resizes_outputs});
    } else {
      call.out(i) = std::move(results[i]);
    }
  }
}

void show_operands(const Call& call) {
  std::ranges::for_each(call.inputs, show_to_recorder);
  for (const Tensor* output : call.outputs) {
    show_to_recorder(*output);
  }
}

// These four are kept apart, so that choosing among them needs no stack frame.

[[gnu::noinline]] void execute_on_kernels(const Call& call) {
  if (!execute_carried(call)) {
    execute_in_general(call);
  }
}

[[gnu::noinline]] void execute_elementwise(const Call& call) {
  if (recorder() != nullptr || !try_uniform(call)) {
    execute_on_kernels(call);
  }
}

[[gnu::noinline]] void execute_without_kernels(const Call& call) {
  if (call.op.kind != OpKind::core) {
    execute_composite(call);
  } else if (!execute_carried(call)) {
    call.op.run(call);
  }
}

[[gnu::noinline]] void execute_with_onlookers(const Call& call) {
  if (Batch::any_exists() && execute_batched(call)) {
    return;
  }
  if (recorder() != nullptr) {
    show_operands(call);
  }
  if (Observer* const watching = observer()) {
    watching->execute(call);
  } else {
    execute_unobserved(call);
  }
}

}  // namespace

[[gnu::flatten]] void execute(const Call& call) {
  if (Batch::any_exists() || recorder() != nullptr || observer() != nullptr) [[unlikely]] {
    execute_with_onlookers(call);
  } else {
    execute_unobserved(call);
  }
}

void execute_unobserved(const Call& call) {
  const Op& op = call.op;
  if (op.has_kernels()) [[likely]] {
    op.family == Family::elementwise ? execute_elementwise(call) : execute_on_kernels(call);
  } else if (op.kind == OpKind::core && op.family == Family::other) {
    op.run(call);  // A view is the same for every dtype.
  } else {
    execute_without_kernels(call);
  }
}

}  // namespace tenon::detail
