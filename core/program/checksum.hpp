// CRC-32, as zlib and PNG have it.
#pragma once

#include <string_view>
#include <tenon/tensor.hpp>

namespace tenon::detail {

uint32_t checksum(std::string_view bytes);
/// Of the bytes of a contiguous tensor on any device.
uint32_t checksum(const Tensor& tensor);

}  // namespace tenon::detail
