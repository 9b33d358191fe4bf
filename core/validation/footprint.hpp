// The bytes that an operand's elements take. Worked out by listing them, and not by the host's own
// analysis, which is among what the layer checks.
#pragma once

#include <tenon/plugin.h>

#include <optional>
#include <vector>

namespace tenon::detail::validation {

/// Offsets in a buffer.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  auto operator<=>(const Range&) const = default;
};

inline int64_t element_bytes(const TenonTensor& tensor) { return tensor.dl.dtype.bits / 8; }

/// From its lowest byte to its highest. Nothing if that overflows.
std::optional<Range> extent_of(const TenonTensor& tensor);

/// Its elements as sorted runs without gaps, which overlap if it overlaps itself, but for strides
/// of 0. Nothing if there are too many to list. Its extent does not overflow.
std::optional<std::vector<Range>> runs_of(const TenonTensor& tensor);

/// Both give false where there are too many runs to tell.
bool overlaps_itself(const TenonTensor& tensor);
/// `distance` is from the start of `a`'s buffer to that of `b`'s.
bool share_bytes(const TenonTensor& a, const TenonTensor& b, int64_t distance);

bool is_row_major(const TenonTensor& tensor);
bool has_no_gaps(const TenonTensor& tensor);
/// The same address, dtype, shape and strides.
bool are_identical(const TenonTensor& a, const TenonTensor& b, bool handles_are_addresses);

}  // namespace tenon::detail::validation
