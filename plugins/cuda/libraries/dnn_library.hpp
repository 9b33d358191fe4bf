// cuDNN itself: its functions, a handle for each stream, and the descriptors of its graph API.
#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "libraries/shared_library.hpp"

namespace tenon::gpu {

class Dnn : public SharedLibrary {
 public:
  Dnn() : SharedLibrary("libcudnn.so." + std::to_string(CUDNN_MAJOR)) {}

  LIBRARY_FUNCTION(cudnn, BackendCreateDescriptor);
  LIBRARY_FUNCTION(cudnn, BackendDestroyDescriptor);
  LIBRARY_FUNCTION(cudnn, BackendExecute);
  LIBRARY_FUNCTION(cudnn, BackendFinalize);
  LIBRARY_FUNCTION(cudnn, BackendGetAttribute);
  LIBRARY_FUNCTION(cudnn, BackendSetAttribute);
  LIBRARY_FUNCTION(cudnn, Create);
  LIBRARY_FUNCTION(cudnn, GetErrorString);
  LIBRARY_FUNCTION(cudnn, SetStream);

  void check(cudnnStatus_t status) const;

  /// The handle of the call's stream, which is the caller's until the lock goes. Null if cuDNN
  /// cannot start on this device.
  std::pair<cudnnHandle_t, std::unique_lock<std::mutex>> borrow(const TenonCall& call);

 private:
  /// A handle serves one thread at a time, and keeps memory of its own for the stream's work.
  struct Handle {
    std::mutex mutex;
    cudnnHandle_t native = nullptr;
  };

  std::mutex mutex_;
  /// Destroying a handle waits for the whole device. So it goes to the later stream that inherits
  /// a stream's counters.
  std::map<std::pair<int, const uint32_t*>, Handle> handles_;
};

/// A shared reference to a descriptor. It keeps alive those that it was given.
class DnnDescriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  DnnDescriptor(const Dnn& dnn, cudnnBackendDescriptorType_t kind);

  cudnnBackendDescriptor_t native() const { return state_->native; }

  DnnDescriptor& set(Name name, Type type, size_t count, const void* values);
  template <class Value>
  DnnDescriptor& set(Name name, Type type, const Value& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  DnnDescriptor& set(Name name, const std::vector<int>& integers);
  DnnDescriptor& set(Name name, int64_t integer) { return set(name, CUDNN_TYPE_INT64, integer); }
  DnnDescriptor& set(Name name, std::span<const DnnDescriptor> others);
  DnnDescriptor& set(Name name, const DnnDescriptor& other) { return set(name, {&other, 1}); }

  DnnDescriptor& finalized();
  /// False if cuDNN does not support what the descriptor says.
  bool try_to_finalize();

  template <class Value>
  std::vector<Value> get(Name name, Type type, size_t most) const {
    std::vector<Value> values(most);
    values.resize(read(name, type, values.size(), values.data()));
    return values;
  }
  int64_t integer(Name name) const { return get<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0); }
  /// At most `most` descriptors of this kind.
  std::vector<DnnDescriptor> get(Name name, cudnnBackendDescriptorType_t kind, size_t most) const;

 private:
  struct State {
    ~State() { dnn->BackendDestroyDescriptor(native); }

    const Dnn* dnn = nullptr;
    cudnnBackendDescriptor_t native = nullptr;
    std::vector<std::shared_ptr<State>> given;
  };

  size_t read(Name name, Type type, size_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace tenon::gpu
