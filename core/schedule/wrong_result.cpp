// Judges what a kernel has made of a random formula.
#include <cmath>
#include <cstring>
#include <utility>

#include "schedule/box.hpp"
#include "schedule/evaluate.hpp"
#include "schedule/random_formula.hpp"

namespace tenon::detail {

std::string wrong_result(const RandomFormula& sample, std::span<const HostArray> results) {
  const Formula& formula = sample.formula;
  const std::vector<HostArray> expected = evaluate(formula, sample.arrays);
  for (size_t a = 0; a < expected.size(); ++a) {
    const HostArray& right = expected[a];
    if (a >= results.size() || results[a].dtype != right.dtype ||
        results[a].size() != right.size()) {
      return fmt::format("array {} does not have {} elements of {}", a, right.size(), right.dtype);
    }
    std::vector<bool> stored(right.size());
    for (const Formula::Store& store : formula.stores) {
      if (std::cmp_equal(store.array, a)) {
        for (const int64_t i : positions_in(formula.sizes, store.at.strides, store.at.offset)) {
          stored[i] = true;
        }
      }
    }
    for (int64_t i = 0; i < right.size(); ++i) {
      const bool agrees = stored[i] && is_floating_point(right.dtype)
                              ? std::abs(results[a].real(i) - right.real(i)) <= sample.tolerances[a]
                              : std::memcmp(results[a].address(i), right.address(i),
                                            element_size(right.dtype)) == 0;
      if (!agrees) {
        return fmt::format("element {} of array {} is {}, but should {} {}", i, a,
                           results[a].show(i), stored[i] ? "be" : "have stayed", right.show(i));
      }
    }
  }
  return {};
}

}  // namespace tenon::detail
