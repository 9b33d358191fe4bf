// What a program tells `tenon run`. Each process maps a file of its own and counts there, so that
// nothing is lost however it ends.
#pragma once

#include <array>
#include <cstdint>

#include "tensor/thread_state.hpp"

namespace tenon::detail {

/// Names the folder of those files.
inline constexpr const char* kLedgerVariable = "TENON_RUN_DIR";
inline constexpr uint64_t kLedgerVersion = 1;

/// What a kernel must take, from least to most.
enum class NeededLayout : uint8_t { whole, contiguous, dense, strided };

enum class Cause : uint8_t {
  no_kernel,  ///< for this dtype
  operands,   ///< its kernels do not take them, or the program's settings rule those out
  declined,
};

/// The calls of one op on one backend that left the native route in one way. Texts end in a NUL.
struct LedgerRow {
  std::array<char, 64> backend;
  std::array<char, 64> op;
  /// The first decline's reason, or the primitive that the decomposition lacked.
  std::array<char, 160> detail;
  Route route;
  Cause cause;
  NeededLayout layout;
  /// The most dimensions that a kernel's limit refused, or 0.
  uint8_t rank;
  /// Whether a kernel's alignment refused an operand.
  uint8_t unaligned;
  /// TENON_KERNEL_IN_PLACE and TENON_KERNEL_SCALARS.
  uint32_t flags;
  uint64_t dtypes;
  int64_t calls;
  int64_t nanoseconds;
  int64_t bytes;
};

/// Adds the calls of a row with the same backend, op, route and cause.
void merge(LedgerRow& total, const LedgerRow& more);

struct Ledger {
  uint64_t version;
  /// Of all ops with kernels that the program called, native or not.
  int64_t calls;
  int64_t nanoseconds;
  /// Those on an asynchronous device whose time is only the host's.
  int64_t untimed_calls;
  uint64_t row_count;
  std::array<LedgerRow, 1024> rows;
};

}  // namespace tenon::detail
