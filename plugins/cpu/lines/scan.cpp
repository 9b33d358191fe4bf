// Running sums, products and extremes.
#include "kernels.hpp"
#include "lines/combiners.hpp"
#include "lines/lines.hpp"
#include "lines/running_sum.hpp"

namespace tenon_cpu {
namespace {

constexpr int64_t max_width = 1024;

// A running sum cannot be pairwise, so float32 gets its accuracy from a wider total.
template <int combiner, class T>
using Total = std::conditional_t<combiner == TENON_COMBINE_SUM && std::is_floating_point_v<Wide<T>>,
                                 double, Wide<T>>;

template <int combiner, class T>
void scan_panel(const TenonCall& call, const Lines& lines, const Panel& panel) {
  using Running = Total<combiner, T>;
  const T* x = data_of<T>(*call.inputs[0]) + panel.offsets[0];
  T* out = data_of<T>(*call.outputs[0]) + panel.offsets[1];
  const auto [length, along] = lines.along;
  const Offsets across = lines.across.strides;
  const int64_t width = panel.width;
  const auto step = [](Running& total, T value) {
    total = combine<combiner, Running>(total, widen(value));
    return narrow<T>(static_cast<Wide<T>>(total));
  };

  if (!lines.by_rows()) {
    for (int64_t c = 0; c < width; ++c) {
      if constexpr (combiner == TENON_COMBINE_SUM && std::is_same_v<T, float>) {
        if (along[0] == 1 && along[1] == 1) {
          running_sum(out + c * across[1], x + c * across[0], length);
          continue;
        }
      }
      Running total = identity<combiner, Running>();
      for (int64_t j = 0; j < length; ++j) {
        out[c * across[1] + j * along[1]] = step(total, x[c * across[0] + j * along[0]]);
      }
    }
    return;
  }
  Running totals[max_width];
  std::fill_n(totals, width, identity<combiner, Running>());
  for (int64_t j = 0; j < length; ++j) {
    const T* row = x + j * along[0];
    T* out_row = out + j * along[1];
    if (combiner == TENON_COMBINE_SUM && across[0] == 1 && across[1] == 1) {
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) {
        out_row[c] = step(totals[c], row[c]);
      }
    } else {
      for (int64_t c = 0; c < width; ++c) {
        out_row[c * across[1]] = step(totals[c], row[c * across[0]]);
      }
    }
  }
}

// Converting 16-bit floats in bulk is far faster than one at a time.
template <int combiner>
void scan_half_line(const TenonCall& call, void* const* lines, int64_t size, void* scratch) {
  float* wide = static_cast<float*>(scratch);
  const View wide_line(wide, TENON_FLOAT32, {{size, 1}});
  copy(wide_line, View(lines[0], call.dtype, {{size, 1}}));
  if constexpr (combiner == TENON_COMBINE_SUM) {
    running_sum(wide, wide, size);
  } else {
    for (int64_t j = 1; j < size; ++j) {
      wide[j] = combine<combiner>(wide[j - 1], wide[j]);
    }
  }
  copy(View(lines[1], call.dtype, {{size, 1}}), wide_line);
}

void run_scan(const TenonCall& call) {
  const int64_t dim = call.attrs[TENON_SCAN_DIM].as.i;
  void (*scan)(const TenonCall&, const Lines&, const Panel&) = nullptr;
  LineFunction scan_line = nullptr;
  with_combiner(call.dtype, call.attrs[TENON_SCAN_COMBINER].as.i, [&]<class T>(T, auto combiner) {
    scan = scan_panel<combiner, T>;
    scan_line = is_half<T> ? scan_half_line<combiner> : nullptr;
  });
  if (scan == nullptr) {
    fail(TENON_FAILED, "bool can be scanned only with MAX and MIN");
  }
  constexpr int64_t cost = 8;
  const Lines lines({call.inputs[0], call.outputs[0]}, dim);
  if (scan_line && !lines.by_rows() && lines.along.size >= 64) {
    for_each_line(call, dim, scan_line, sizeof(float), cost);
  } else {
    Panels(lines, lines.by_rows() ? 16 : 1, max_width, cost * lines.along.size)
        .for_each([&](int, const Panel& panel) { scan(call, lines, panel); });
  }
}

}  // namespace

void add_scan_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_SCAN, all_dtypes, guarded<run_scan>);
}

}  // namespace tenon_cpu
