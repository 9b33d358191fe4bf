// Attention and its gradients, one row of the queries at a time.
#include "kernels.hpp"
#include "row_major.hpp"

namespace tenon::reference {
namespace {

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

Real dot(const double* a, const double* b, int64_t size) {
  Real sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    sum += Real{a[i]} * b[i];
  }
  return sum;
}

// target += factor * source
void add_multiple(Real* target, Real factor, const double* source, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    target[i] += factor * source[i];
  }
}

// q, k, v and the mask, with rows and keys counted through all batches and heads. Both ops order
// their attributes alike.
class Operands {
 public:
  Operands(const TenonCall& call, const TenonTensor* const* inputs)
      : q(read_floats(inputs[0])),
        k(read_floats(inputs[1])),
        v(read_floats(inputs[2])),
        scale(call.attrs[TENON_ATTENTION_SCALE].as.f),
        key_width(inputs[1]->dl.shape[3]),
        value_width(inputs[2]->dl.shape[3]),
        rows(tenon_numel(inputs[0]) / key_width),
        keys(inputs[1]->dl.shape[2]),
        mask_(read_floats(inputs[3])),
        causal_(call.attrs[TENON_ATTENTION_CAUSAL].as.i != 0),
        head_rows_(inputs[0]->dl.shape[2]),
        group_(inputs[0]->dl.shape[1] / inputs[1]->dl.shape[1]) {}

  // The row of k and v that is key `j` to a row of q.
  int64_t key(int64_t row, int64_t j) const { return row / head_rows_ / group_ * keys + j; }

  Real score(int64_t row, int64_t j) const {
    if (causal_ && j > row % head_rows_) {
      return -kInfinity;
    }
    return scale * dot(&q[row * key_width], &k[key(row, j) * key_width], key_width) +
           (mask_.empty() ? 0 : mask_[row * keys + j]);
  }

  std::vector<double> q;
  std::vector<double> k;
  std::vector<double> v;
  Real scale;
  int64_t key_width;
  int64_t value_width;
  int64_t rows;
  int64_t keys;

 private:
  std::vector<double> mask_;
  bool causal_;
  int64_t head_rows_;
  int64_t group_;
};

}  // namespace

TenonStatus attention(const TenonCall& call) {
  const Operands a(call, call.inputs);
  const int64_t width = a.value_width;
  std::vector<Real> out(a.rows * width);
  std::vector<Real> lse(a.rows, -kInfinity);
  std::vector<Real> scores(a.keys);
  for (int64_t row = 0; row < a.rows; ++row) {
    Real largest = -kInfinity;
    for (int64_t j = 0; j < a.keys; ++j) {
      scores[j] = a.score(row, j);
      largest = maximum(largest, scores[j]);
    }
    if (largest == -kInfinity) {
      continue;
    }
    Real sum = 0;
    for (Real& score : scores) {
      score = std::exp(score - largest);
      sum += score;
    }
    for (int64_t j = 0; j < a.keys; ++j) {
      add_multiple(&out[row * width], scores[j] / sum, &a.v[a.key(row, j) * width], width);
    }
    lse[row] = largest + std::log(sum);
  }
  write(call.outputs[0], out);
  write(call.outputs[1], lse);
  return TENON_OK;
}

TenonStatus attention_backward(const TenonCall& call) {
  const Operands a(call, call.inputs + 1);
  const std::vector<double> grad = read_floats(call.inputs[0]);
  const std::vector<double> out = read_floats(call.inputs[5]);
  const std::vector<double> lse = read_floats(call.inputs[6]);
  const int64_t e = a.key_width;
  const int64_t w = a.value_width;
  std::vector<Real> grad_q(a.q.size());
  std::vector<Real> grad_k(a.k.size());
  std::vector<Real> grad_v(a.v.size());
  for (int64_t row = 0; row < a.rows; ++row) {
    const Real delta = dot(&grad[row * w], &out[row * w], w);
    for (int64_t j = 0; j < a.keys && lse[row] != -kInfinity; ++j) {
      const int64_t key = a.key(row, j);
      const Real p = std::exp(a.score(row, j) - lse[row]);
      const Real d = p * (dot(&grad[row * w], &a.v[key * w], w) - delta);
      add_multiple(&grad_q[row * e], a.scale * d, &a.k[key * e], e);
      add_multiple(&grad_k[key * e], a.scale * d, &a.q[row * e], e);
      add_multiple(&grad_v[key * w], p, &grad[row * w], w);
    }
  }
  write(call.outputs[0], grad_q);
  write(call.outputs[1], grad_k);
  write(call.outputs[2], grad_v);
  return TENON_OK;
}

}  // namespace tenon::reference
