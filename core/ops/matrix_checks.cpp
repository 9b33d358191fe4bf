#include "ops/matrix_checks.hpp"

#include <cmath>

#include "ops/formula.hpp"

namespace tenon::detail {
namespace {

/// `faults` has one number for each matrix, in a shape of [..., 1, 1], and no level of vmap.
void throw_first_fault(std::string_view op, const Tensor& faults, std::string_view name,
                       std::string_view fault) {
  const std::vector<int64_t> found = faults.to(host_device()).to_vector<int64_t>();
  const auto first = std::ranges::find_if(found, [](int64_t x) { return x != 0; });
  if (first == found.end()) {
    return;
  }
  Dims index = faults.sizes().slice(0, faults.dim() - 2);
  int64_t rest = first - found.begin();
  for (size_t d = index.size(); d-- > 0;) {
    const int64_t size = std::exchange(index[d], rest % index[d]);
    rest /= size;
  }
  const std::string matrix = index.size() == 0   ? ""
                             : index.size() == 1 ? fmt::format("matrix {} of ", index[0])
                                                 : fmt::format("matrix {} of ", IntArrayRef(index));
  fail<LinAlgError>("{}: {}{} {}", op, matrix, name, fmt::format(fmt::runtime(fault), *first));
}

}  // namespace

void require_matrices(std::string_view op, const Tensor& a) {
  if (a.dim() < 2) {
    fail("{}: expected matrices, not the shape {}", op, a.sizes());
  }
}

void require_squares(std::string_view op, const Tensor& a) {
  if (a.dim() < 2 || a.size(-1) != a.size(-2)) {
    fail("{}: expected square matrices, not the shape {}", op, a.sizes());
  }
}

Widened checked_matrices(std::string_view op, const Tensor& a) {
  require_floating(op, a.dtype());
  require_matrices(op, a);
  return Widened(is_on(kAutocastLayer) ? widened(a.dtype()) : a.dtype());
}

Widened checked_squares(std::string_view op, const Tensor& a) {
  require_squares(op, a);
  return checked_matrices(op, a);
}

Triangle triangle_of(bool upper, bool unit) {
  if (unit) {
    return upper ? Triangle::strictly_upper : Triangle::strictly_lower;
  }
  return upper ? Triangle::upper : Triangle::lower;
}

Tensor only(Triangle triangle, const Tensor& a) {
  switch (triangle) {
    case Triangle::lower:
      return tril(a);
    case Triangle::upper:
      return triu(a);
    case Triangle::strictly_lower:
      return tril(a, -1);
    case Triangle::strictly_upper:
      return triu(a, 1);
    default:
      return a;
  }
}

void require_finite(std::string_view op, const Tensor& a, Triangle read, std::string_view name) {
  const WithoutLayers below_all;
  const Tensor all = all_exposed(a);
  // One pass settles nearly every call.
  if (!std::isfinite(sum(all).item<double>())) {
    throw_first_fault(op, logical_not(isfinite(only(read, all))).any(-1, true).any(-2, true), name,
                      "holds NaN or an infinity");
  }
}

void require_no_fault(std::string_view op, const Tensor& info, std::string_view fault) {
  const WithoutLayers below_all;
  throw_first_fault(op, all_exposed(info), "the input", fault);
}

}  // namespace tenon::detail
