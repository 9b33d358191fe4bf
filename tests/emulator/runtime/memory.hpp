// Who may touch device memory, which AddressSanitizer then enforces. Host code never may.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace emulator {

using Range = std::span<const std::byte>;

/// From now on a kernel may touch only those parts of this allocation that it was granted. Tenon
/// places many tensors in one allocation, so red zones around it would catch little.
void restrict_to_grants(const void* allocation);

/// While one lives, the kernels that this thread launches may touch the ranges added to it.
class Grants {
 public:
  Grants();
  ~Grants();
  Grants(const Grants&) = delete;
  Grants& operator=(const Grants&) = delete;

  static void add(Range range);

  /// All that a kernel on `device` may touch, if this thread launches it now.
  static std::vector<Range> reach(int device);

 private:
  std::vector<Range> ranges_;
};

/// Opens those of `ranges` that are in live device memory, for as long as it lives.
class Access {
 public:
  explicit Access(std::vector<Range> ranges);
  ~Access();
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

 private:
  std::vector<Range> ranges_;
};

}  // namespace emulator
