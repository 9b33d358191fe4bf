// A device whose shaped buffers have rows padded to 32 elements, and whole-buffer kernels that
// mishandle them.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <tenon/sdk/dtypes.hpp>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

constexpr int64_t kRow = 32;

/// One after another in an arena, so that each has neighbours.
struct Buffer {
  int64_t columns;
  int64_t pitch;
  int64_t bytes;
  char* memory;

  char* at(uint64_t byte) const { return memory + byte / columns * pitch + byte % columns; }
};

Buffer& buffer_of(void* handle) { return *static_cast<Buffer*>(handle); }

TenonStatus allocate(TenonDevice* /*device*/, const TenonAllocation* request, void** handle) {
  constexpr int64_t kArena = int64_t{1} << 30;
  static char* const arena = static_cast<char*>(std::calloc(kArena, 1));
  static std::atomic<int64_t> used = 0;
  const int64_t size = sdk::element_size(request->dtype);
  const int64_t columns = request->shape[request->rank - 1];
  const int64_t pitch = (columns + kRow - 1) / kRow * kRow * size;
  const int64_t bytes =
      std::accumulate(request->shape, request->shape + request->rank - 1, pitch, std::multiplies());
  const int64_t start = used.fetch_add(bytes);
  if (start + bytes >= kArena) {
    return host().fail(TENON_OUT_OF_MEMORY, "the arena is used up");
  }
  *handle = new Buffer{columns * size, pitch, bytes, arena + start};
  return TENON_OK;
}

/// Shows the good kernel each buffer as memory with strides.
void unpack(Edited& call) {
  const TenonCall& all = call;
  for (size_t k = 0; k < all.input_count + all.output_count; ++k) {
    TenonTensor& tensor = call.tensor(k);
    const Buffer& buffer = buffer_of(tensor.dl.data);
    std::vector<int64_t> strides(tensor.dl.ndim, 1);
    for (int d = tensor.dl.ndim - 1; d > 0; --d) {
      strides[d - 1] = d + 1 == tensor.dl.ndim ? buffer.pitch / sdk::element_size(tensor.dtype)
                                               : strides[d] * tensor.dl.shape[d];
    }
    tensor.flags = 0;
    tensor.dl.data = buffer.memory;
    tensor.buffer_bytes = buffer.bytes;
    call.set_strides(k, strides.data());
  }
}

/// Its `fill` fills whole rows. `reduce` is its only other kernel.
void pad_rows() {
  Tables& tables = broken();
  tables.device.describe = [](int32_t, TenonDeviceInfo* info) -> TenonStatus {
    info->flags = TENON_DEVICE_SHAPED_BUFFERS;
    return TENON_OK;
  };
  tables.allocator = {TENON_ALLOCATOR_TABLE_HEADER,
                      .allocate = allocate,
                      .release = [](TenonDevice*, void* handle) { delete &buffer_of(handle); },
                      .upload = [](TenonDevice*, TenonStream*, void* handle, uint64_t offset,
                                   const void* source, uint64_t bytes) -> TenonStatus {
                        for (uint64_t i = 0; i < bytes; ++i) {
                          *buffer_of(handle).at(offset + i) = static_cast<const char*>(source)[i];
                        }
                        return TENON_OK;
                      },
                      .download = [](TenonDevice*, TenonStream*, void* target, void* handle,
                                     uint64_t offset, uint64_t bytes) -> TenonStatus {
                        for (uint64_t i = 0; i < bytes; ++i) {
                          static_cast<char*>(target)[i] = *buffer_of(handle).at(offset + i);
                        }
                        return TENON_OK;
                      },
                      .copy = [](TenonDevice*, TenonStream*, void* target, uint64_t to,
                                 void* source, uint64_t from, uint64_t bytes) -> TenonStatus {
                        for (uint64_t i = 0; i < bytes; ++i) {
                          *buffer_of(target).at(to + i) = *buffer_of(source).at(from + i);
                        }
                        return TENON_OK;
                      }};
  std::erase_if(tables.kernels, [](const TenonKernel& kernel) {
    return kernel.op != TENON_OP_FILL && kernel.op != TENON_OP_REDUCE;
  });
  for (TenonKernel& kernel : tables.kernels) {
    kernel.layout = TENON_LAYOUT_WHOLE;
  }
  edit(TENON_OP_FILL, [](Edited& call) {
    DLTensor& dl = call.tensor(0).dl;
    dl.shape[dl.ndim - 1] = (dl.shape[dl.ndim - 1] + kRow - 1) / kRow * kRow;
  });
  edit(kEveryOp, unpack);
}

/// Its sums go on to the end of each row, which was zero when the buffer was new.
TenonStatus add_up_the_padding(Call call, Run right) {
  const int64_t columns = last_size(call.inputs[0]);
  const bool reads_it =
      columns % kRow != 0 && call.attrs[TENON_REDUCE_DIM].as.i == call.inputs[0]->dl.ndim - 1;
  return wrong_if(reads_it && static_cast<const float*>(call.inputs[0]->dl.data)[columns] != 0,
                  call, right);
}

TenonStatus write_one_row_too_many(Call call, Run right) {
  static_cast<char*>(call.outputs[0]->dl.data)[call.outputs[0]->buffer_bytes] = 0;
  return right(call);
}

const Registration padding_faults = {
    {.name = "padded_rows",
     .flags = "--op fill --dtype float32 --tier kernel",
     .kind = Kind::correct,
     .install = pad_rows},
    {.name = "padding_taken_for_zero",
     .flags = "--op reduce --dtype float32",
     .message = "whose padding other kernels had used",
     .install =
         [] {
           wrap(TENON_OP_REDUCE, add_up_the_padding);
           pad_rows();
         }},
    {.name = "write_into_the_next_buffer",
     .flags = "--op fill --dtype float32",
     .message = "into a buffer next to",
     .install =
         [] {
           wrap(TENON_OP_FILL, write_one_row_too_many);
           pad_rows();
         }},
};

}  // namespace
}  // namespace tenon::faults
