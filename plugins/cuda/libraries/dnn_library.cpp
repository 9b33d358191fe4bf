#include "libraries/dnn_library.hpp"

#include <algorithm>

#include "base/device.hpp"
#include "base/status.hpp"

namespace tenon::gpu {
namespace {

std::vector<cudnnBackendDescriptor_t> natives(std::span<const DnnDescriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> all(descriptors.size());
  std::ranges::transform(descriptors, all.begin(), &DnnDescriptor::native);
  return all;
}

}  // namespace

void Dnn::check(cudnnStatus_t status) const {
  if (status != CUDNN_STATUS_SUCCESS) {
    fail(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? TENON_OUT_OF_MEMORY
                                                                        : TENON_FAILED,
         (std::string("cuDNN: ") + GetErrorString(status)).c_str());
  }
}

std::pair<cudnnHandle_t, std::unique_lock<std::mutex>> Dnn::borrow(const TenonCall& call) {
  std::unique_lock finding(mutex_);
  Handle& handle = handles_[{call.device->index, call.stream->arrivals}];
  finding.unlock();
  std::unique_lock using_it(handle.mutex);
  if (handle.native == nullptr && Create(&handle.native) != CUDNN_STATUS_SUCCESS) {
    handle.native = nullptr;
  } else {
    check(SetStream(handle.native, call.stream->native));
  }
  return {handle.native, std::move(using_it)};
}

DnnDescriptor::DnnDescriptor(const Dnn& dnn, cudnnBackendDescriptorType_t kind) {
  cudnnBackendDescriptor_t made = nullptr;
  dnn.check(dnn.BackendCreateDescriptor(kind, &made));
  state_ = std::make_shared<State>();
  state_->dnn = &dnn;
  state_->native = made;
}

DnnDescriptor& DnnDescriptor::set(Name name, Type type, size_t count, const void* values) {
  const Dnn& dnn = *state_->dnn;
  dnn.check(dnn.BackendSetAttribute(native(), name, type, static_cast<int64_t>(count), values));
  return *this;
}

DnnDescriptor& DnnDescriptor::set(Name name, const std::vector<int>& integers) {
  const std::vector<int64_t> wide(integers.begin(), integers.end());
  return set(name, CUDNN_TYPE_INT64, wide.size(), wide.data());
}

DnnDescriptor& DnnDescriptor::set(Name name, std::span<const DnnDescriptor> others) {
  for (const DnnDescriptor& other : others) {
    state_->given.push_back(other.state_);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, others.size(),
             static_cast<const void*>(natives(others).data()));
}

DnnDescriptor& DnnDescriptor::finalized() {
  state_->dnn->check(state_->dnn->BackendFinalize(native()));
  return *this;
}

bool DnnDescriptor::try_to_finalize() {
  return state_->dnn->BackendFinalize(native()) == CUDNN_STATUS_SUCCESS;
}

std::vector<DnnDescriptor> DnnDescriptor::get(Name name, cudnnBackendDescriptorType_t kind,
                                              size_t most) const {
  std::vector<DnnDescriptor> found;
  while (found.size() < most) {
    found.emplace_back(*state_->dnn, kind).state_->given.push_back(state_);
  }
  const size_t count =
      read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(natives(found).data()));
  found.erase(found.begin() + static_cast<ptrdiff_t>(count), found.end());
  return found;
}

size_t DnnDescriptor::read(Name name, Type type, size_t most, void* values) const {
  const Dnn& dnn = *state_->dnn;
  int64_t count = 0;
  dnn.check(
      dnn.BackendGetAttribute(native(), name, type, static_cast<int64_t>(most), &count, values));
  return std::min(static_cast<size_t>(count), most);
}

}  // namespace tenon::gpu
