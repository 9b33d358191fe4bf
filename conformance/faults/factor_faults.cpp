// Factorisations that go wrong on hard matrices, and some that only choose other signs and bases.
#include <cmath>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

int64_t row_count(const TenonTensor* tensor) { return tensor->dl.shape[tensor->dl.ndim - 2]; }

/// Element (i, j) of each matrix of an operand.
struct Matrices {
  explicit Matrices(const TenonTensor* tensor)
      : elements(tensor), rows(row_count(tensor)), columns(last_size(tensor)) {}

  int64_t count() const { return elements.size / (rows * columns); }
  double get(int64_t s, int64_t i, int64_t j) const { return elements.get(at(s, i, j)); }
  void set(int64_t s, int64_t i, int64_t j, double x) const { elements.set(at(s, i, j), x); }
  int64_t at(int64_t s, int64_t i, int64_t j) const { return (s * rows + i) * columns + j; }

  Elements elements;
  int64_t rows, columns;
};

/// Q = A / R: its residual is small, but it is only as orthogonal as A is well conditioned.
TenonStatus q_by_substitution(Call call, Run right) {
  const TenonStatus status = right(call);
  const Matrices a(call.inputs[0]);
  const Matrices q(call.outputs[0]);
  const Matrices r(call.outputs[1]);
  for (int64_t s = 0; s < a.count() && q.rows == a.rows && q.columns == a.columns; ++s) {
    for (int64_t k = 0; k < a.rows * a.columns && call.attrs[TENON_QR_VECTORS].as.i != 0; ++k) {
      const int64_t i = k / a.columns;
      const int64_t j = k % a.columns;
      double rest = a.get(s, i, j);
      for (int64_t p = 0; p < j; ++p) {
        rest -= q.get(s, i, p) * r.get(s, p, j);
      }
      q.set(s, i, j, r.get(s, j, j) != 0 ? rest / r.get(s, j, j) : q.get(s, i, j));
    }
  }
  return status;
}

/// Where two eigenvalues are equal but for rounding, their vectors v and w become
/// cosine v + sine w and, if `both`, cosine w - sine v.
Wrapper mixing_clusters(bool both) {
  return [both](Call call, Run right) {
    const TenonStatus status = right(call);
    const Matrices w(call.outputs[0]);
    const Matrices v(call.outputs[1]);
    const double gap = call.dtype == TENON_FLOAT32 ? 0x1p-22 : 0x1p-51;
    for (int64_t s = 0; s < w.count(); ++s) {
      for (int64_t j = 0; j + 1 < v.columns; ++j) {
        const bool repeats = w.get(s, 0, j + 1) - w.get(s, 0, j) < gap * std::abs(w.get(s, 0, j));
        for (int64_t i = 0; i < v.rows && repeats; ++i) {
          const double first = v.get(s, i, j);
          const double second = v.get(s, i, j + 1);
          v.set(s, i, j, 0.6 * first + 0.8 * second);
          v.set(s, i, j + 1, both ? 0.6 * second - 0.8 * first : second);
        }
      }
    }
    return status;
  };
}

/// Changes every element of these outputs.
Wrapper changing(const std::vector<size_t>& outputs, double (*change)(double)) {
  return [=](Call call, Run right) {
    const TenonStatus status = right(call);
    for (const size_t index : outputs) {
      const Elements result = out(call, index);
      for (int64_t i = 0; i < result.size; ++i) {
        result.set(i, change(result.get(i)));
      }
    }
    return status;
  };
}

double negated(double x) { return -x; }

TenonStatus last_matrix_does_not_converge(Call call, Run right) {
  const TenonStatus status = right(call);
  const Elements info = out(call, call.output_count - 1);
  info.set_integer(info.size - 1, 1);
  return status;
}

/// Without `vectors`, these outputs keep what they held.
Wrapper leaving_alone(const std::vector<size_t>& outputs) {
  return [=](Call call, Run right) {
    std::vector<std::function<void()>> undo;
    for (const size_t index : outputs) {
      const Elements result = out(call, index);
      for (int64_t i = 0; i < result.size && call.attrs[0].as.i == 0; ++i) {
        undo.emplace_back([result, i, held = result.get(i)] { result.set(i, held); });
      }
    }
    const TenonStatus status = right(call);
    for (const auto& step : undo) {
      step();
    }
    return status;
  };
}

const Registration factor_faults = {
    {.name = "q_by_substitution",
     .flags = "--op qr --dtype float32",
     .message = "not orthonormal",
     .install = [] { wrap(TENON_OP_QR, q_by_substitution); }},
    {.name = "clusters_lose_orthogonality",
     .flags = "--op eigh --dtype float32",
     .message = "not orthonormal",
     .install = [] { wrap(TENON_OP_EIGH, mixing_clusters(false)); }},
    {.name = "signs_of_u_alone",
     .flags = "--op svd --dtype float32",
     .message = "residual",
     .install = [] { wrap(TENON_OP_SVD, changing({0}, negated)); }},
    {.name = "indefinite_is_not_reported",
     .flags = "--op cholesky --dtype float32",
     .message = "info is 0",
     .install = [] { wrap(TENON_OP_CHOLESKY, changing({1}, [](double) { return 0.0; })); }},
    {.name = "solution_in_16_bits",
     .flags = "--op solve --dtype float32",
     .message = "residual",
     .install =
         [] { wrap(TENON_OP_SOLVE, changing({0}, [](double x) { return cut_to_bits(x, 11); })); }},
    {.name = "does_not_converge",
     .flags = "--op eigh,svd --dtype float32",
     .message = "info is 1",
     .install =
         [] {
           wrap(TENON_OP_EIGH, last_matrix_does_not_converge);
           wrap(TENON_OP_SVD, last_matrix_does_not_converge);
         }},
    {.name = "unwanted_vectors_are_not_written",
     .flags = "--op qr,eigh,svd --dtype float64",
     .kind = Kind::correct,
     .install =
         [] {
           wrap(TENON_OP_QR, leaving_alone({0}));
           wrap(TENON_OP_EIGH, leaving_alone({1}));
           wrap(TENON_OP_SVD, leaving_alone({0, 2}));
         }},
    {.name = "other_signs_and_bases",
     .flags = "--op qr,eigh,svd --dtype float32",
     .kind = Kind::correct,
     .install =
         [] {
           wrap(TENON_OP_QR, changing({0, 1}, negated));
           wrap(TENON_OP_EIGH, mixing_clusters(true));
           wrap(TENON_OP_SVD, changing({0, 2}, negated));
         }},
};

}  // namespace
}  // namespace tenon::faults
