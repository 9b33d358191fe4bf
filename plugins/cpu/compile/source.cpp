#include "compile/source.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#include "base/dtypes.hpp"
#include "compile/expressions.hpp"
#include "compile/prelude.hpp"
#include "compile/writer.hpp"

namespace tenon_cpu {
namespace {

// The Taylor series of erf about each of 32 multiples of 1/8. The first is that of erf(a) - a,
// which saves a rounding, and the last is the constant 1.
std::string erf_series() {
  constexpr int terms = 6;
  std::string rows[terms];
  for (int i = 0; i < 31; ++i) {
    const double a = i / 8.0;
    rows[0] += literal(static_cast<float>(std::erf(a))) + ", ";
    // The derivatives are a bell times Hermite's polynomials.
    double factor = -2 * std::numbers::inv_sqrtpi * std::exp(-a * a);
    double hermite = 1;
    double before = 0;
    for (int n = 1; n < terms; ++n) {
      factor /= -n;
      rows[n] += literal(static_cast<float>(factor * hermite - (i == 0 && n == 1 ? 1 : 0))) + ", ";
      before = std::exchange(hermite, 2 * a * hermite - 2 * (n - 1) * before);
    }
  }
  std::string text = join("static const float erf_series[", terms, "][32] = {\n");
  for (int n = 0; n < terms; ++n) {
    text += join("{", rows[n], n == 0 ? 1 : 0, "},\n");
  }
  return text + "};\n";
}

// Each part of the prelude costs the compiler a few milliseconds.
std::string prelude_for(std::span<const Nest> nests) {
  bool has_narrow = false;
  bool has_wide = false;
  for (const Nest& nest : nests) {
    for (const Nest::Step& step : nest.steps) {
      if (step.is_value()) {
        has_narrow |= size_of(step.dtype) < 4;
        has_wide |= size_of(step.dtype) == 8;
      }
    }
  }
  return join("#define LANES ", nests[0].lanes, "\n", prelude::lanes,
              has_narrow ? prelude::narrow : "", has_wide ? prelude::wide : "",
              nests[0].lanes == 16 ? erf_series() : "", prelude::functions);
}

}  // namespace

std::string function_name(size_t index) { return "kernel_" + std::to_string(index); }

std::string source_of(std::span<const Nest> nests) {
  std::string text = prelude_for(nests);
  for (size_t i = 0; i < nests.size(); ++i) {
    text += "\n";
    FunctionWriter(nests[i], text).write(function_name(i));
  }
  return text;
}

}  // namespace tenon_cpu
