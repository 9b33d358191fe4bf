// The library's one entry point. Nothing happens as it loads, as an error there would end the
// process.
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <tenon/plugin.h>

#include "compiled_graphs.hpp"
#include "device/devices.hpp"
#include "device/memory.hpp"
#include "device/storage_ops.hpp"
#include "mapping/autocast.hpp"
#include "mapping/fallback.hpp"
#include "mapping/kernels.hpp"

namespace tenon::bridge {
namespace {

/// Off CUDA, flash attention is the op that PyTorch names for the CPU. It has Tenon's operands.
int64_t choose_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const std::optional<at::Tensor>& mask, double dropout_p, bool /*causal*/,
                         std::optional<double> /*scale*/, bool grouped) {
  const auto fits = [&](const at::Tensor& x) {
    return x.dim() == 4 && x.numel() != 0 && x.size(0) == query.size(0) &&
           x.size(1) == (grouped && !x.is_same(query) ? key : query).size(1);
  };
  const bool masks = mask && mask->defined();
  const bool fuses = at::globalContext().userEnabledFlashSDP() && dropout_p == 0 && fits(query) &&
                     fits(key) && fits(value) && query.size(1) % key.size(1) == 0 &&
                     (!masks || (!mask->requires_grad() && mask->dim() <= 4 &&
                                 (mask->dtype() == c10::kBool || mask->dtype() == query.dtype())));
  return static_cast<int64_t>(fuses ? at::SDPBackend::flash_attention : at::SDPBackend::math);
}

void fall_back_unmapped(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  fall_back(op, stack, "the bridge to PyTorch has no mapping for it");
}

/// It is never destroyed, which would remove its kernels.
torch::Library& library(const char* name, c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name, key, __FILE__, __LINE__);
}

void register_all() {
  register_devices();
  c10::SetAllocator(kDeviceType, &device_allocator());

  torch::Library& aten = library("aten", c10::DispatchKey::PrivateUse1);
  register_storage_ops(aten, library("aten", c10::DispatchKey::CPU));
  register_table(aten);
  library("_", c10::DispatchKey::PrivateUse1)
      .fallback(torch::CppFunction::makeFromBoxedFunction<fall_back_unmapped>());
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);

  register_autocast(library("aten", c10::DispatchKey::AutocastPrivateUse1));
  library("_", c10::DispatchKey::AutocastPrivateUse1)
      .fallback(torch::CppFunction::makeFallthrough());

  register_compiled_graphs();
}

}  // namespace
}  // namespace tenon::bridge

/// Returns null, or what went wrong.
extern "C" TENON_EXPORT const char* tenon_register_with_pytorch() {
  static const std::string failure = []() -> std::string {
    try {
      tenon::bridge::register_all();
    } catch (const c10::Error& error) {
      return error.what_without_backtrace();
    } catch (const std::exception& error) {
      return error.what();
    }
    return "";
  }();
  return failure.empty() ? nullptr : failure.c_str();
}
