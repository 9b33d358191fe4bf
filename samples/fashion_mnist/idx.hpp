// The IDX format: a big-endian header that gives an element type and sizes, then the elements.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace fashion {

/// A file that is missing or is not what it should be.
class DataError : public std::runtime_error {
 public:
  DataError(const std::filesystem::path& path, const std::string& reason)
      : std::runtime_error(path.string() + ": " + reason) {}
};

/// Reads a file of unsigned bytes, compressed with gzip or not, that holds one or more items of
/// the shape `item_sizes`. Throws DataError for any other file.
std::vector<uint8_t> read_idx(const std::filesystem::path& path,
                              const std::vector<int64_t>& item_sizes);

}  // namespace fashion
