// Affine functions of loop variables, in 64 bits.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tenon::detail::loops {

/// Names a loop, and the number of its iteration, from 0.
enum class Var : int32_t { none = -1 };

class Index {
 public:
  using Term = std::pair<Var, int64_t>;

  Index(int64_t constant = 0) : offset(constant) {}
  Index(Var var) : terms_{{var, 1}} {}

  /// In the order of their variables. No coefficient is 0.
  const std::vector<Term>& terms() const { return terms_; }
  int64_t coefficient(Var var) const;
  void add(Var var, int64_t coefficient);
  void add(const Index& other, int64_t factor = 1);
  void substitute(Var var, const Index& value);

  bool operator==(const Index&) const = default;

  int64_t offset = 0;

 private:
  std::vector<Term> terms_;
};

Index operator+(Index a, const Index& b);
Index operator-(Index a, const Index& b);
Index operator*(const Index& a, int64_t factor);

}  // namespace tenon::detail::loops
