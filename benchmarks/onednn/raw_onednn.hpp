// The peer: oneDNN called directly. It is given every way to do a job that a careful user would
// try, with all that can be made beforehand already made.
#pragma once

#include <functional>
#include <string>
#include <tenon/tensor.hpp>
#include <vector>

namespace bench {

/// One way to do a job. It reads the inputs where they lie, and fills the output as that is laid
/// out, so `run` includes any reorders. The tensors must outlive it.
struct Method {
  std::string name;
  std::function<void()> run;
};

enum class Pass : uint8_t { forward, backward_input, backward_weight };

/// The pass says which tensor is the output. In a backward pass, that one and `y` hold gradients.
struct Convolution {
  Pass pass;
  tenon::Tensor x;
  tenon::Tensor weight;
  tenon::Tensor y;
  int64_t stride;
  int64_t padding;
  int64_t groups;
};

/// These use as many threads as OpenMP allows when they are called.
std::vector<Method> matmul_methods(const tenon::Tensor& a, const tenon::Tensor& b,
                                   const tenon::Tensor& out);
std::vector<Method> convolution_methods(const Convolution& job);

std::string onednn_version();

}  // namespace bench
