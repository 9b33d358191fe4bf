// A convolution as a graph of cuDNN's, and the engine that runs it.
#pragma once

#include <optional>

#include "libraries/descriptions.hpp"
#include "libraries/dnn_library.hpp"

namespace tenon::gpu {

enum class DnnBias : uint8_t {
  none,
  fused,      ///< a node of the graph, which adds it before the result is rounded
  in_output,  ///< the output holds it, and the convolution adds to that
};

struct DnnRequest {
  uint32_t op;
  uint32_t dtype;  ///< of the operands that cuDNN gets
  bool allows_tf32;
  DnnBias bias;
};

/// Each is aligned to 16 bytes.
struct DnnAddresses {
  void* x;
  void* weight;
  void* y;
  void* bias;
  void* workspace;
};

class DnnPlan {
 public:
  /// Takes the first of cuDNN's suggestions that is deterministic and adds up plain products: the
  /// Winograd and Fourier engines lose digits, and spread a NaN beyond its windows.
  static std::optional<DnnPlan> choose(const Dnn& dnn, cudnnHandle_t handle,
                                       const DnnConvolution& shapes, const DnnRequest& request);

  const DnnRequest& request() const { return request_; }
  size_t workspace_bytes() const { return workspace_bytes_; }
  /// For one thread at a time.
  void run(const Dnn& dnn, cudnnHandle_t handle, const DnnAddresses& addresses) const;

 private:
  DnnPlan(DnnDescriptor plan, const DnnRequest& request, size_t workspace_bytes)
      : plan_(std::move(plan)), request_(request), workspace_bytes_(workspace_bytes) {}

  DnnDescriptor plan_;
  DnnRequest request_;
  size_t workspace_bytes_;
};

}  // namespace tenon::gpu
