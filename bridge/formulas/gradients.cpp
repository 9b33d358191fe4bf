// Backward ops of activations and embeddings, and the way to any other op's derivative.
#include <tenon/autograd.hpp>

#include "formulas/formulas.hpp"
#include "ops/window.hpp"

namespace tenon::bridge {

Tensor call_into(const Op& op, Inputs inputs, Attrs attrs, T like, Ints shape) {
  Tensor result = empty_images_like(like, like.dtype(), shape);
  call(op, inputs, attrs, in_place(result));
  return result;
}

Results gradients_of(const std::function<Tensor(TensorList)>& function, TensorList inputs, T grad) {
  const ScopedValue recording(thread_state.layers, kAutogradLayer);
  std::vector<Tensor> leaves;
  for (T input : inputs) {
    leaves.push_back(input.detach().requires_grad_());
  }
  const Tensor result = function(leaves);
  const std::vector<Tensor> found = result.requires_grad()
                                        ? autograd::grad({result}, leaves, {grad}, {}, false, true)
                                        : std::vector<Tensor>(inputs.size());
  Results gradients;
  for (size_t i = 0; i < inputs.size(); ++i) {
    gradients[i] = found[i].defined() ? found[i] : zeros_like(inputs[i]);
  }
  return gradients;
}

Tensor gradient_of(const std::function<Tensor(T)>& function, T input, T grad) {
  return gradients_of([&](TensorList x) { return function(x[0]); }, {input}, grad)[0];
}

Tensor threshold_backward(T grad, T self, Scalar threshold) {
  if (threshold.to<double>() == 0 && self.is_floating_point()) {
    return call(numbered<TENON_OP_RELU_BACKWARD>(), {grad, self});
  }
  return where(le(self, threshold), 0, grad);
}

Tensor softmax_backward(const Op& op, T grad, T result, int64_t dim, DType input_dtype) {
  const Tensor found = call(op, {with_a_dim(grad), with_a_dim(result)},
                            {wrap_dim("softmax_backward", dim, grad.dim())});
  return found.view(grad.sizes()).to(input_dtype);
}

Tensor embedding_backward(T grad, T indices, int64_t rows, int64_t padding_row, bool by_frequency) {
  const Tensor flat = indices.flatten().to(kInt64);
  Tensor spread = grad.reshape({flat.numel(), grad.size(-1)});
  if (by_frequency) {
    spread = spread / summed_at({rows}, 0, flat, ones_like(flat)).gather(0, flat).unsqueeze(1);
  }
  Tensor table = summed_at({rows, grad.size(-1)}, 0, flat.unsqueeze(1).expand_as(spread), spread);
  if (padding_row >= 0) {
    table[padding_row].zero_();
  }
  return table;
}

}  // namespace tenon::bridge
