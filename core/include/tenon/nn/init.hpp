// Ways to fill a parameter. Each changes its tensor in place, unrecorded, and returns it.
#pragma once

#include <optional>
#include <string_view>
#include <tenon/tensor.hpp>
#include <utility>

namespace tenon::nn::init {

/// The factor that makes up for what a nonlinearity takes from the variance. `param` is the slope
/// of "leaky_relu".
double calculate_gain(std::string_view nonlinearity, std::optional<double> param = {});
/// How many inputs feed one output of a weight [out, in, ...], and the reverse.
std::pair<int64_t, int64_t> calculate_fan_in_and_fan_out(const Tensor& tensor);

Tensor constant_(const Tensor& tensor, Scalar val);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor eye_(const Tensor& tensor);
/// The weight of a convolution that passes on as many channels as it can.
Tensor dirac_(const Tensor& tensor, int64_t groups = 1);
Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// The normal distribution, restricted to [a, b].
Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                     double b = 2);
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);
Tensor kaiming_uniform_(const Tensor& tensor, double a = 0, std::string_view mode = "fan_in",
                        std::string_view nonlinearity = "leaky_relu");
Tensor kaiming_normal_(const Tensor& tensor, double a = 0, std::string_view mode = "fan_in",
                       std::string_view nonlinearity = "leaky_relu");
/// Orthonormal rows or columns, whichever are fewer, of the tensor seen as [size(0), -1].
Tensor orthogonal_(const Tensor& tensor, double gain = 1);

}  // namespace tenon::nn::init
