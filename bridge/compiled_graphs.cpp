#include "compiled_graphs.hpp"

#include <torch/library.h>

#include <map>
#include <mutex>

#include "compile/specialization.hpp"
#include "device/devices.hpp"
#include "device/memory.hpp"
#include "device/running_capture.hpp"
#include "device/tensors.hpp"
#include "errors.hpp"
#include "mapping/kernels.hpp"

namespace tenon::bridge {
namespace {

using detail::NotCapturable;
using detail::Specialization;

constexpr std::string_view kCompiledGraph = "a compiled graph";

/// Throws NotCapturable for one that Tenon's ops cannot use as it is.
std::vector<Tensor> handles_of(at::TensorList tensors) {
  std::vector<Tensor> handles;
  handles.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.is_privateuseone() || tensor.is_neg() || tensor._is_zerotensor()) {
      throw NotCapturable(
          "it takes or gives a tensor that is negated lazily, or not on the device");
    }
    const Device device = device_at(tensor.device());
    const std::optional<DType> dtype = dtype_on(device, tensor.scalar_type());
    if (!dtype) {
      throw NotCapturable(c10::str(device.str(), " has no ", name_of(tensor.scalar_type())));
    }
    handles.push_back(seen_by_tenon(tensor, *dtype));
  }
  return handles;
}

/// By the numbers that Python holds.
class Specializations {
 public:
  int64_t add(std::shared_ptr<const Specialization> graph) {
    const std::scoped_lock lock(mutex_);
    return all_.emplace(++last_, std::move(graph)).first->first;
  }
  std::shared_ptr<const Specialization> find(int64_t number, bool removes = false) {
    const std::scoped_lock lock(mutex_);
    const auto found = all_.find(number);
    TORCH_CHECK(found != all_.end(), "there is no compiled graph ", number);
    return removes ? all_.extract(found).mapped() : found->second;
  }

 private:
  std::mutex mutex_;
  int64_t last_ = 0;
  std::map<int64_t, std::shared_ptr<const Specialization>> all_;
};

Specializations& specializations() {
  static auto* const instance = new Specializations;
  return *instance;
}

/// Returns why it cannot, or nothing.
std::string begin_graph(at::TensorList inputs) {
  const BelowLayers below;
  return guarded(kCompiledGraph, [&]() -> std::string {
    follow_settings();
    try {
      begin_capture(handles_of(inputs));
    } catch (const NotCapturable& reason) {
      return reason.what();
    }
    return "";
  });
}

void cancel_graph() {
  const BelowLayers below;
  abandon_capture("it was cancelled");
}

/// The graph's number, or 0 and the reason.
std::tuple<int64_t, std::string> finish_graph(at::TensorList results) {
  const BelowLayers below;
  return guarded(kCompiledGraph, [&]() -> std::tuple<int64_t, std::string> {
    detail::Captured captured;
    try {
      captured = finish_capture(handles_of(results));
    } catch (const NotCapturable& reason) {
      return {0, reason.what()};
    }
    return {specializations().add(std::make_shared<Specialization>(std::move(captured))), ""};
  });
}

/// Tensors in one memory share a storage and a version, as those that PyTorch's ops give would.
std::vector<at::Tensor> hand_back(const std::vector<Tensor>& results, at::TensorList inputs,
                                  const std::vector<Tensor>& handles) {
  std::unordered_map<const detail::Storage*, const at::Tensor*> owners;
  for (size_t i = 0; i < inputs.size(); ++i) {
    owners.emplace(detail::impl(handles[i]).storage.get(), &inputs[i]);
  }
  std::vector<at::Tensor> given(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto [entry, is_new] = owners.emplace(detail::impl(results[i]).storage.get(), &given[i]);
    if (is_new) {
      given[i] = handed_over(results[i]);
      continue;
    }
    const at::Tensor& owner = *entry->second;
    given[i] = seen_by_pytorch(results[i], owner.storage(),
                               place_of(owner.storage().data_ptr()).byte_offset);
    if (!owner.is_inference() && !given[i].is_inference()) {
      given[i].unsafeGetTensorImpl()->set_version_counter(
          owner.unsafeGetTensorImpl()->version_counter());
    }
  }
  return given;
}

/// The results, or else which guard has failed.
std::tuple<std::vector<at::Tensor>, std::string> replay(int64_t number, at::TensorList inputs) {
  const BelowLayers below;
  return guarded(kCompiledGraph, [&]() -> std::tuple<std::vector<at::Tensor>, std::string> {
    follow_settings();
    if (const std::string_view obstacle = detail::Capture::obstacle(); !obstacle.empty()) {
      return {std::vector<at::Tensor>(), std::string(obstacle)};
    }
    std::vector<Tensor> handles;
    try {
      handles = handles_of(inputs);
    } catch (const NotCapturable& reason) {
      return {std::vector<at::Tensor>(), reason.what()};
    }
    detail::Mismatch why;
    if (const auto results = specializations().find(number)->run(handles, &why)) {
      return {hand_back(*results, inputs, handles), ""};
    }
    return {std::vector<at::Tensor>(),
            why.input < 0 ? why.text : c10::str("tensor ", why.input, " ", why.text)};
  });
}

std::string describe_graph(int64_t number) { return specializations().find(number)->describe(); }

void release_graph(int64_t number) { specializations().find(number, /*removes=*/true); }

}  // namespace

void register_compiled_graphs() {
  // It is never destroyed, which would remove its ops.
  auto& ops =
      *new torch::Library(torch::Library::DEF, "tenon_graphs", std::nullopt, __FILE__, __LINE__);
  ops.def("begin", begin_graph);
  ops.def("cancel", cancel_graph);
  ops.def("finish", finish_graph);
  ops.def("replay", replay);
  ops.def("describe", describe_graph);
  ops.def("release", release_graph);
}

}  // namespace tenon::bridge
