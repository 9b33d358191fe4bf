#include "lines/reduction.hpp"

namespace tenon_cpu {

void run_reduction(const TenonCall& call, int64_t dim, const Reduction& reduction) {
  const TenonTensor& x = *call.inputs[0];
  const TenonTensor& output = *call.outputs[0];
  const Lines lines({&x, &output}, dim);
  const int64_t length = lines.along.size;
  const int64_t max_width = max_panel_bytes / reduction.result_size;
  const bool by_rows = lines.by_rows();

  const auto fold = [&](const Panel& panel, int64_t start, int64_t end, void* results) {
    const int64_t offset = panel.offsets[0] + start * lines.along.strides[0];
    reduction.fold({data_of(x) + offset * size_of(x.dtype), start, end - start,
                    lines.along.strides[0], panel.width, lines.across.strides[0], by_rows},
                   results);
  };
  const auto write = [&](const Panel& panel, const void* results) {
    reduction.write(data_of(output) + panel.offsets[1] * size_of(output.dtype),
                    lines.across.strides[1], results, panel.width);
  };

  // With few panels, threads share the length of each. That also keeps rows whole.
  const int64_t width = by_rows ? std::min(lines.across.size, max_width) : 1;
  const int64_t panel_count = lines.outer.count() * ceil_div(lines.across.size, width);
  const int sharing = threads_for(length / 16, length * width);
  const bool is_long = length * width > 32 * work_per_thread;  // worth a parallel region each
  if (sharing > 1 && panel_count < (is_long ? 4 * sharing : sharing)) {
    const Scratch results(call, sharing, width * reduction.result_size);
    Panels(lines, width, width, 0).for_each([&](int, const Panel& panel) {
      parallel_for(sharing, length, [&](int thread, int64_t start, int64_t end) {
        fold(panel, start, end, results.of(thread));
      });
      for (int thread = 1; thread < sharing; ++thread) {
        reduction.merge(results.of(0), results.of(thread), panel.width);
      }
      write(panel, results.of(0));
    });
    return;
  }

  Panels(lines, by_rows ? 64 : 1, max_width, by_rows ? length : length + 32)
      .for_each([&](int, const Panel& panel) {
        alignas(64) std::byte results[max_panel_bytes];
        fold(panel, 0, length, results);
        write(panel, results);
      });
}

}  // namespace tenon_cpu
