#include "idx.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>

namespace fashion {
namespace {

constexpr uint32_t kUnsignedBytes = 0x08;

/// zlib passes a file that is not compressed through as it is.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) {
      throw DataError(path_, std::strerror(errno));
    }
  }

  /// The next `count` bytes, or all that are left. Memory grows with what the file really holds,
  /// so a wrong header cannot exhaust it.
  std::vector<uint8_t> bytes(int64_t count) {
    constexpr int64_t kChunk = 1 << 20;
    std::vector<uint8_t> result;
    while (std::ssize(result) < count) {
      const int64_t start = std::ssize(result);
      const int64_t wanted = std::min(count - start, kChunk);
      result.resize(start + wanted);
      const int got = gzread(file_.get(), result.data() + start, wanted);
      check();
      result.resize(start + got);
      if (got < wanted) {
        break;
      }
    }
    return result;
  }

  uint32_t header_word() {
    const std::vector<uint8_t> word = bytes(4);
    if (word.size() < 4) {
      throw DataError(path_, "truncated: it ends inside its header");
    }
    return uint32_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3];
  }

 private:
  void check() const {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO) {
      throw DataError(path_, std::strerror(errno));
    }
    if (code != Z_OK) {
      throw DataError(path_, code == Z_BUF_ERROR ? "truncated: its gzip stream ends early"
                                                 : "its gzip stream is damaged");
    }
  }

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

std::vector<uint8_t> read_idx(const std::filesystem::path& path,
                              const std::vector<int64_t>& item_sizes) {
  Reader reader(path);
  const uint32_t magic = reader.header_word();
  if (magic >> 8 != kUnsignedBytes) {
    throw DataError(path, fmt::format("not an IDX file of bytes: it starts with {:#010x}", magic));
  }
  if (const size_t rank = magic & 0xff; rank != item_sizes.size() + 1) {
    throw DataError(path, fmt::format("its rank is {}, not {}. Are images and labels swapped?",
                                      rank, item_sizes.size() + 1));
  }

  const int64_t items = reader.header_word();
  std::vector<int64_t> sizes(item_sizes.size());
  std::ranges::generate(sizes, [&] { return reader.header_word(); });
  if (sizes != item_sizes) {
    throw DataError(path, fmt::format("its items have the shape {}, not {}", sizes, item_sizes));
  }
  if (items == 0) {
    throw DataError(path, "it holds no items");
  }

  const int64_t expected = std::accumulate(sizes.begin(), sizes.end(), items, std::multiplies());
  // Asking for one byte too many takes zlib to the end of the stream, where the checksum is.
  std::vector<uint8_t> elements = reader.bytes(expected + 1);
  if (std::ssize(elements) < expected) {
    throw DataError(path,
                    fmt::format("truncated: it holds {} of the {} bytes that its header gives",
                                elements.size(), expected));
  }
  if (std::ssize(elements) > expected) {
    throw DataError(path,
                    fmt::format("it goes on after the {} items that its header gives", items));
  }
  return elements;
}

}  // namespace fashion
