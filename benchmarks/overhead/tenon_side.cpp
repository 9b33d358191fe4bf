#include <tenon/tenon.hpp>

#include "overhead/workloads.hpp"

namespace bench {
namespace {

struct Tenon {
  using Tensor = tenon::Tensor;
  using InferenceMode = tenon::InferenceMode;

  static Tensor tensor(const std::vector<float>& elements) { return tenon::tensor(elements); }
  static Values values(const Tensor& x) { return {x.sizes().vec(), x.to_vector<float>()}; }
  static void drop_grad(const Tensor& x) { x.set_grad({}); }
};

}  // namespace

std::vector<Workload> tenon_workloads() {
  tenon::set_num_threads(1);
  return workloads<Tenon>();
}

}  // namespace bench
