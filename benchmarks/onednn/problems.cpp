#include "onednn/problems.hpp"

#include <fmt/format.h>

#include <tenon/tenon.hpp>

namespace bench {
namespace {

using tenon::MemoryFormat;
using tenon::Tensor;

struct MatmulShape {
  int64_t m, k, n;
  bool a_transposed = false;
  bool b_transposed = false;
  int64_t batch = 1;
};

constexpr MatmulShape kMatmuls[] = {
    {512, 512, 512},
    {1024, 1024, 1024},
    {2048, 2048, 2048},
    {1001, 777, 1333},
    {.m = 512, .k = 768, .n = 3072, .b_transposed = true},  // a linear layer
    {.m = 3072, .k = 512, .n = 768, .a_transposed = true},  // its weight's gradient
    {.m = 197, .k = 64, .n = 197, .batch = 96},
};

struct ConvolutionShape {
  int64_t batch, inputs, outputs, height, width, kernel;
  int64_t stride = 1;
  int64_t groups = 1;
};

constexpr ConvolutionShape kConvolutions[] = {
    {8, 3, 64, 224, 224, 7, 2},  // four layers of ResNet-50
    {8, 64, 64, 56, 56, 3},
    {8, 256, 64, 56, 56, 1},
    {16, 256, 256, 14, 14, 3},
    {7, 37, 83, 45, 29, 5},
    {.batch = 16,
     .inputs = 96,
     .outputs = 96,
     .height = 56,
     .width = 56,
     .kernel = 3,
     .groups = 96},
};

Tensor random_matrices(int64_t batch, int64_t height, int64_t width, bool transposed) {
  const Tensor all = transposed ? tenon::randn({batch, width, height}).transpose(1, 2)
                                : tenon::randn({batch, height, width});
  return batch == 1 ? all[0] : all;
}

Problem matmul_problem(const MatmulShape& shape) {
  const Tensor a = random_matrices(shape.batch, shape.m, shape.k, shape.a_transposed);
  const Tensor b = random_matrices(shape.batch, shape.k, shape.n, shape.b_transposed);
  const Tensor out = random_matrices(shape.batch, shape.m, shape.n, false);
  return {.flops = 2 * static_cast<double>(out.numel() * shape.k),
          .tenon = [=] { return matmul(a, b).contiguous(); },
          .peer_methods = matmul_methods(a, b, out),
          .peer_output = out};
}

Problem convolution_problem(const ConvolutionShape& shape, MemoryFormat format, Pass pass) {
  const auto random = [&](tenon::IntArrayRef sizes) {
    return tenon::randn(sizes).contiguous(format);
  };
  const int64_t padding = shape.kernel / 2;
  const Tensor x = random({shape.batch, shape.inputs, shape.height, shape.width});
  const Tensor weight =
      random({shape.outputs, shape.inputs / shape.groups, shape.kernel, shape.kernel});
  const auto forward = [=] {
    return conv2d(x, weight, {}, shape.stride, padding, 1, shape.groups);
  };
  const Tensor grad = random(forward().sizes());

  Problem problem{.flops = 2 * static_cast<double>(grad.numel() * weight[0].numel())};
  Convolution job{pass, x, weight, grad, shape.stride, padding, shape.groups};
  Tensor& output = pass == Pass::forward          ? job.y
                   : pass == Pass::backward_input ? job.x
                                                  : job.weight;
  if (pass == Pass::forward) {
    problem.tenon = [=] { return forward().contiguous(format); };
  } else {
    const Tensor leaf = output.requires_grad_();
    problem.tenon = [=, y = forward()] {
      return tenon::autograd::grad({y}, {leaf}, {grad}, /*retain_graph=*/true)[0].contiguous(
          format);
    };
  }
  problem.peer_output = output = random(output.sizes());
  problem.peer_methods = convolution_methods(job);
  return problem;
}

std::string name_of(const MatmulShape& shape) {
  return fmt::format("matmul {}{}x{}x{}{}{}",
                     shape.batch == 1 ? "" : fmt::format("{} of ", shape.batch), shape.m, shape.k,
                     shape.n, shape.a_transposed ? " A'" : "", shape.b_transposed ? " B'" : "");
}

std::string name_of(const ConvolutionShape& shape, MemoryFormat format, Pass pass) {
  constexpr const char* kPasses[] = {"forward", "grad input", "grad weight"};
  return fmt::format(
      "conv {}x{}x{}x{} o{} k{}{}{} {} {}", shape.batch, shape.inputs, shape.height, shape.width,
      shape.outputs, shape.kernel, shape.stride == 1 ? "" : fmt::format(" s{}", shape.stride),
      shape.groups == 1 ? "" : fmt::format(" g{}", shape.groups),
      format == MemoryFormat::Contiguous ? "nchw" : "nhwc", kPasses[static_cast<int>(pass)]);
}

}  // namespace

std::vector<Row> rows() {
  std::vector<Row> all;
  for (const MatmulShape& shape : kMatmuls) {
    all.push_back({name_of(shape), [=] { return matmul_problem(shape); }});
  }
  for (const ConvolutionShape& shape : kConvolutions) {
    for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast}) {
      for (const Pass pass : {Pass::forward, Pass::backward_input, Pass::backward_weight}) {
        all.push_back({name_of(shape, format, pass),
                       [=] { return convolution_problem(shape, format, pass); }});
      }
    }
  }
  return all;
}

}  // namespace bench
