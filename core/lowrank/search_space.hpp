// The vectors among which a step of LOBPCG seeks its next ones: the Ritz vectors X, the last steps
// P and the new directions W. They are rows, and have their products with A and B beside them, so a
// step multiplies only W. The Gram matrices are small, and are worked on in float64 on the host.
#pragma once

#include <array>

#include "lowrank/operands.hpp"

namespace tenon::detail {

class SearchSpace {
 public:
  /// Starts from the Ritz vectors in the span of the rows of `start`. `b` may be undefined.
  SearchSpace(const Tensor& a, const Tensor& b, const Tensor& start, bool largest,
              bool orthonormal);

  /// On the host, the most extreme first.
  const Tensor& values() const { return values_; }
  Tensor vectors() const { return now_[kPlain].narrow(0, 0, n_); }
  Tensor vectors_times_b() const { return now_[kTimesB].narrow(0, 0, n_); }
  /// A x - e B x for each.
  Tensor residuals() const;
  /// How much A, and B, stretch a random vector.
  double norm_of_a() const { return norms_[0]; }
  double norm_of_b() const { return norms_[1]; }

  /// `directions` has a row for each of the vectors `active`.
  void step(const Tensor& directions, const std::vector<int64_t>& active);
  /// Multiplies X and P anew, which ends the drift of their products.
  void refresh();

 private:
  enum Part : uint8_t { kPlain, kTimesA, kTimesB };
  using Rows = std::array<Tensor, 3>;

  Rows allocate_rows(const Tensor& like) const;
  Tensor rows(Part part, int64_t first, int64_t end) const;
  void multiply(int64_t first, int64_t end);
  /// Makes the Gram matrices those of the rows before `end`, given those before `first`.
  void measure(int64_t first, int64_t end);
  void orthogonalise(const Tensor& directions) const;
  /// The Rayleigh-Ritz step on the rows before `end`. With none `active`, P keeps its span.
  void advance(int64_t end, const std::vector<int64_t>& active);

  Tensor a_;
  Tensor b_;
  int64_t n_;
  bool largest_;
  bool orthonormal_;
  Rows now_;
  Rows next_;
  /// How many rows X and P have together.
  int64_t kept_ = 0;
  Tensor gram_a_;
  Tensor gram_b_;
  Tensor values_;
  std::array<double, 2> norms_ = {0, 1};
};

}  // namespace tenon::detail
