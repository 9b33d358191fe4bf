// What the host promises a kernel.
#include <algorithm>

#include "validation/footprint.hpp"
#include "validation/kernel_call.hpp"
#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

void check_header(const KernelEntry& entry, const DeviceRecord& device, const TenonCall& call) {
  const Op& op = entry.op;
  if (call.op != op.id) {
    host_broke(kContract, "an entry of {} got a call of op {}", op.name, call.op);
  }
  if (call.dtype >= kAllDTypes.size() ||
      (entry.kernel.dtypes & op.dtypes & device.info.dtypes & TENON_DTYPE(call.dtype)) == 0) {
    host_broke(kContract, "the dtype {} is not one that the entry, {} and the device all have",
               call.dtype, op.name);
  }
  if (call.input_count != op.inputs.size() || call.attr_count != op.attrs.size() ||
      call.output_count != op.outputs.size()) {
    host_broke(kContract, "{} inputs, {} attributes and {} outputs do not suit {}",
               call.input_count, call.attr_count, call.output_count, op.signature);
  }
  if ((call.input_count != 0 && call.inputs == nullptr) || call.outputs == nullptr ||
      (call.attr_count != 0 && call.attrs == nullptr) || call.host == nullptr ||
      call.workspace == nullptr || call.op_name == nullptr) {
    host_broke(kContract, "an array of the call, or its `host`, `workspace` or `op_name`, is NULL");
  }
}

void check_attrs(const Op& op, const TenonCall& call, Phase phase) {
  for (size_t i = 0; i < call.attr_count; ++i) {
    const auto [name, type] = op.attrs[i];
    const TenonAttr& attr = call.attrs[i];
    if (phase == Phase::prepare && (op.value_attrs >> i & 1) != 0) {
      if (attr.kind != TENON_ATTR_NONE) {
        host_broke("KERNEL-8", "{} is a value, and `prepare` can see it", name);
      }
      continue;
    }
    const bool is_float =
        type == "float" || (type == "scalar" && is_floating_point(static_cast<DType>(call.dtype)));
    const int32_t kind =
        type == "ints" ? TENON_ATTR_INTS : (is_float ? TENON_ATTR_FLOAT : TENON_ATTR_INT);
    if (attr.kind != kind) {
      host_broke(kContract, "{} is of the kind {}, and its type is {}", name, attr.kind, type);
    }
    if (kind == TENON_ATTR_INTS ? attr.count < 0 || (attr.count > 0 && attr.as.ints == nullptr)
                                : attr.count != 0) {
      host_broke(kContract, "{} has a count of {}, or no array", name, attr.count);
    }
    const bool is_dim = i == 0 && op.family == Family::along_dim;
    const int64_t limit = is_dim               ? call.outputs[0]->dl.ndim
                          : type == "bool"     ? 2
                          : type == "combiner" ? std::ssize(kCombinerNames)
                                               : 0;
    if (limit != 0 && (attr.as.i < 0 || attr.as.i >= limit)) {
      host_broke(kContract, "{} is {}, and not from 0 to {}", name, attr.as.i, limit - 1);
    }
  }
}

void check_type_and_shape(const KernelEntry& entry, const TenonCall& call, const TenonTensor& x,
                          const TensorParameter& parameter) {
  const std::string_view name = parameter.name;
  require_struct(&x, name);
  const auto dtype = static_cast<DType>(x.dtype);
  if (x.dtype >= kAllDTypes.size() ||
      (parameter.any_dtype ? !contains(entry.kernel.dtypes, dtype)
                           : dtype != parameter.dtype_in(static_cast<DType>(call.dtype)))) {
    host_broke(kContract, "{} has the dtype {} in a call of {}", name, x.dtype,
               static_cast<DType>(call.dtype));
  }
  if (const DLDataType type = to_dlpack(dtype);
      type.code != x.dl.dtype.code || type.bits != x.dl.dtype.bits || x.dl.dtype.lanes != 1) {
    host_broke(kContract, "`dtype` and `dl.dtype` of {} differ", name);
  }
  const auto most = std::min<int64_t>(entry.kernel.max_rank, TENON_MAX_RANK);
  if (x.dl.ndim < 1 || x.dl.ndim > most) {
    host_broke(kContract, "{} has {} dimensions, and the entry takes 1 to {}", name, x.dl.ndim,
               most);
  }
  if (x.dl.shape == nullptr || x.dl.strides == nullptr) {
    host_broke(kContract, "{} has no shape or no strides", name);
  }
  if (std::ranges::min(shape_of(x)) < 1) {
    host_broke(kContract, "{} has the shape {}, without an element", name, shape_of(x));
  }
}

void check_layout(const TenonKernel& kernel, const TenonTensor& x, const MemoryRecord* memory,
                  std::string_view name) {
  const bool contiguous = is_row_major(x);
  if (contiguous != ((x.flags & TENON_TENSOR_CONTIGUOUS) != 0)) {
    host_broke(kContract,
               "TENON_TENSOR_CONTIGUOUS of {} disagrees with its shape {} and strides {}", name,
               shape_of(x), strides_of(x));
  }
  const bool whole = contiguous && x.dl.byte_offset == 0 && memory != nullptr && memory->form &&
                     shape_of(x) == memory->form->shape;
  constexpr std::array kNames = {"contiguous", "dense", "strided", "a whole buffer"};
  if (!std::array{contiguous, has_no_gaps(x), true, whole}[kernel.layout]) {
    host_broke(kContract, "{} is not {}: its shape is {}, and its strides {}", name,
               kNames[kernel.layout], shape_of(x), strides_of(x));
  }
  if (const auto step = std::max<uint64_t>(kernel.alignment, element_bytes(x));
      x.dl.byte_offset % step != 0) {
    host_broke(kContract, "the byte_offset of {}, {}, is no multiple of {}", name, x.dl.byte_offset,
               step);
  }
}

