#include "program/checksum.hpp"

#include <array>
#include <cstring>

namespace tenon::detail {
namespace {

/// Row k has the remainder of each byte with k zero bytes after it.
constexpr auto kRemainders = [] {
  std::array<std::array<uint32_t, 256>, 8> rows{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t rest = byte;
    for (std::array<uint32_t, 256>& row : rows) {
      for (int bit = 0; bit < 8; ++bit) {
        rest = rest >> 1 ^ ((rest & 1) != 0 ? 0xEDB88320 : 0);
      }
      row[byte] = rest;
    }
  }
  return rows;
}();

}  // namespace

uint32_t checksum(std::string_view bytes) {
  uint32_t rest = UINT32_MAX;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= rest;
    rest = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      rest ^= kRemainders[7 - i][word >> 8 * i & 255];
    }
  }
  for (const char byte : bytes) {
    rest = rest >> 8 ^ kRemainders[0][(rest ^ static_cast<uint8_t>(byte)) & 255];
  }
  return ~rest;
}

uint32_t checksum(const Tensor& tensor) {
  if (tensor.numel() == 0) {
    return 0;
  }
  const Tensor on_host = tensor.cpu();
  return checksum({static_cast<const char*>(on_host.data_ptr()),
                   static_cast<size_t>(tensor.numel() * tensor.element_size())});
}

}  // namespace tenon::detail
