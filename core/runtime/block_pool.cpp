#include "runtime/block_pool.hpp"

namespace tenon::detail {
namespace {

/// Cuts `block` down to `capacity`, and returns the rest as a new block.
Block* split(Block* block, uint64_t capacity) {
  auto* rest = new Block;
  rest->device = block->device;
  rest->stream = block->stream;
  rest->buffer = block->buffer;
  rest->buffer_bytes = block->buffer_bytes;
  rest->offset = block->offset + capacity;
  rest->capacity = block->capacity - capacity;
  rest->is_large = block->is_large;
  rest->before = block;
  rest->after = block->after;
  if (rest->after != nullptr) {
    rest->after->before = rest;
  }
  block->after = rest;
  block->capacity = capacity;
  return rest;
}

void absorb_next(Block* block) {
  const Block* next = block->after;
  block->capacity += next->capacity;
  block->after = next->after;
  if (block->after != nullptr) {
    block->after->before = block;
  }
  delete next;
}

}  // namespace

Block* BlockPool::take(uint64_t capacity) {
  const bool large = capacity > kLargeBytes;
  FreeBlocks& blocks = free_blocks(large);
  const auto found = blocks.lower_bound(capacity);
  if (found == blocks.end()) {
    return nullptr;
  }
  Block* block = *found;
  blocks.erase(found);
  block->is_free = false;
  // A rest that no large request fits in stays with the block.
  if (block->capacity - capacity > (large ? kLargeBytes : 0)) {
    put(split(block, capacity));
  }
  return block;
}

Block* BlockPool::take(const BufferForm& form) {
  const auto found = shaped_.find(form);
  return found != shaped_.end() ? shaped_.extract(found).mapped() : nullptr;
}

void BlockPool::put(Block* block) {
  if (block->form != nullptr) {
    shaped_.emplace(*block->form, block);
    return;
  }
  FreeBlocks& blocks = free_blocks(block->is_large);
  if (block->after != nullptr && block->after->is_free) {
    blocks.erase(block->after);
    absorb_next(block);
  }
  if (block->before != nullptr && block->before->is_free) {
    block = block->before;
    blocks.erase(block);
    absorb_next(block);
  }
  block->is_free = true;
  blocks.insert(block);
}

std::vector<Block*> BlockPool::take_whole_buffers() {
  std::vector<Block*> whole;
  for (const auto& [form, block] : std::exchange(shaped_, {})) {
    whole.push_back(block);
  }
  for (FreeBlocks& blocks : free_) {
    std::erase_if(blocks, [&](Block* block) {
      const bool is_whole = block->before == nullptr && block->after == nullptr;
      if (is_whole) {
        whole.push_back(block);
      }
      return is_whole;
    });
  }
  return whole;
}

}  // namespace tenon::detail
