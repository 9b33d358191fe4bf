// Tiles that Hopper's copy engine brings into shared memory, and the rings through which one thread
// passes them to the rest of its block.
#pragma once

#include <cuda.h>

#include "base/collectives.hpp"

namespace tenon::gpu {

/// The 16-bit elements of a line that one copy takes: the 128 bytes that it swizzles.
constexpr int kPanel = 64;

GPU_FUNCTION uint32_t shared_address(const void* object) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(object));
}

/// PTX's mbarrier. A phase ends when all have arrived, and all the bytes that they announced.
class Barrier {
 public:
  GPU_FUNCTION void start(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  GPU_FUNCTION void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  GPU_FUNCTION void announce(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  /// Returns once the latest phase of this parity has ended. At the start, an odd one has.
  GPU_FUNCTION void await(uint32_t parity) {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

/// Starts copying a multiple of 16 bytes, which count towards `arrival`.
GPU_FUNCTION void copy_bytes(void* target, const void* source, uint32_t bytes, Barrier& arrival) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(target)),
      "l"(source), "r"(bytes), "r"(shared_address(&arrival))
      : "memory");
}

template <class T, int lines, int width>
struct alignas(1024) Tile {
  T panels[width / kPanel][lines][kPanel];

  GPU_FUNCTION uint32_t address() const { return shared_address(this); }

  /// In bytes, before the swizzle.
  GPU_FUNCTION static constexpr uint32_t offset(int line, int e) {
    return ((e / kPanel * lines + line) * kPanel + e % kPanel) * sizeof(T);
  }

  /// Starts copying from an operand [batch, heads, lines, width], with zeros past its ends. The
  /// map's box is one panel of this tile.
  GPU_FUNCTION void fetch(const CUtensorMap& map, int b, int h, int first, Barrier& arrival) {
#pragma unroll
    for (int e = 0; e < width; e += kPanel) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(address() + offset(0, e)),
          "l"(&map), "r"(e), "r"(first), "r"(h), "r"(b), "r"(shared_address(&arrival))
          : "memory");
    }
  }
};

/// Who may use each of `depth` slots. The nth load goes to slot n % depth.
template <int depth>
class Ring {
 public:
  GPU_FUNCTION void start(int reading_warps) {
    for (int slot = 0; slot < depth; ++slot) {
      full_[slot].start(1);
      empty_[slot].start(reading_warps);
    }
  }

  /// For the loading thread: waits for the slot, and gives what its copies must count towards.
  GPU_FUNCTION Barrier& claim(uint32_t n, uint32_t bytes) {
    empty_[n % depth].await(n / depth % 2 ^ 1);
    full_[n % depth].announce(bytes);
    return full_[n % depth];
  }

  /// For each reading warp: waits for the load, and gives its slot.
  GPU_FUNCTION uint32_t await(uint32_t n) {
    full_[n % depth].await(n / depth % 2);
    return n % depth;
  }

  GPU_FUNCTION void release(uint32_t n) {
    __syncwarp();
    if (lane() == 0) {
      empty_[n % depth].arrive();
    }
  }

 private:
  Barrier full_[depth];
  Barrier empty_[depth];
};

}  // namespace tenon::gpu
