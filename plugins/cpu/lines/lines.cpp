#include "lines/lines.hpp"

#include <cstdlib>

#include "simd/tile.hpp"

namespace tenon_cpu {

Lines::Lines(std::initializer_list<const TenonTensor*> operands, int64_t dim) {
  const DLTensor& first = (*operands.begin())->dl;
  for (int d = first.ndim - 1; d >= 0; --d) {
    Loop loop{first.shape[d], {}};
    int64_t* stride = loop.strides.data();
    for (const TenonTensor* operand : operands) {
      *stride++ = operand && operand->dl.shape[d] > 1 ? operand->dl.strides[d] : 0;
    }
    if (d == dim) {
      along = loop;
    } else {
      outer.wrap(loop);
    }
  }
  outer.simplify(0);
  across = outer.take(0);
}

bool Lines::by_rows() const {
  if (across.size == 1 || along.strides[0] == 1) {
    return false;
  }
  return along.strides[0] == 0 || std::abs(across.strides[0]) < std::abs(along.strides[0]);
}

Panels::Panels(const Lines& lines, int64_t min_width, int64_t max_width, int64_t cost)
    : lines_(lines.across.size), width_(std::min(lines_, max_width)) {
  const int64_t groups = lines.outer.count();
  threads_ = threads_for(lines.count(), lines.count() * cost);
  if (threads_ > 1) {
    // Equal panels, and a multiple of the threads of them, so that the shares are even.
    const int64_t wanted = round_up(groups * ceil_div(lines_, width_), threads_);
    const int64_t even_width = ceil_div(lines_, ceil_div(wanted, groups));
    width_ = std::min(width_, round_up(even_width, min_width));
    threads_ = static_cast<int>(std::min<int64_t>(threads_, groups * ceil_div(lines_, width_)));
  }
  nest_.loops[nest_.depth++] = stepped(lines.across, width_);  // for_each reads its index
  for (int d = 0; d < lines.outer.depth; ++d) {
    nest_.wrap(lines.outer.loops[d]);
  }
}

void for_each_line(const TenonCall& call, int64_t dim, LineFunction line, int64_t scratch_size,
                   int64_t cost) {
  const int inputs = call.input_count;
  const int count = inputs + call.output_count;
  const TenonTensor* tensors[max_operands] = {};
  std::copy_n(call.outputs, call.output_count, std::copy_n(call.inputs, inputs, tensors));
  const Lines lines({tensors[0], tensors[1], tensors[2], tensors[3]}, dim);
  const int64_t length = lines.along.size;

  const auto is_buffered = [&](int i) { return length > 1 && lines.along.strides[i] != 1; };
  bool buffers = false;
  for (int i = 0; i < count; ++i) {
    buffers |= is_buffered(i);
  }
  const int64_t max_width = buffers ? std::clamp<int64_t>(4096 / length, 1, 8) * 16 : INT64_MAX;
  const Panels panels(lines, buffers ? 16 : 1, max_width, length * cost + 256);

  int64_t buffer_offsets[max_operands];
  int64_t bytes = round_up(length * scratch_size, 64);
  for (int i = 0; i < count; ++i) {
    buffer_offsets[i] = bytes;
    bytes +=
        is_buffered(i) ? round_up(panels.width() * length * size_of(tensors[i]->dtype), 64) : 0;
  }
  const Scratch scratch(call, panels.threads(), bytes);

  panels.for_each([&](int thread, const Panel& panel) {
    const auto size = [&](int i) { return size_of(tensors[i]->dtype); };
    const auto first = [&](int i) { return data_of(*tensors[i]) + panel.offsets[i] * size(i); };
    const auto buffer = [&](int i) { return scratch.of(thread) + buffer_offsets[i]; };
    const auto strides = [&](int i) {
      return TileStrides{lines.across.strides[i], lines.along.strides[i]};
    };
    std::byte* starts[max_operands];
    int64_t steps[max_operands];
    for (int i = 0; i < count; ++i) {
      starts[i] = is_buffered(i) ? buffer(i) : first(i);
      steps[i] = (is_buffered(i) ? length : lines.across.strides[i]) * size(i);
      if (i < inputs && is_buffered(i)) {
        move_tile(buffer(i), {length, 1}, first(i), strides(i), panel.width, length, size(i));
      }
    }
    for (int64_t c = 0; c < panel.width; ++c) {
      void* operands[max_operands];
      for (int i = 0; i < count; ++i) {
        operands[i] = starts[i] + c * steps[i];
      }
      line(call, operands, length, scratch.of(thread));
    }
    for (int i = inputs; i < count; ++i) {
      if (is_buffered(i)) {
        move_tile(first(i), strides(i), buffer(i), {length, 1}, panel.width, length, size(i));
      }
    }
  });
}

}  // namespace tenon_cpu
