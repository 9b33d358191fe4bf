// The ATen ops that take more than a line of the table. Parameters are as in ATen's schemas.
#pragma once

#include "mapping/row.hpp"

namespace tenon::bridge {

using T = const Tensor&;
using Ints = IntArrayRef;
using Text = std::string_view;
template <class Value>
using Maybe = std::optional<Value>;

template <uint32_t kId>
const Op& numbered() {
  static const Op* const op = find_op(kId);
  return *op;
}

// gradients.cpp

/// Calls the op for a result of `shape` that is laid out like `like`.
Tensor call_into(const Op& op, Inputs inputs, Attrs attrs, T like, Ints shape);
/// The gradients of `function` at `inputs`, by its own derivative. It runs the function again.
Results gradients_of(const std::function<Tensor(TensorList)>& function, TensorList inputs, T grad);
Tensor gradient_of(const std::function<Tensor(T)>& function, T input, T grad);

inline Tensor through_sigmoid(T grad, T result) { return grad * result * (1 - result); }
inline Tensor through_tanh(T grad, T result) { return grad * (1 - result * result); }
Tensor threshold_backward(T grad, T self, Scalar threshold);
Tensor softmax_backward(const Op& op, T grad, T result, int64_t dim, DType input_dtype);
Tensor embedding_backward(T grad, T indices, int64_t rows, int64_t padding_row, bool by_frequency);

// images.cpp

/// The sums of x [n, c, ...], as [c].
Tensor channel_sums(T x, Maybe<DType> dtype = {});
Results convolution_backward(T grad, T input, T weight, Ints bias_sizes, Ints stride, Ints padding,
                             Ints dilation, bool transposed, Ints output_padding, int64_t groups,
                             Wanted wanted);
template <int kRank>
Tensor max_pool_backward(T grad, T self, Ints kernel, Ints stride, Ints padding, Ints dilation,
                         bool ceil_mode, T indices);
template <int kRank>
Tensor avg_pool_backward(T grad, T self, Ints kernel, Ints stride, Ints padding, bool ceil_mode,
                         bool count_padding, Maybe<int64_t> divisor);
/// For pooling whose `indices` count through the last `rank` dimensions of `self`.
Tensor spread_to_indices(int64_t rank, T grad, T self, T indices);

/// The scales that end an upsampling op's arguments, one for each of the sizes before them.
using Scales = std::array<Maybe<double>, 3>;
Tensor resampled(T self, Ints size, Text mode, Maybe<bool> align_corners, bool antialias,
                 const Scales& scales);

// layers.cpp

Results layer_norm_backward(T grad, T input, Ints shape, T mean, T rstd, T weight, T bias,
                            Wanted wanted);
Results batch_norm_backward(T grad, T input, T weight, T running_mean, T running_var, T mean,
                            T rstd, bool training, double eps, Wanted wanted);
Results weight_norm_backward(T grad, T direction, T length, T norms, int64_t dim);
Results attention(T query, T key, T value, double dropout_p, bool causal, T mask,
                  Maybe<double> scale);
Results attention_backward(T grad, T query, T key, T value, T out, T lse, double dropout_p,
                           bool causal, T mask, Maybe<double> scale);
Results nll_loss_forward(T self, T target, T weight, Reduction reduction, int64_t ignored);
Tensor nll_loss_backward(T grad, T self, T target, T weight, Reduction reduction, int64_t ignored,
                         T total_weight);

// recurrent.cpp

Results lstm_cell(T input_gates, T hidden_gates, T cx, T input_bias, T hidden_bias);
Results lstm_cell_backward(T grad_hy, T grad_cy, T cx, T cy, T gates, bool has_bias);
Results gru_cell(T input_gates, T hidden_gates, T hx, T input_bias, T hidden_bias);
std::vector<Tensor> gru_cell_backward(T grad_hy, T saved, bool has_bias);

// training.cpp

void unscale(TensorList grads, T found_inf, T inverse_scale);
void update_scale(T scale, T good_steps, T found_inf, double growth, double backoff,
                  int64_t interval);
template <bool kDecoupled>
void adam_steps(TensorList params, TensorList grads, TensorList m, TensorList v, TensorList max_v,
                TensorList steps, double lr, double beta1, double beta2, double weight_decay,
                double eps, bool amsgrad, bool maximize, T grad_scale, T found_inf);
void sgd_steps(TensorList params, TensorList grads, TensorList buffers, double weight_decay,
               double momentum, double lr, double dampening, bool nesterov, bool maximize,
               bool is_first_step, T grad_scale, T found_inf);

}  // namespace tenon::bridge
