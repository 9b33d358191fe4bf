// Memory of the layer's own, with guard bytes, that a kernel writes in place of the program's.
#pragma once

#include "validation/footprint.hpp"
#include "validation/kernel_call.hpp"

namespace tenon::detail::validation {

/// Nobody's fault: there is no room, say.
struct CannotRehearse {
  std::string why;
};

/// A copy on the host of a range of a buffer.
struct Image {
  /// Waits for it. Throws CannotRehearse.
  static Image read(const KernelCall& launch, void* buffer, Range range);

  unsigned char* at(int64_t offset) { return bytes.data() + (offset - range.begin); }
  const unsigned char* at(int64_t offset) const { return bytes.data() + (offset - range.begin); }
  /// The first offset in `part` at which the two differ.
  std::optional<int64_t> difference(const Image& other, Range part) const;

  Range range;
  std::vector<unsigned char> bytes;
};

class StandIn {
 public:
  /// For an operand: with its strides, at its distance from the device's alignment, and in a
  /// buffer of the same shape if those have shapes. Throws CannotRehearse.
  StandIn(const KernelCall& launch, const TenonTensor& original);
  /// For a workspace.
  StandIn(const KernelCall& launch, uint64_t bytes);
  /// No queued work uses it any more.
  ~StandIn();
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;

  /// Its images count offsets as in the original's buffer.
  Image guards() const;
  void write(const Image& image) const;
  /// Without waiting, which would take the failure of a kernel that is under way.
  Status queue_guards();
  Image read() const;

  TenonTensor tensor{};

 private:
  void allocate(uint64_t bytes, const std::optional<BufferForm>& form);
  TenonStatus upload(const Image& image) const;

  const KernelCall& launch_;
  /// What is watched, and how far from that it lies in this buffer.
  Range window_;
  int64_t shift_ = 0;
  unsigned char guard_byte_ = 0xa5;
  Image queued_;
};

}  // namespace tenon::detail::validation
