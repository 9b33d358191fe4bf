// The only file that includes libtorch, whose headers are slow to compile.
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>
#include <c10/core/InferenceMode.h>
#include <torch/version.h>

#include "overhead/workloads.hpp"

namespace bench {
namespace {

struct Libtorch {
  using Tensor = at::Tensor;
  using InferenceMode = c10::InferenceMode;

  static Tensor tensor(const std::vector<float>& elements) { return at::tensor(elements); }
  static Values values(const Tensor& x) {
    const Tensor dense = x.contiguous();
    const float* first = dense.const_data_ptr<float>();
    return {x.sizes().vec(), {first, first + dense.numel()}};
  }
  static void drop_grad(const Tensor& x) { x.mutable_grad().reset(); }
};

}  // namespace

std::vector<Workload> libtorch_workloads() {
  at::set_num_threads(1);
  return workloads<Libtorch>();
}

std::string libtorch_version() { return TORCH_VERSION; }

}  // namespace bench
