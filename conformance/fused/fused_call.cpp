#include "fused/fused_call.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "checks/guarded_memory.hpp"

namespace tenon::conformance {
namespace {

constexpr uint64_t kFusedGuardBytes = 512;

}  // namespace

FusedCall::FusedCall(RawDevice& device, const FusedKernel& kernel, const Arrays& arrays, int shift)
    : device_(device), input_count_(kernel.inputs.size()) {
  std::vector<FusedLaunch::Place> places;
  for (const int32_t array : operands_of(kernel)) {
    const HostArray& values = arrays[array];
    const int64_t size = element_size(values.dtype);
    const auto number = static_cast<int>(operands_.size());
    const auto guard = static_cast<int64_t>(std::max(kFusedGuardBytes, device.info.alignment));
    const int64_t first = guard / size + (shift != 0 ? 2 * ((number + shift) % 8) + 1 : 0);
    HostArray image(values.dtype, {first + values.size() + guard / size});
    const uint64_t bits = poison_bits(values.dtype, device.info.numerics, number + shift);
    for (int64_t i = 0; i < image.size(); ++i) {
      std::memcpy(image.address(i), &bits, size);
    }
    const bool loaded = is_loaded(kernel, array);
    if (loaded) {
      std::ranges::copy(values.bytes, image.address(first));
    }
    void* buffer = device.allocate(image.dtype, image.shape);
    places.push_back({buffer, image.dtype, first, values.size(), image.size()});
    operands_.push_back({array, values.size(), first, std::move(image), !loaded, buffer, {}});
  }
  launch_.emplace(device, input_count_, std::move(places));
}

void FusedCall::write(TenonStream* stream) {
  for (const Operand& operand : operands_) {
    RawDevice::check(device_.send(stream, operand.buffer, 0, operand.sent.bytes), "upload");
  }
}

void FusedCall::read(TenonStream* stream) {
  for (Operand& operand : operands_) {
    operand.received = device_.fetch(stream, operand.buffer, 0, operand.sent.bytes.size());
  }
}

std::vector<Bytes> FusedCall::buffers() const {
  std::vector<Bytes> all;
  for (const Operand& operand : operands_) {
    all.emplace_back(operand.received.begin(), operand.received.end());
  }
  return all;
}

std::string FusedCall::wrong_element(const PermittedStore& store) const {
  const Operand& operand = operands_[store.operand];
  HostArray got(operand.sent.dtype, {std::ssize(store.positions)});
  const size_t size = element_size(got.dtype);
  const auto is_unwritten = [&](int64_t i) {
    return operand.is_poisoned && std::memcmp(got.address(i), operand.sent.address(0), size) == 0;
  };
  int64_t first = -1;
  int64_t wrong = 0;
  for (int64_t i = got.size(); i-- > 0;) {
    std::memcpy(got.address(i), &operand.received[(operand.first + store.positions[i]) * size],
                size);
    // Poison is a NaN, so it must not pass for one.
    if (!store.values.admits(got, i) || (is_unwritten(i) && std::isnan(got.real(i)))) {
      first = i;
      ++wrong;
    }
  }
  if (wrong == 0) {
    return "";
  }
  return fmt::format(
      "at step {} in iteration {}, element {} of operand {} {}, {} ({} of {} are "
      "wrong)",
      store.step, index_of(first, store.loops), store.positions[first], store.operand,
      is_unwritten(first) ? "was not written"
                          : "is " + got.show(first) + poison_note(got.dtype, got.address(first)),
      store.values.describe(first), wrong, got.size());
}

std::string FusedCall::stray_write(uint32_t number, std::span<const PermittedStore> stores) const {
  const Operand& operand = operands_[number];
  const size_t size = element_size(operand.sent.dtype);
  Bytes expected = operand.sent.bytes;
  for (const PermittedStore& store : stores) {
    for (size_t i = 0; store.operand == number && i < store.positions.size(); ++i) {
      const size_t byte = (operand.first + store.positions[i]) * size;
      std::memcpy(&expected[byte], &operand.received[byte], size);
    }
  }
  if (std::memcmp(expected.data(), operand.received.data(), expected.size()) == 0) {
    return "";
  }
  const size_t byte = std::ranges::mismatch(expected, operand.received).in1 - expected.begin();
  const int64_t element = static_cast<int64_t>(byte / size) - operand.first;
  const bool inside = element >= 0 && element < operand.length;
  return fmt::format("against {}, it changed element {} of operand {}, which {}",
                     inside && number < input_count_ ? "KERNEL-4" : "KERNEL-3", element, number,
                     !inside                 ? fmt::format("has {}", operand.length)
                     : number < input_count_ ? "is an input"
                                             : "no step stores");
}

std::string FusedCall::flaw(std::span<const PermittedStore> stores) const {
  std::string found;
  for (uint32_t operand = 0; found.empty() && operand < operands_.size(); ++operand) {
    found = stray_write(operand, stores);
  }
  for (size_t i = 0; found.empty() && i < stores.size(); ++i) {
    found = wrong_element(stores[i]);
  }
  return found;
}

void FusedCall::take_results(std::span<const PermittedStore> stores, Arrays& arrays) const {
  for (const PermittedStore& store : stores) {
    const Operand& operand = operands_[store.operand];
    const size_t size = element_size(operand.sent.dtype);
    for (const int64_t position : store.positions) {
      std::memcpy(arrays[operand.array].address(position),
                  &operand.received[(operand.first + position) * size], size);
    }
  }
}

}  // namespace tenon::conformance
