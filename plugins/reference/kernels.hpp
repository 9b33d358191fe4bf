// The reference kernels. <tenon/ops.h> says what each one computes.
#pragma once

#include <tenon/plugin.h>

#include <span>

namespace tenon::reference {

// One entry for each op: every dtype, any strides, and buffer handles that are addresses. No entry
// throws, or uses the call's device, stream, user data, plan or workspace.
std::span<const TenonKernel> kernels();

// What the entries run. These may throw std::bad_alloc.

TenonStatus fill(const TenonCall& call);
TenonStatus iota(const TenonCall& call);
TenonStatus random_bits(const TenonCall& call);

TenonStatus copy(const TenonCall& call);
TenonStatus where(const TenonCall& call);
TenonStatus compare(const TenonCall& call);
TenonStatus arithmetic(const TenonCall& call);

TenonStatus reduce(const TenonCall& call);
TenonStatus scan(const TenonCall& call);
TenonStatus scatter(const TenonCall& call);
TenonStatus gather(const TenonCall& call);
TenonStatus argmax(const TenonCall& call);
TenonStatus sort(const TenonCall& call);
TenonStatus fft(const TenonCall& call);

TenonStatus softmax(const TenonCall& call);
TenonStatus softmax_backward(const TenonCall& call);
TenonStatus log_softmax_backward(const TenonCall& call);
TenonStatus cross_entropy(const TenonCall& call);
TenonStatus cross_entropy_backward(const TenonCall& call);

TenonStatus norm(const TenonCall& call);
TenonStatus norm_backward(const TenonCall& call);
TenonStatus batch_norm_inference(const TenonCall& call);

TenonStatus attention(const TenonCall& call);
TenonStatus attention_backward(const TenonCall& call);

TenonStatus matmul(const TenonCall& call);
TenonStatus csr_matmul(const TenonCall& call);
TenonStatus coo_matmul(const TenonCall& call);

TenonStatus convolution(const TenonCall& call);
TenonStatus convolution_backward_input(const TenonCall& call);
TenonStatus convolution_backward_weight(const TenonCall& call);
TenonStatus max_pool(const TenonCall& call);
TenonStatus max_pool_backward(const TenonCall& call);
TenonStatus avg_pool(const TenonCall& call);
TenonStatus avg_pool_backward(const TenonCall& call);

TenonStatus qr(const TenonCall& call);
TenonStatus cholesky(const TenonCall& call);
TenonStatus solve(const TenonCall& call);
TenonStatus solve_triangular(const TenonCall& call);
TenonStatus eigh(const TenonCall& call);
TenonStatus svd(const TenonCall& call);

TenonStatus sgd_step(const TenonCall& call);
TenonStatus sgd_momentum_step(const TenonCall& call);
TenonStatus adam_step(const TenonCall& call);

}  // namespace tenon::reference
