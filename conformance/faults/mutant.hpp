// A fault made of parts: in one op and dtype, one branch of a kernel has one mistake.
#pragma once

#include <tenon/plugin.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::faults {

/// What a kernel's author might branch on. `operand` and `number` say more.
enum class Branch : uint8_t {
  strided,     ///< `operand` is not contiguous
  transposed,  ///< its last dimension is not its innermost
  negative_stride,
  zero_stride,
  misaligned,  ///< it is contiguous, and starts off a multiple of 16 bytes
  scalar,
  not_finite,   ///< it holds a NaN or an infinity
  tail,         ///< its size is above `number`, and no multiple of it
  multiple,     ///< its size is a multiple of `number`
  larger,       ///< its size is above `number`
  single,       ///< it has one element
  longer_rows,  ///< its last dimension is longer than `number`
  higher_rank,  ///< it has more than `number` dimensions
  in_place,
  attribute,       ///< attribute `operand` is the integer `number`
  last_dim,        ///< an op along one dimension works on the last
  inner_dim,       ///< or on another
  sentinel,        ///< it holds the Sentinel `number`
  only_sentinels,  ///< and nothing else
  long_sum,        ///< a sum along a dimension or in a matrix product has more than `number` terms
  // An earlier call had the same key, and differed in what the key leaves out. If `number` is 1,
  // only the last key is kept.
  cached_strides,    ///< those of `operand`
  cached_shape,      ///< the key has only the numbers of elements
  cached_batch,      ///< the first size
  cached_attribute,  ///< attribute `operand`
  cached_contents,   ///< the key has the address of `operand`
  cached_dtype,      ///< which was `number`
  cache_full,        ///< there have been more than `number` keys
};

/// Values that a kernel might take to mean "none yet". A float's extremes are the infinities.
enum class Sentinel : uint8_t { zero, minus_one, lowest, highest };

/// Narrows a branch on sizes to the kernel's fast path, or to its general one.
enum class Path : uint8_t { any, contiguous, general };

enum class Mistake : uint8_t {
  wrong_first,
  wrong_last,
  wrong_middle,
  slightly_wrong,  ///< every element, by one part in 2^10, or in 2^4 for a 16-bit float
  unwritten_last,
  write_before,
  write_after,
  changed_input,
  failure,
  dirty_accumulator,   ///< it starts from what the output held
  shared_accumulator,  ///< it starts from the result before
  narrow_accumulator,  ///< it has too few bits, or saturates
  none,                ///< for the control
};

struct Mutant {
  uint32_t op = 0;
  uint32_t dtype = 0;
  Branch branch = Branch::strided;
  /// The inputs, then the outputs.
  uint32_t operand = 0;
  int64_t number = 0;
  Path path = Path::any;
  Mistake mistake = Mistake::wrong_first;
  /// The one that the mistake is in.
  uint32_t output = 0;

  /// As FAULT takes it: "mutant:5:8:tail:0:16:any:wrong_last:0".
  std::string name() const;
  static std::optional<Mutant> parse(std::string_view name);

  /// One of these is in the message of a failure that the mistake causes.
  std::vector<std::string> symptoms() const;

  bool is_taken_by(const TenonCall& call) const;
  void install() const;
};

}  // namespace tenon::faults
