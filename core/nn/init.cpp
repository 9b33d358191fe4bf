#include <cmath>
#include <numbers>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>
#include <tenon/nn/init.hpp>
#include <tenon/operators.hpp>

#include "nn/affine.hpp"
#include "runtime/fail.hpp"

namespace tenon::nn::init {
namespace {

using detail::fail;
using std::numbers::sqrt2;
using std::numbers::sqrt3;

void check_rank(const char* name, const Tensor& tensor, int64_t least, int64_t most = kMaxRank) {
  if (tensor.dim() < least || tensor.dim() > most) {
    fail<ValueError>("{}: needs {} to {} dimensions, not the shape {}", name, least, most,
                     tensor.sizes());
  }
}

/// Only an empty tensor has a fan of 0, and any deviation suits that.
double inverse_root(int64_t fan) { return 1 / std::sqrt(std::max<int64_t>(fan, 1)); }

double xavier_deviation(const Tensor& tensor, double gain) {
  const auto [fan_in, fan_out] = calculate_fan_in_and_fan_out(tensor);
  return gain * sqrt2 * inverse_root(fan_in + fan_out);
}

double kaiming_deviation(const Tensor& tensor, double a, std::string_view mode,
                         std::string_view nonlinearity) {
  if (mode != "fan_in" && mode != "fan_out") {
    fail<ValueError>("the mode must be fan_in or fan_out, not {}", mode);
  }
  const auto [fan_in, fan_out] = calculate_fan_in_and_fan_out(tensor);
  return calculate_gain(nonlinearity, a) * inverse_root(mode == "fan_in" ? fan_in : fan_out);
}

/// Scratch for work that needs more digits than a parameter may have.
TensorOptions precise() { return dtype(kFloat64).device(host_device()); }

}  // namespace

double calculate_gain(std::string_view nonlinearity, std::optional<double> param) {
  const double slope = param.value_or(0.01);
  const std::pair<std::string_view, double> gains[] = {
      {"linear", 1},           {"conv1d", 1},
      {"conv2d", 1},           {"conv3d", 1},
      {"conv_transpose1d", 1}, {"conv_transpose2d", 1},
      {"conv_transpose3d", 1}, {"sigmoid", 1},
      {"tanh", 5.0 / 3},       {"relu", sqrt2},
      {"selu", 0.75},          {"leaky_relu", std::sqrt(2 / (1 + slope * slope))}};
  for (const auto& [name, gain] : gains) {
    if (name == nonlinearity) {
      return gain;
    }
  }
  fail<ValueError>("calculate_gain: {} is no known nonlinearity", nonlinearity);
}

std::pair<int64_t, int64_t> calculate_fan_in_and_fan_out(const Tensor& tensor) {
  check_rank("fan_in and fan_out", tensor, 2);
  int64_t taps = 1;
  for (const int64_t size : tensor.sizes().slice(2)) {
    taps *= size;
  }
  return {tensor.size(1) * taps, tensor.size(0) * taps};
}

Tensor constant_(const Tensor& tensor, Scalar val) {
  const NoGradGuard no_grad;
  return tensor.fill_(val);
}

Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor eye_(const Tensor& tensor) {
  check_rank("eye_", tensor, 2, 2);
  ones_(zeros_(tensor).detach().diagonal());
  return tensor;
}

Tensor dirac_(const Tensor& tensor, int64_t groups) {
  check_rank("dirac_", tensor, 3, 5);
  if (groups < 1 || tensor.size(0) % groups != 0) {
    fail<ValueError>("dirac_: {} channels do not form {} groups", tensor.size(0), groups);
  }
  Tensor centre = zeros_(tensor).detach();
  if (tensor.numel() > 0) {
    while (centre.dim() > 2) {
      centre = centre.select(2, centre.size(2) / 2);
    }
    ones_(centre.unflatten(0, {groups, -1}).diagonal(0, 1, 2));
  }
  return tensor;
}

Tensor uniform_(const Tensor& tensor, double a, double b) {
  const NoGradGuard no_grad;
  return tensor.uniform_(a, b);
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const NoGradGuard no_grad;
  return tensor.normal_(mean, std);
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b) {
  if (!(std > 0 && a <= b)) {
    fail<ValueError>("trunc_normal_: needs std > 0 and a <= b, not {}, {} and {}", std, a, b);
  }
  // Out there erf is too close to 1 to be inverted.
  if (a - mean > 6 * std || mean - b > 6 * std) {
    fail<ValueError>("trunc_normal_: [{}, {}] is over 6 deviations from the mean {}", a, b, mean);
  }
  const NoGradGuard no_grad;
  const double unit = std * sqrt2;
  // In float32 a draw would hit the end of the range now and then, and land on a distant bound.
  const Tensor draws = empty(tensor.sizes(), precise())
                           .uniform_(std::erf((a - mean) / unit), std::erf((b - mean) / unit));
  return tensor.copy_((erfinv(draws) * unit + mean).clamp_min(a).clamp_max(b).to(tensor.dtype()));
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  const double bound = sqrt3 * xavier_deviation(tensor, gain);
  return init::uniform_(tensor, -bound, bound);
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return init::normal_(tensor, 0, xavier_deviation(tensor, gain));
}

Tensor kaiming_uniform_(const Tensor& tensor, double a, std::string_view mode,
                        std::string_view nonlinearity) {
  const double bound = sqrt3 * kaiming_deviation(tensor, a, mode, nonlinearity);
  return init::uniform_(tensor, -bound, bound);
}

Tensor kaiming_normal_(const Tensor& tensor, double a, std::string_view mode,
                       std::string_view nonlinearity) {
  return init::normal_(tensor, 0, kaiming_deviation(tensor, a, mode, nonlinearity));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  check_rank("orthogonal_", tensor, 2);
  if (tensor.numel() == 0) {
    return tensor;
  }
  const NoGradGuard no_grad;
  const int64_t rows = tensor.size(0);
  const int64_t columns = tensor.numel() / rows;
  // Gram-Schmidt over normal vectors is uniform over the orthogonal matrices.
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, precise());
  for (int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor row = basis.narrow(0, i, 1);
    const Tensor earlier = basis.narrow(0, 0, i);
    row.sub_(matmul(matmul(row, earlier.t()), earlier));
    row.div_((row * row).sum().sqrt());
  }
  const Tensor matrix = (rows > columns ? basis.t() : basis) * gain;
  return tensor.copy_(matrix.reshape(tensor.sizes()).to(tensor.dtype()));
}

}  // namespace tenon::nn::init

namespace tenon::detail {

void reset_affine(const Tensor& weight, const Tensor& bias) {
  const int64_t fan_in = nn::init::calculate_fan_in_and_fan_out(weight).first;
  const double bound = fan_in == 0 ? 0 : nn::init::inverse_root(fan_in);
  nn::init::uniform_(weight, -bound, bound);
  if (bias.defined()) {
    nn::init::uniform_(bias, -bound, bound);
  }
}

}  // namespace tenon::detail
