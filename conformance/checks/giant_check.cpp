// Calls past 2^31 elements. Their inputs are zero but for some windows, so the oracle needs only
// those: at both ends, and wherever a count of 32 bits wraps around.
#include <algorithm>

#include "cases/resize.hpp"
#include "cases/samples.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kWindow = 64;
constexpr int64_t kChunk = 1 << 24;

Shape window_starts(int64_t count) {
  Shape starts = {0};
  for (int64_t wrap = int64_t{1} << 31; wrap + kWindow / 2 <= count - kWindow; wrap *= 2) {
    starts.push_back(wrap - kWindow / 2);
  }
  starts.push_back(count - kWindow);
  return starts;
}

/// Other workers, and on a host the whole machine, need memory too.
void require_memory(DeviceState& device, uint64_t bytes) {
  TenonMemoryInfo memory{.struct_size = sizeof memory};
  const auto ask = device.plugin.allocator.memory_info;
  const bool known = ask != nullptr && ask(device.handle, &memory) == TENON_OK;
  if (known ? memory.free_bytes < 3 * bytes : device.is_host_addressable()) {
    throw Verdict{Outcome::skipped,
                  known ? "the device has too little memory"
                        : "without `memory_info`, it is unknown whether the host has the memory"};
  }
}

Tensor allocate_giant(DeviceState& device, int64_t count) {
  Tensor tensor = allocate_own(device, kUInt8, {count});
  if (!tensor.defined()) {
    throw Verdict{Outcome::skipped, "the device has too little memory"};
  }
  return tensor;
}

void write_windows(const Tensor& tensor, const Shape& starts, const Bytes& bytes) {
  for (size_t i = 0; i < starts.size(); ++i) {
    const std::byte* window = bytes.data() + i * kWindow;
    write_storage(tensor, starts[i], {window, window + kWindow});
  }
}

}  // namespace

void check_giant(const Op& op, const Case& c) {
  DeviceState& device = default_device().state();
  const int64_t count = c.largest_operand();
  const Shape starts = window_starts(count);
  const bool elementwise = op.family == detail::Family::elementwise;
  const bool in_place = c.outputs[0].layout == Layout::in_place;
  // All inputs but the first are that one again.
  require_memory(device, count * (!c.inputs.empty() + (elementwise && !in_place)));

  const Case windows = with_shape(c, {std::ssize(starts) * kWindow});
  HostOperands operands{make_inputs(op, windows)};
  std::vector<Tensor> inputs;
  if (!operands.inputs.empty()) {
    HostArray& values = operands.inputs[0].values;
    values.set(values.size() - 2, 100);
    inputs.assign(operands.inputs.size(), allocate_giant(device, count));
    const Bytes zeros(elementwise ? 0 : kChunk);
    for (int64_t start = 0; start < count && !elementwise; start += kChunk) {
      write_storage(inputs[0], std::min(start, count - kChunk), zeros);
    }
    write_windows(inputs[0], starts, values.bytes);
    operands.inputs.back().values = values;
  }
  HostArray expected = Oracle(op, windows, operands.inputs).results()[0];
  if (op.id == TENON_OP_ARGMAX) {
    expected.set(0, count - 2);
  }

  const Tensor output = in_place      ? inputs[0]
                        : elementwise ? allocate_giant(device, count)
                                      : upload(device, HostArray(expected.dtype, expected.shape));
  if (elementwise && !in_place) {
    write_windows(output, starts, Bytes(expected.bytes.size(), std::byte{0x5a}));
  }
  const AttrValues attrs(op, c);
  RawCall call(device, entry_of(c), c.dtype, attrs.get());
  Status status = call.launch(inputs, {&output, 1});
  status = status.code == TENON_OK ? call.synchronize() : status;
  if (status.code == TENON_DECLINED || status.code == TENON_OUT_OF_MEMORY ||
      (status.code == TENON_DOES_NOT_FIT && may_overflow(op, c, {expected}))) {
    throw Verdict{Outcome::skipped, "the kernel returned " + describe(status)};
  }
  if (status.code != TENON_OK) {
    reject("KERNEL-1: the call ended with {}", describe(status));
  }
  if (!elementwise) {
    compare(op, operands,
            {.name = "out",
             .dtype = expected.dtype,
             .values = expected,
             .wraps = c.declares(TENON_NUMERICS_NARROW_INT64)},
            download(output), {});
    return;
  }
  for (size_t i = 0; i < starts.size(); ++i) {
    const Bytes found = read_storage(output, starts[i], kWindow);
    const auto [got, wanted] = std::mismatch(found.begin(), found.end(),
                                             expected.address(static_cast<int64_t>(i) * kWindow));
    if (got != found.end()) {
      reject("KERNEL-1: out at [{}] is {}, expected {}", starts[i] + (got - found.begin()),
             std::to_integer<int>(*got), std::to_integer<int>(*wanted));
    }
  }
}

}  // namespace tenon::conformance
