// The tiny ops, written once. Both libraries compile this same source.
#pragma once

#include <string>
#include <vector>

#include "harness/results.hpp"
#include "harness/timing.hpp"

namespace bench {

struct Workload {
  std::string name;
  Values result;  ///< of the first call
  Job job;
};

std::vector<Workload> tenon_workloads();
std::vector<Workload> libtorch_workloads();
std::string libtorch_version();

struct NoMode {};

/// `step` runs while a `Mode` is alive. Its result is dropped inside the timed loop.
template <class Library, class Mode = NoMode, class Step>
Workload workload(const std::string& name, const Step& step) {
  const auto job = [step](int64_t count) {
    [[maybe_unused]] const Mode mode;
    for (int64_t i = 0; i < count; ++i) {
      step();
    }
  };
  [[maybe_unused]] const Mode mode;
  return {name, Library::values(step()), job};
}

/// `Library` gives the types Tensor and InferenceMode, and tensor(), values() and drop_grad().
template <class Library>
std::vector<Workload> workloads() {
  using Tensor = typename Library::Tensor;
  const auto ramp = [](int count, float first, float step) {
    std::vector<float> elements(count);
    for (int i = 0; i < count; ++i) {
      elements[i] = first + step * static_cast<float>(i);
    }
    return Library::tensor(elements);
  };
  const Tensor a = ramp(8, -1, 0.3F);
  const Tensor b = ramp(8, 0.5F, -0.2F);
  const Tensor total = ramp(8, 2, 1);
  const Tensor x = ramp(8, 1, 0.1F).requires_grad_();
  const Tensor w = ramp(8, 0.96F, 0.01F).requires_grad_();
  const Tensor p = ramp(16, -2, 0.25F).view({4, 4});
  const Tensor q = ramp(16, 1, -0.1F).view({4, 4});

  const auto chain = [=] {
    Library::drop_grad(x);
    Library::drop_grad(w);
    Tensor y = x;
    for (int i = 0; i < 50; ++i) {
      y = y * w + b;
    }
    y.sum().backward();
    return w.grad();
  };
  return {
      workload<Library>("add", [=] { return a + b; }),
      workload<Library>("in-place add", [=]() -> const Tensor& { return total.add_(b); }),
      workload<Library>("add with grad", [=] { return x + b; }),
      workload<Library, typename Library::InferenceMode>("add in inference mode",
                                                         [=] { return a + b; }),
      workload<Library>("transpose", [=] { return p.transpose(0, 1); }),
      workload<Library>("sum along a dim", [=] { return p.sum(1); }),
      workload<Library>("4x4 matmul", [=] { return p.mm(q); }),
      workload<Library>("100-op chain with backward", chain),
  };
}

}  // namespace bench
