#include "windows/groups.hpp"

#include <algorithm>

#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "base/view.hpp"

namespace tenon_cpu {
namespace {

// About how many times longer a channels-last image takes when it is staged in groups.
constexpr int64_t staging_slowdown = 4;

// The planes from `offset` on, as [plane, spatial dimensions...].
View planes_of(const View& images, int64_t offset, View::Dim planes) {
  View view(images.data + offset * size_of(images.dtype), images.dtype, {planes});
  view.rank = images.rank - 1;
  std::copy(images.dims + 2, images.dims + images.rank, view.dims + 1);
  return view;
}

View interleaved(const View& planes, void* data, uint32_t dtype) {
  View view = planes.contiguous_at(data, dtype);
  for (int d = 1; d < view.rank; ++d) {
    view.dims[d].stride *= view.dims[0].size;
  }
  view.dims[0].stride = 1;
  return view;
}

}  // namespace

void for_each_group(const TenonCall& call, const Windows& windows, void (*pool)(const Group&),
                    int64_t most, std::initializer_list<uint32_t> dtypes) {
  const uint32_t inputs = call.input_count;
  const uint32_t count = inputs + call.output_count;
  View operands[3];
  Loop examples{call.inputs[0]->dl.shape[0], {}};
  Loop channels{call.inputs[0]->dl.shape[1], {}};
  for (uint32_t i = 0; i < count; ++i) {
    operands[i] = i < inputs ? *call.inputs[i] : *call.outputs[i - inputs];
    examples.strides[i] = operands[i].dims[0].stride;
    channels.strides[i] = operands[i].dims[1].stride;
  }
  LoopNest rest;
  rest.wrap(channels);
  rest.wrap(examples);
  rest.simplify(0);
  const int64_t plane_count = rest.count();
  const Loop planes = rest.take(0);
  const Loop images = rest.take(0);
  const int64_t work = 3 * plane_count * windows.plane_size();

  const auto is_array = [&](uint32_t i, int64_t size) {
    const View part = planes_of(operands[i], 0, {size, planes.strides[i]});
    return same_layout(part, interleaved(part, nullptr, dtypes.begin()[i]));
  };
  const uint32_t largest = operands[0].numel() > operands[count - 1].numel() ? 0 : count - 1;
  const int useful_threads = threads_for(plane_count * windows.row_count(), work);
  // Threads can share an image by bands of windows, unless those add to each other's elements or
  // an operand has to be staged.
  bool has_bands = is_forward_pooling(call);
  for (uint32_t i = 0; i < count; ++i) {
    has_bands = has_bands && is_array(i, planes.size);
  }
  const int64_t bands =
      has_bands ? std::min(windows.row_count(), ceil_div(useful_threads, images.size)) : 1;
  // A channels-last image is a group as it lies, unless that leaves too many threads idle.
  if (has_bands ||
      (is_array(largest, planes.size) && staging_slowdown * images.size >= useful_threads)) {
    most = planes.size;
  }
  const LoopNest groups{2, {stepped(planes, most), images}};
  const auto is_staged = [&](uint32_t i) {
    return most < planes.size || !is_array(i, planes.size);
  };

  int64_t starts[4] = {};
  for (uint32_t i = 0; i < count; ++i) {
    const int64_t room =
        is_staged(i) ? operands[i].numel() / plane_count * std::min(planes.size, most) : 0;
    starts[i + 1] = starts[i] + round_up(room * size_of(dtypes.begin()[i]), 64);
  }
  const int threads = threads_for(groups.count() * bands, work);
  const Scratch scratch(call, threads, starts[count]);

  parallel_for(threads, groups.count() * bands, [&](int thread, int64_t begin, int64_t end) {
    Group group{call, windows, {}, 0, {}};
    Cursor cursor(groups, begin / bands);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t band = index % bands;
      if (band == 0 && index > begin) {
        cursor.advance();
      }
      group.rows = {windows.row_count() * band / bands, windows.row_count() * (band + 1) / bands};
      group.planes = std::min(most, planes.size - cursor.index(0) * most);
      View parts[3];
      for (uint32_t i = 0; i < count; ++i) {
        parts[i] = planes_of(operands[i], cursor.offsets()[i], {group.planes, planes.strides[i]});
        group.arrays[i] =
            starts[i + 1] > starts[i] ? scratch.of(thread) + starts[i] : parts[i].data;
      }
      for (uint32_t i = 0; i < count; ++i) {
        if (i == inputs) {
          pool(group);
        }
        if (group.arrays[i] != parts[i].data) {
          const View array = interleaved(parts[i], group.arrays[i], dtypes.begin()[i]);
          copy(i < inputs ? array : parts[i], i < inputs ? parts[i] : array);
        }
      }
    }
  });
}

}  // namespace tenon_cpu
