// Formulas for tests.
#pragma once

#include <tenon/ops.h>

#include "schedule/schedule.hpp"

namespace tenon::detail {

/// Of float32, with an array for each load and store unless one is named.
class FormulaBuilder {
 public:
  explicit FormulaBuilder(const Dims& sizes, uint32_t reduced = 0)
      : formula{.sizes = sizes, .reduced = reduced} {}

  int32_t load() { return load(contiguous_strides(formula.sizes)); }
  int32_t load(const Dims& strides) {
    return add({.kind = Formula::Kind::load, .array = array_for(strides), .at = {0, strides}});
  }
  int32_t constant(double value) { return add({.value = value}); }
  int32_t apply(uint32_t op, int32_t a, int32_t b = -1) {
    return add({Formula::Kind::apply, kFloat32, op, {a, b, -1}});
  }
  int32_t reduce(uint32_t combiner, int32_t x) {
    return add({Formula::Kind::reduce, kFloat32, combiner, {x, -1, -1}});
  }
  int32_t sum(int32_t x) { return reduce(TENON_COMBINE_SUM, x); }

  void store(int32_t term) { store(term, contiguous_strides(formula.sizes)); }
  void store(int32_t term, const Dims& strides) {
    formula.stores.push_back({array_for(strides), {0, strides}, term});
  }
  void overwrite(int32_t loaded, int32_t term) {
    formula.stores.push_back({formula.terms[loaded].array, formula.terms[loaded].at, term});
  }

  int32_t softmax(int32_t x) {
    const int32_t e = apply(TENON_OP_EXP, apply(TENON_OP_SUB, x, reduce(TENON_COMBINE_MAX, x)));
    return apply(TENON_OP_DIV, e, sum(e));
  }

  Formula formula;

 private:
  int32_t add(const Formula::Term& term) {
    formula.terms.push_back(term);
    return static_cast<int32_t>(formula.terms.size() - 1);
  }
  int32_t array_for(const Dims& strides) {
    formula.arrays.push_back({kFloat32, reach(formula.sizes, strides).extent()});
    return static_cast<int32_t>(formula.arrays.size() - 1);
  }
};

}  // namespace tenon::detail
