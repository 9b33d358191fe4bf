// The free parts of the buffers that one stream has taken from a plugin.
#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "runtime/storage.hpp"

namespace tenon::detail {

/// A range of a buffer, in use as a Storage or free.
struct Block : Storage {
  uint64_t capacity = 0;
  /// Its neighbours in the buffer.
  Block* before = nullptr;
  Block* after = nullptr;
  Block* next_quick = nullptr;
  bool is_free = false;
  /// Its buffer is for large requests only, so that no small tensor pins a large buffer.
  bool is_large = false;
  /// The streams besides its own that have used it.
  std::vector<StreamState*> other_streams;
  /// What `form` points at.
  BufferForm own_form;
};

/// Best fit, with splitting and merging; for shaped buffers, an exact fit. Not thread-safe.
class BlockPool {
 public:
  static constexpr uint64_t kLargeBytes = uint64_t{256} << 10;
  static constexpr size_t kQuickLists = 256;

  /// The smallest free block that holds `capacity`, cut down to it; null if there is none.
  Block* take(uint64_t capacity);
  /// A free buffer of exactly this form; null if there is none.
  Block* take(const BufferForm& form);
  /// Makes a block free, merged with its free neighbours.
  void put(Block* block);
  /// Removes and returns the blocks that are whole free buffers.
  std::vector<Block*> take_whole_buffers();

  /// Small blocks that were released, by size, which the allocator hands out again without a
  /// search. They count as in use until it puts them.
  std::array<Block*, kQuickLists> quick{};

 private:
  struct BySize {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const {
      return a->capacity != b->capacity ? a->capacity < b->capacity : std::less<>()(a, b);
    }
    bool operator()(const Block* block, uint64_t size) const { return block->capacity < size; }
    bool operator()(uint64_t size, const Block* block) const { return size < block->capacity; }
  };
  using FreeBlocks = std::set<Block*, BySize>;

  FreeBlocks& free_blocks(bool large) { return free_[large ? 1 : 0]; }

  std::array<FreeBlocks, 2> free_;
  std::multimap<BufferForm, Block*> shaped_;
};

}  // namespace tenon::detail
