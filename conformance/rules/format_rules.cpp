// Buffers in a private format, and int64 in 32 bits.
#include <algorithm>

#include "rules/raw_device.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {
namespace {

/// A shaped buffer, and what it should hold.
struct Array {
  Array(RawDevice& device, DType dtype, const Shape& shape)
      : buffer(device.allocate(dtype, shape)), held(dtype, shape) {}

  std::string name() const { return fmt::format("{} {}", held.dtype, to_string(held.shape)); }

  void* buffer;
  HostArray held;
};

/// Any bits, except that an int64 fits where it must.
Bytes random_elements(RawDevice& device, DType dtype, int64_t count) {
  HostArray values(dtype, {count});
  std::ranges::generate(values.bytes, [&] { return static_cast<std::byte>(device.random.bits()); });
  if (dtype == kInt64 && (device.info.numerics & TENON_NUMERICS_NARROW_INT64) != 0) {
    for (int64_t i = 0; i < count; ++i) {
      values.set(i, int64_t{static_cast<int32_t>(values.load<int64_t>(i))});
    }
  }
  return values.bytes;
}

void write(RawDevice& device, TenonStream* stream, Array& array, int64_t first, int64_t count) {
  const Bytes bytes = random_elements(device, array.held.dtype, count);
  std::ranges::copy(bytes, array.held.address(first));
  RawDevice::check(device.send(stream, array.buffer, first * element_size(array.held.dtype), bytes),
                   "upload");
}

/// Calls `check` with a full array of each dtype and several shapes.
void for_each_array(RawDevice& device, const auto& check) {
  const std::vector<Shape> shapes = {
      {1}, {67}, {5, 7}, {33, 65}, {2, 3, 35}, {35, 1}, {2, 1, 3, 2, 2, 5}};
  TenonStream* stream = device.stream();
  for (const DType dtype : detail::kAllDTypes) {
    for (size_t i = 0; i < shapes.size() && detail::contains(device.info.dtypes, dtype); ++i) {
      Array array(device, dtype, shapes[i]);
      write(device, stream, array, 0, array.held.size());
      const int64_t first = device.random.below(array.held.size());
      check(stream, array, first, device.random.between(1, array.held.size() - first));
    }
  }
}

void formatted_uploads(RawDevice& device) {
  for_each_array(device, [&](TenonStream* stream, Array& array, int64_t first, int64_t count) {
    write(device, stream, array, first, count);
    device.expect_contents(stream, array.buffer, array.held.bytes,
                           fmt::format("after `upload` of {} elements from element {} of {}", count,
                                       first, array.name()));
  });
}

void formatted_downloads(RawDevice& device) {
  for_each_array(device, [&](TenonStream* stream, Array& array, int64_t first, int64_t count) {
    const int64_t size = element_size(array.held.dtype);
    const ByteView got = device.fetch(stream, array.buffer, first * size, count * size);
    device.synchronize(stream);
    expect_bytes(got, {array.held.address(first), array.held.address(first + count)},
                 fmt::format("after `download` of {} elements from element {} of {}", count, first,
                             array.name()));
  });
}

void formatted_copies(RawDevice& device) {
  for_each_array(device, [&](TenonStream* stream, Array& source, int64_t first, int64_t count) {
    const DType dtype = source.held.dtype;
    const int64_t size = element_size(dtype);
    const auto copy = [&](const Shape& shape, int64_t to, int64_t from, int64_t elements) {
      Array target(device, dtype, shape);
      write(device, stream, target, 0, target.held.size());
      device.copy(stream, target.buffer, to * size, source.buffer, from * size, elements * size);
      std::copy_n(source.held.address(from), elements * size, target.held.address(to));
      device.expect_contents(
          stream, target.buffer, target.held.bytes,
          fmt::format("after `copy` of {} elements from element {} of {} to element {} of {}",
                      elements, from, source.name(), to, target.name()));
    };
    const Shape& shape = source.held.shape;
    copy(shape, first, first, count);
    copy({count / 9 + 2, 9}, 5, first, count);
    // As many elements, but not in the same tiles.
    copy({shape.rbegin(), shape.rend()}, 0, 0, source.held.size());
  });
}

void narrowed(RawDevice& device) {
  TenonStream* stream = device.stream();
  HostArray values(kInt64, {3});
  void* buffer = device.allocate(kInt64, values.shape);
  for (const int64_t value : {int64_t{INT32_MAX} + 1, int64_t{INT32_MIN} - 1, int64_t{1} << 32}) {
    values.set(2, value);
    Status status = taken(device.send(stream, buffer, 0, values.bytes));
    if (status.code == TENON_OK) {
      status = device.try_synchronize(stream);
    }
    if (status.code != TENON_DOES_NOT_FIT) {
      reject("uploading the int64 {} gave {}, expected TENON_DOES_NOT_FIT", value,
             describe(status));
    }
  }
  values.set(1, INT32_MIN);
  values.set(2, INT32_MAX);
  RawDevice::check(device.send(stream, buffer, 0, values.bytes), "upload");
  device.expect_contents(stream, buffer, values.bytes, "in int64 values that just fit");
}

bool is_shaped(const BackendInfo& backend) { return backend.device().shaped; }

/// Only a shaped buffer knows that its bytes are int64.
bool is_narrowed(const BackendInfo& backend) {
  return is_shaped(backend) && (backend.device().numerics & TENON_NUMERICS_NARROW_INT64) != 0;
}

constexpr Rule kFormatRules[] = {
    {"ALLOC-7", "upload", formatted_uploads, is_shaped},
    {"ALLOC-7", "download", formatted_downloads, is_shaped},
    {"ALLOC-7", "copy", formatted_copies, is_shaped},
    {"ALLOC-7", "does_not_fit", narrowed, is_narrowed},
};

}  // namespace

std::span<const Rule> format_rules() { return kFormatRules; }

}  // namespace tenon::conformance
