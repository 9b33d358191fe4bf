// The `combiner` attribute of reduce, scan and scatter.
#pragma once

#include <limits>

#include "base/collectives.hpp"
#include "base/elements.hpp"

namespace tenon::gpu {

template <class W>
constexpr W kLowest =
    std::is_integral_v<W> ? std::numeric_limits<W>::lowest() : -std::numeric_limits<W>::infinity();
template <class W>
constexpr W kHighest =
    std::is_integral_v<W> ? std::numeric_limits<W>::max() : std::numeric_limits<W>::infinity();

/// Any combiner but REPLACE, chosen when the kernel runs.
template <class W>
struct Combiner {
  int kind;
  W identity;

  explicit Combiner(const TenonAttr& attr)
      : kind(static_cast<int>(attr.as.i)),
        identity(kind == TENON_COMBINE_MAX    ? kLowest<W>
                 : kind == TENON_COMBINE_MIN  ? kHighest<W>
                 : kind == TENON_COMBINE_PROD ? 1
                                              : 0) {}

  GPU_FUNCTION W operator()(W a, W b) const {
    return kind == TENON_COMBINE_SUM    ? Sum{}(a, b)
           : kind == TENON_COMBINE_MAX  ? Max{}(a, b)
           : kind == TENON_COMBINE_PROD ? Product{}(a, b)
                                        : Min{}(a, b);
  }

  /// Calls `body` with the combiner as a type, which makes the choice once for many elements.
  template <class Body>
  GPU_FUNCTION void visit(Body body) const {
    kind == TENON_COMBINE_SUM    ? body(Sum{})
    : kind == TENON_COMBINE_MAX  ? body(Max{})
    : kind == TENON_COMBINE_PROD ? body(Product{})
                                 : body(Min{});
  }
};

}  // namespace tenon::gpu
