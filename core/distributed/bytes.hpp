// The fields of a message. All ranks are little-endian.
#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>
#include <tenon/distributed.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {

static_assert(std::endian::native == std::endian::little);

struct ByteWriter {
  template <class T>
  ByteWriter& put(T value) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  ByteWriter& put_text(std::string_view text) {
    put<uint64_t>(text.size());
    bytes.append(text);
    return *this;
  }

  std::string bytes;
};

/// Throws DistError, and never reads past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) {
      fail<distributed::DistError>("a malformed message: it has {} bytes left, and needs {}",
                                   rest_.size(), count);
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T get() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string_view get_text() { return take(get<uint64_t>()); }
  size_t left() const { return rest_.size(); }

 private:
  std::string_view rest_;
};

}  // namespace tenon::detail