std::shared_ptr<MemoryRecord> check_place(const KernelEntry& entry, const DeviceRecord& device,
                                          const TenonTensor& x, std::string_view name) {
  std::shared_ptr<MemoryRecord> memory = entry.ledger.buffer(device.handle, x.dl.data, name);
  if (x.dl.device.device_type != device.info.dl_device_type ||
      (!device.indices.empty() && !device.indices.contains(x.dl.device.device_id))) {
    host_broke(kContract, "`dl.device` of {} is not the call's device", name);
  }
  // Borrowed memory may start where a buffer does.
  const bool is_known = memory && !device.has(TENON_DEVICE_BORROWS_HOST_MEMORY);
  if (is_known && x.buffer_bytes != memory->bytes) {
    host_broke(kContract, "buffer_bytes of {} is {}, and its buffer has {}", name, x.buffer_bytes,
               memory->bytes);
  }
  const uint64_t usable = is_known ? memory->usable_bytes() : x.buffer_bytes;
  if (const std::optional<Range> extent = extent_of(x);
      !extent || extent->begin < 0 || static_cast<uint64_t>(extent->end) > usable) {
    host_broke(kContract, "{} leaves its buffer of {} bytes: shape {}, strides {}, byte_offset {}",
               name, usable, shape_of(x), strides_of(x), x.dl.byte_offset);
  }
  if (memory && memory->form && memory->form->dtype != static_cast<DType>(x.dtype)) {
    host_broke("ALLOC-7", "{} is {}, in a buffer of {}", name, static_cast<DType>(x.dtype),
               memory->form->dtype);
  }
  check_layout(entry.kernel, x, memory.get(), name);
  return memory;
}

void check_scalar(const KernelEntry& entry, const TenonTensor& x, std::string_view name,
                  bool is_input) {
  if (!is_input || (entry.kernel.flags & TENON_KERNEL_SCALARS) == 0 ||
      entry.op.family != Family::elementwise) {
    host_broke(kContract, "{} is a scalar in host memory, which the entry does not take", name);
  }
  if (x.dl.data == nullptr || std::ranges::count(strides_of(x), 0) != x.dl.ndim) {
    host_broke(kContract, "the scalar {} has no address, or the strides {}", name, strides_of(x));
  }
}

void check_overlap(const KernelEntry& entry, const DeviceRecord& device, const TenonCall& call) {
  const Op& op = entry.op;
  const bool addresses = device.has(TENON_DEVICE_HOST_ADDRESSABLE);
  const auto meet = [&](const TenonTensor& a, const TenonTensor& b) {
    return (addresses || a.dl.data == b.dl.data) &&
           share_bytes(
               a, b, reinterpret_cast<intptr_t>(b.dl.data) - reinterpret_cast<intptr_t>(a.dl.data));
  };
  for (size_t o = 0; o < call.output_count; ++o) {
    const TenonTensor& output = *call.outputs[o];
    const std::string_view name = op.outputs[o].name;
    if (overlaps_itself(output)) {
      host_broke(kContract, "{} overlaps itself: its shape is {}, and its strides {}", name,
                 shape_of(output), strides_of(output));
    }
    for (size_t other = 0; other < o; ++other) {
      if (meet(output, *call.outputs[other])) {
        host_broke(kContract, "{} overlaps {}", name, op.outputs[other].name);
      }
    }
    for (size_t i = 0; i < call.input_count; ++i) {
      const TenonTensor* input = call.inputs[i];
      if (input == nullptr || is_scalar(*input)) {
        continue;
      }
      if (!are_identical(output, *input, addresses)) {
        if (meet(output, *input)) {
          host_broke(kContract, "{} overlaps {}", name, op.inputs[i].name);
        }
      } else if ((entry.kernel.flags & TENON_KERNEL_IN_PLACE) == 0 ||
                 (op.in_place_inputs >> i & 1) == 0) {
        host_broke(kContract, "{} is {}, which the entry or the op does not take in place", name,
                   op.inputs[i].name);
      }
    }
  }
}

}  // namespace

Resources check_promises(const KernelEntry& entry, const TenonCall& call, Phase phase) {
  const Op& op = entry.op;
  require_struct(&call, "call");
  const DeviceRecord& device = entry.ledger.device(call.device);
  check_header(entry, device, call);
  Resources used;
  const auto check = [&](const TenonTensor* x, const TensorParameter& parameter, bool is_input) {
    if (x == nullptr && parameter.optional) {
      return;
    }
    require_pointer(x, parameter.name);
    check_type_and_shape(entry, call, *x, parameter);
    if (is_scalar(*x)) {
      check_scalar(entry, *x, parameter.name, is_input);
    } else {
      used.push_back(check_place(entry, device, *x, parameter.name));
    }
    if (op.family == Family::elementwise && shape_of(*x) != shape_of(*call.outputs[0])) {
      host_broke(kContract, "{} has the shape {}, and the output of this elementwise op {}",
                 parameter.name, shape_of(*x), shape_of(*call.outputs[0]));
    }
  };
  for (size_t i = 0; i < call.output_count; ++i) {
    check(call.outputs[i], op.outputs[i], /*is_input=*/false);
  }
  for (size_t i = 0; i < call.input_count; ++i) {
    check(call.inputs[i], op.inputs[i], /*is_input=*/true);
  }
  check_attrs(op, call, phase);
  check_overlap(entry, device, call);
  return used;
}

}  // namespace tenon::detail::validation
