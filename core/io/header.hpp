// A safetensors file is the length of its header in 8 bytes, the header in JSON, and the data.
#pragma once

#include <string>
#include <vector>

#include "io/files.hpp"

namespace tenon::io::detail {

inline constexpr uint64_t kMaxHeaderBytes = uint64_t{32} << 20;
inline constexpr const char* kVersionKey = "tenon.format_version";
/// A file with a greater one is refused.
inline constexpr int kFormatVersion = 1;

struct Entry {
  std::string name;
  DType dtype = kFloat32;
  std::vector<int64_t> shape;
  /// In bytes, from the start of the data.
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Header {
  /// In the order of their data.
  std::vector<Entry> entries;
  Metadata metadata;
  uint64_t data_offset = 0;
};

/// Refuses the file unless the entries cover its data exactly, each with the bytes of its shape.
Header read_header(const InputFile& file);

/// All that comes before the data. Throws ValueError for what read_header would refuse.
std::string encode_header(const std::vector<Entry>& entries, const Metadata& metadata);

}  // namespace tenon::io::detail
