// A case and its result: plain values that travel between the runner and its workers.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tenon/dtype.hpp>
#include <vector>

#include "tensor/thread_state.hpp"

namespace tenon::conformance {

using detail::Route;
using Shape = std::vector<int64_t>;

enum class Tier : uint8_t { runtime, kernel, op, model };

/// Each has the cases of those before it.
enum class Level : uint8_t { smoke, standard, full };

enum class Mode : uint8_t {
  forward,
  backward,
  differences,  ///< backward, after checking the oracle's gradients by finite differences
  autocast_float16,
  autocast_bfloat16,
  inference,
  tangent,     ///< forward-mode differentiation
  statistics,  ///< of a generator that is the device's own
  siblings,    ///< forward, and then calls that differ from it in one thing each
  vmap,
  vmap_backward,  ///< vmap of vjp
};

/// A kind of layout. The strides follow from it, the shape and the case's seed.
enum class Layout : uint8_t {
  contiguous,
  offset,  ///< contiguous, and as misaligned as the callee allows
  transposed,
  channels_last,
  stepped,
  padded,  ///< contiguous rows with gaps between them
  reversed,
  // Only inputs.
  expanded,
  overlapping,
  number,  ///< one value on the host
  absent,
  // Only outputs. The last three lie in the memory of the input `shares`.
  fresh,  ///< allocated by core
  in_place,
  shifted,
  mirrored,
};

/// Where an op is defined and smooth, as its samples say.
enum class Domain : uint8_t {
  any,
  positive,
  negative,
  nonzero,
  unit,
  small,
  index,
  boolean,
  probability,
  mask,
  offset,
  offsets,
  // Of matrices.
  definite,
  indefinite,
  dominant,
  invertible,
  singular,
  deficient,
  clustered,
  graded,
};

/// Which values an input holds.
enum class Spread : uint8_t {
  ordinary,
  coarse,      ///< few, so with ties, and exact in every dtype
  wide,        ///< of every magnitude
  special,     ///< the dtype's edge cases
  sparse,      ///< ordinary, with an occasional NaN, infinity or extreme integer
  large_mean,  ///< far from zero, and close together
  near_one,    ///< so that long products stay finite
  constant,
  lowest,     ///< all -inf, or all the lowest integer
  highest,    ///< all +inf, or all the highest integer
  low_mean,   ///< as large_mean, below zero
  tiny,       ///< subnormal
  masked,     ///< mostly -inf, in long runs
  singular,   ///< half of them NaN, infinite or zero, or extreme integers
  lone_nan,   ///< ordinary, but for one NaN
  ascending,  ///< so that each line ends in its greatest element
  descending,
  lone_lowest,  ///< ordinary, but for one -inf
  lone_highest,
};

struct OperandSpec {
  /// An output's dtype and shape count only if the op needs its output. Else the oracle gives them.
  DType dtype = kFloat32;
  Shape shape;
  Layout layout = Layout::contiguous;
  int shares = 0;

  Domain domain = Domain::any;
  int64_t limit = 0;  ///< of Domain::index and Domain::offsets
  Spread spread = Spread::ordinary;
  /// A dtype that the values are cast to. They avoid what <tenon/ops.h> leaves open about that.
  std::optional<DType> cast_to;
  /// Replaces one element: a bad index, a divisor of zero, or a scalar that does not fit.
  std::optional<int64_t> planted;
  /// Of Spread::constant, in the samples' language.
  std::string constant = "1";
  /// For an input: an earlier, contiguous one, whose memory it shows in its own layout.
  std::optional<int> alias;
  /// Whether it starts more than 2^32 bytes, and 2^31 elements, into its buffer.
  bool far = false;
};

struct HostOperands;

struct Case {
  /// "op.add.float32.transposed": stable, and safe in a shell and in a GoogleTest filter.
  std::string name;
  uint64_t seed = 0;
  Tier tier = Tier::op;
  /// An op's label (see op_labels.hpp), a rule's number, or a model's name.
  std::string subject;
  /// In the kernel tier, a position in the plugin's kernel table.
  int entry = 0;
  DType dtype = kFloat32;
  Mode mode = Mode::forward;
  std::vector<OperandSpec> inputs;
  std::vector<OperandSpec> outputs;
  /// In the op's order and the samples' language. One that is left out is empty.
  std::vector<std::string> attrs;
  /// Of the gradient that a backward case starts from, and of tangents.
  Layout gradient_layout = Layout::contiguous;
  /// A plain call without empty operands, whose route stands for that of its op and dtype.
  bool typical = false;
  bool needs_closed_device = false;
  /// The TENON_NUMERICS_* that the device declared.
  uint32_t numerics = 0;
  /// Whether the kernel entry has TENON_KERNEL_REDUCED_PRECISION.
  bool reduced_entry = false;
  /// The lowest that has it.
  Level level = Level::standard;
  /// Cases with lower numbers tell more for their cost.
  int priority = 0;
  /// Operands that a program had, in place of drawn ones. They do not travel to a worker.
  std::shared_ptr<const HostOperands> recorded;

  /// Whether `subject` is an op's label.
  bool is_of_op() const { return tier == Tier::kernel || tier == Tier::op; }
  bool is_backward() const { return mode == Mode::backward || mode == Mode::differences; }
  bool is_derivative() const { return is_backward() || mode == Mode::tangent; }
  bool is_mapped() const { return mode == Mode::vmap || mode == Mode::vmap_backward; }
  bool declares(uint32_t numerics_flag) const { return (numerics & numerics_flag) != 0; }
  std::optional<DType> autocast() const;
  bool has_empty_operand() const;
  /// The most elements that an operand has, of those whose shape the case gives.
  int64_t largest_operand() const;
  /// Too large for the oracle, or to hold on the host.
  bool is_giant() const { return largest_operand() > INT32_MAX; }
};

enum class Outcome : uint8_t {
  passed,
  failed,
  skipped,
  /// The oracle refuses the call too, or it cannot be posed. It counts as nothing.
  inapplicable,
  /// It needs a kernel that keeps hanging, so it is still to be run.
  barred,
};

struct Result {
  Outcome outcome = Outcome::passed;
  Route route = Route::native;
  /// Why it did not pass.
  std::string message;
  /// One line for each operand of a failed call, if the worker lived to tell.
  std::string operands;
  /// False if the call was served without the kernels that the case is about.
  bool checked_device = true;
  /// Whether the failure needs threads to meet, and so may not come every time.
  bool intermittent = false;
  bool timed_out = false;
  bool crashed = false;
  /// Of a failure: the ops whose kernels it called.
  std::vector<std::string> kernels;
};

/// The names of an enumeration's values, in order.
std::span<const std::string_view> names_of(Tier);
std::span<const std::string_view> names_of(Level);
std::span<const std::string_view> names_of(Mode);
std::span<const std::string_view> names_of(Layout);
std::span<const std::string_view> names_of(Domain);
std::span<const std::string_view> names_of(Spread);
std::span<const std::string_view> names_of(Outcome);
std::span<const std::string_view> names_of(Route);
std::span<const std::string_view> names_of(DType);

template <class Enum>
std::string_view name_of(Enum value) {
  return names_of(value)[static_cast<size_t>(value)];
}

template <class Enum>
std::optional<Enum> from_name(std::string_view name) {
  const std::span<const std::string_view> names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) {
      return static_cast<Enum>(i);
    }
  }
  return std::nullopt;
}

int64_t element_count(const Shape& shape);

}  // namespace tenon::conformance
