#include "tiles.hpp"

#include <cstring>

namespace tenon::npu {
namespace {

using sdk::Failure;
using sdk::Line;

constexpr int64_t kTile = Format::kTile;

int64_t tiles_for(int64_t count) { return (count + kTile - 1) / kTile; }

/// Calls `move(stored, i, count)` for each piece of the line that is consecutive in a tile, with
/// the piece's address and its first element's number in the line. It divides once per line.
template <class Stored, class Move>
void for_each_piece(const Line& line, Move move) {
  const Buffer& buffer = *static_cast<const Buffer*>(line.buffer);
  const Format& format = buffer.format;
  auto* tiles = static_cast<Stored*>(buffer.tiles.get());
  const int64_t columns = format.columns;
  const int64_t columns_a_step = (line.stride % columns + columns) % columns;
  const int64_t rows_a_step = (line.stride - columns_a_step) / columns;
  int64_t row = line.offset / columns;
  int64_t column = line.offset % columns;
  const auto advance = [&](int64_t down, int64_t across) {
    const bool wraps = column + across >= columns;
    row += down + (wraps ? 1 : 0);
    column += across - (wraps ? columns : 0);
  };
  for (int64_t i = 0; i < line.size && line.stride == 1;) {
    const int64_t count = std::min({line.size - i, kTile - column % kTile, columns - column});
    move(tiles + format.position(row, column), i, count);
    i += count;
    advance(0, count);
  }
  for (int64_t i = 0; i < line.size && line.stride != 1; ++i) {
    move(tiles + format.position(row, column), i, 1);
    advance(rows_a_step, columns_a_step);
  }
}

/// Calls `body` with a zero of an integer of the dtype's size, and one of its size in a tile.
template <class Body>
void with_sizes(uint32_t dtype, Body body) {
  // clang-format off
  switch (sdk::element_size(dtype)) {
    case 1:  return body(int8_t{}, int8_t{});
    case 2:  return body(int16_t{}, int16_t{});
    case 4:  return body(int32_t{}, int32_t{});
    default: return body(int64_t{}, int32_t{});
  }
  // clang-format on
}

}  // namespace

Format::Format(uint32_t element_type, std::span<const int64_t> sizes)
    : dtype(element_type), shape(sizes.begin(), sizes.end()) {
  for (const int64_t size : shape) {
    numel *= size;
    columns = size > 1 ? size : columns;
  }
  columns = columns == numel ? kTile : columns;
  tiles_across = tiles_for(columns);
}

uint64_t Format::bytes() const {
  const int64_t rows = (numel + columns - 1) / columns;
  return tiles_for(rows) * tiles_across * kTile * kTile *
         std::min<int64_t>(sdk::element_size(dtype), 4);
}

Buffer::Buffer(Format layout)
    : format(std::move(layout)), tiles(std::malloc(format.bytes()), &std::free) {
  if (tiles == nullptr) {
    throw std::bad_alloc();
  }
  // The host's fresh pages are zero, which would hide a read of memory that was never written.
  std::memset(tiles.get(), 0xff, std::min<uint64_t>(format.bytes(), 2 << 20));
}

bool Buffer::is_whole(const sdk::View& view) const {
  bool whole = view.offset == 0 && view.dtype == format.dtype &&
               std::ranges::equal(format.shape, std::span(view.shape).first(view.rank));
  for (int d = 0; d < view.rank && whole; ++d) {
    whole = view.shape[d] == 1 || view.strides[d] == view.numel(d + 1);
  }
  return whole;
}

void check(const Line& line) {
  const Format& format = static_cast<const Buffer*>(line.buffer)->format;
  if (line.dtype != format.dtype) {
    throw Failure(TENON_FAILED, "a buffer is used with a dtype that is not its own");
  }
  const int64_t last = line.offset + (line.size - 1) * line.stride;
  if (std::min(line.offset, last) < 0 || std::max(line.offset, last) >= format.numel) {
    throw Failure(TENON_FAILED, "elements " + std::to_string(line.offset) + " to " +
                                    std::to_string(last) + " are outside a buffer of " +
                                    std::to_string(format.numel));
  }
}

void load(const Line& line, void* elements) {
  check(line);
  with_sizes(line.dtype, [&]<class T, class Stored>(T, Stored) {
    for_each_piece<Stored>(line, [elements](const Stored* stored, int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        const T value = stored[i];
        std::memcpy(static_cast<char*>(elements) + (first + i) * sizeof value, &value,
                    sizeof value);
      }
    });
  });
}

void store(const Line& line, const void* elements) {
  check(line);
  with_sizes(line.dtype, [&]<class T, class Stored>(T, Stored) {
    for_each_piece<Stored>(line, [elements](Stored* stored, int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        T value = 0;
        std::memcpy(&value, static_cast<const char*>(elements) + (first + i) * sizeof value,
                    sizeof value);
        stored[i] = sizeof value > sizeof(Stored) ? narrowed(value) : value;
      }
    });
  });
}

int32_t narrowed(int64_t value) {
  if (value < INT32_MIN || value > INT32_MAX) {
    throw Failure(TENON_DOES_NOT_FIT, "the int64 value " + std::to_string(value) +
                                          " does not fit in the 32 bits that this device keeps");
  }
  return static_cast<int32_t>(value);
}

}  // namespace tenon::npu
