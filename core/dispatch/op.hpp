// The one definition of an op. It drives dispatch, autograd, autocast, conformance, <tenon/ops.h>
// and docs/ops.md.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "dispatch/call.hpp"
#include "runtime/dtypes.hpp"
#include "tensor/batch.hpp"
#include "tensor/dims.hpp"
#include "tensor/thread_state.hpp"

namespace tenon::detail {

/// The most that an op with kernels has.
inline constexpr size_t kMaxInputs = 7;
inline constexpr size_t kMaxOutputs = 4;
inline constexpr size_t kMaxAttrs = 8;
/// The most that an op has if autograd records it. Every node has room for this many.
inline constexpr size_t kMaxRecordedInputs = 5;
inline constexpr size_t kMaxRecordedOutputs = 3;
inline constexpr size_t kMaxRecordedAttrs = 6;

enum class OpKind : uint8_t {
  primitive,  ///< needs a kernel to stay on the device
  fused,      ///< may have a kernel, and has a decomposition
  optional,   ///< may have a kernel, and otherwise runs on the host: no profile requires it
  core,       ///< done by core itself: views, and copies between devices
  composite,  ///< a public function that is plain C++ over other ops
  vendor,     ///< a plugin's own: it runs on that plugin's kernels, or not at all
};

/// What the dimensions of an op's operands mean, which says how to broadcast, merge and batch them.
enum class Family : uint8_t {
  elementwise,  ///< inputs broadcast and are promoted; output i depends on inputs i alone
  along_dim,    ///< works on lines along attribute 0, `dim`; operands agree in the other dimensions
  matrix,       ///< works on the last two dimensions; operands agree in the others
  other,
};

enum class AutocastClass : uint8_t {
  none,     ///< runs as its operands are
  lower,    ///< runs in the autocast dtype
  float32,  ///< runs in float32
  widest,   ///< runs in the widest of its operands' dtypes, which it could not mix otherwise
};

/// How far a floating-point result may be from the true one. docs/conformance.md has the bounds.
enum class Accuracy : uint8_t {
  exact,         ///< it moves, selects or compares values, or its result is representable
  rounded,       ///< one correctly rounded operation
  approximated,  ///< a few units in the last place
  accumulated,   ///< a sum of products: relative to the op on its operands' magnitudes
  normwise,      ///< several steps that may cancel: relative to the largest values involved
};

/// An input or output in a signature.
struct TensorParameter {
  std::string_view name;
  std::optional<DType> dtype;  ///< a fixed one, or else the call's dtype T
  bool wide = false;           ///< float32 if T is a 16-bit float, and otherwise T
  bool any_dtype = false;      ///< neither T nor fixed, and passed on as it is
  bool optional = false;
  bool variadic = false;  ///< the last input of a composite may be any number of tensors

  DType dtype_in(DType t) const { return dtype.value_or(wide ? widened(t) : t); }
};

struct AttrParameter {
  std::string_view name;
  /// int, ints, bool, bits, float, scalar, combiner, dtype or text.
  std::string_view type;
};

/// What a shape rule works out.
struct Inferred {
  DType dtype = kFloat32;  ///< T
  std::array<Dims, kMaxOutputs> shapes;
  /// If set, new outputs of its rank lay their dimensions out in this tensor's order.
  const Tensor* order = nullptr;
};

/// What a decomposition or composite returns: one tensor for each output.
struct Results : std::array<Tensor, kMaxOutputs> {
  Results(Tensor first = {}, Tensor second = {}, Tensor third = {}, Tensor fourth = {})
      : array{std::move(first), std::move(second), std::move(third), std::move(fourth)} {}
  template <class... T>
  Results(std::tuple<T...> all) : Results(std::make_from_tuple<Results>(std::move(all))) {}
};

/// The call at which a derivative is taken.
class Point {
 public:
  /// Only what the derivative's `reads` names.
  virtual const Tensor& in(size_t i) const = 0;
  virtual const Tensor& out(size_t i) const = 0;
  const Tensor& result() const { return out(0); }
  /// The input that is being differentiated, and the result.
  virtual IntArrayRef input_shape() const = 0;
  virtual IntArrayRef result_shape() const = 0;
  virtual BatchDims input_batch() const = 0;

  virtual Attrs attrs() const = 0;
  int64_t integer(size_t attr) const { return attrs()[attr].integer(); }
  IntArrayRef list(size_t attr) const { return attrs()[attr].list(); }

  /// Whether the derivative by an input is taken at this point too.
  virtual bool wants(size_t input) const = 0;
  /// What `rule` gives, worked out once for all the inputs that ask.
  const Results& once(Results (*rule)(const Point&, const Tensor&), const Tensor& vector) const {
    return shared_ ? *shared_ : shared_.emplace(rule(*this, vector));
  }

 protected:
  ~Point() = default;

 private:
  mutable std::optional<Results> shared_;
};

/// The values that a derivative reads, and autograd therefore saves.
using Reads = uint8_t;
namespace reads {
inline constexpr Reads nothing = 0;
inline constexpr Reads in0 = 1 << 0, in1 = 1 << 1, in2 = 1 << 2, in3 = 1 << 3, in4 = 1 << 4;
inline constexpr Reads result = 1 << kMaxRecordedInputs, out1 = result << 1, out2 = result << 2;
}  // namespace reads

/// The derivative of an op's first output by one input. Other outputs have none. Rules are written
/// with ops, so they run on every backend and can be differentiated in turn.
struct Derivative {
  using Rule = Tensor (*)(const Point& at, const Tensor& vector);

  /// For `vjp`. A `jvp` is taken during the call, and may read anything.
  Reads reads = reads::nothing;
  /// From the result's gradient to the input's. It may leave the broadcast shape and promoted
  /// dtype.
  Rule vjp = nullptr;
  /// From the input's tangent to its share of the result's. An elementwise op leaves it out, as
  /// its Jacobian is diagonal and so the two rules are one.
  Rule jvp = nullptr;
};

/// A vjp for an op whose backward op gives the gradients by all of its inputs together.
template <Results (*kGradients)(const Point& at, const Tensor& vector), size_t kInput>
Tensor share_of(const Point& at, const Tensor& vector) {
  return at.once(kGradients, vector)[kInput];
}

struct OpDefinition {
  /// "scatter(base, index: int64, source; dim: int, combiner: combiner) -> out". A tensor without a
  /// type has dtype T; `: wide` is T, or float32 if T has 16 bits; `: any` takes any dtype; `name?`
  /// is optional; `name...` is variadic.
  std::string_view signature;
  /// Its TENON_OP_* number, for good. 0 for an op without kernels.
  uint32_t id = 0;
  /// For an op with an id and no decomposition: it is not a primitive. `cpu` must have its kernel.
  bool optional = false;
  /// The contract, for kernel authors.
  std::string_view doc;
  Family family = Family::other;
  /// What T can be.
  TenonDTypes dtypes = dtypes::all;
  Accuracy accuracy = Accuracy::exact;
  /// Whether an exact result of zero may have either sign.
  bool either_zero = false;
  /// Whether a result that is not finite may be NaN or either infinity.
  bool either_non_finite = false;
  /// Whether values may be rounded to a 16-bit T between its steps, as matrix units need them.
  bool rounds_midway = false;
  AutocastClass autocast = AutocastClass::none;
  /// Bit i: an output may be input i itself. It holds for every input of an elementwise op.
  uint8_t in_place_inputs = 0;
  /// Whether the caller supplies the output, because the inputs do not settle its shape or dtype.
  bool needs_output = false;
  /// False for an op that autograd never sees, even when it writes to a tensor that requires grad.
  bool recorded = true;
  /// The input of a composite whose values the host must read to know a shape, so that vmap cannot
  /// batch it. Of a list of indices, those that are masks.
  std::string_view sized_by;

  /// Checks the call and gives its outputs' shapes, from shapes and attributes alone. T is set and
  /// checked by then. An elementwise op needs none.
  void (*shape)(const Call& call, Inferred& result) = nullptr;
  /// Writes the outputs when one has elements but an input has none. By default, zeros.
  void (*when_empty)(const Call& call) = nullptr;
  /// A fused op in terms of others, given checked inputs of dtype T and outputs to take shapes
  /// from. Unless the op is exact, 16-bit floats arrive as float32. For a composite: its function.
  Results (*decompose)(const Call& call) = nullptr;
  /// All that a core op does.
  void (*run)(const Call& call) = nullptr;
  /// One for each input. Without a rule, no gradient flows to it.
  std::array<Derivative, kMaxInputs> derivatives{};
  /// Set if some calls' derivatives read less than `reads` says: the most that this call's do.
  Reads (*reads_at_most)(const Call& call) = nullptr;

  /// Calls for conformance to vary, one to a line. Each has the inputs in order, then `-> SHAPE` if
  /// the op needs its output, then attributes as NAME=VALUE. A composite's may be left out.
  ///   input   `[2,3]`; `*`, any shape that broadcasts; or `-`, absent; then perhaps `:DOMAIN`
  ///   DOMAIN  where the op is defined and smooth: `positive`, `negative`, `nonzero`,
  ///           `unit` (inside -1 to 1), `probability`, `small` (0 to 6), `bool`,
  ///           `index(N)` (int64 below N), `mask` (`unit`, and half of them -inf),
  ///           `offsets(N)` (int64 that rise from 0 to N, the length of the next input),
  ///           `offset` (a mean far larger than the spread); or matrices that are
  ///           `definite` (below the diagonal), `dominant` (on the diagonal), `invertible` (with
  ///           pivoting), `indefinite` or `singular` (one of the batch), or whose spectrum is
  ///           `deficient`, `clustered` or `graded`
  ///   VALUE   `3`, `0.5`, `true`, `(1,2)`, a combiner such as `sum`, a dtype, or text
  std::string_view samples;
};

/// Defining one at namespace scope registers it. Only its plugin knows a vendor's op.
class Op : public OpDefinition {
 public:
  explicit Op(const OpDefinition& definition);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  bool has_kernels() const { return id != 0; }
  DType output_dtype(size_t output, DType t) const { return outputs[output].dtype_in(t); }

  std::string_view name;  ///< followed by a NUL
  OpKind kind;
  /// Bit i: attribute i is a value, on which no plan depends (KERNEL-8).
  uint32_t value_attrs = 0;
  /// The layers that see it. Autograd looks through a composite, at the ops that it calls.
  LayerSet layers;
  std::span<const TensorParameter> inputs;
  std::span<const AttrParameter> attrs;
  std::span<const TensorParameter> outputs;
};

/// Ops with kernels by id, then the others by name. A composite can have the name of the op that
/// it wraps, or of an overload.
std::vector<const Op*> all_ops();

/// The op with this TENON_OP_* number, or null.
const Op* find_op(uint32_t id);

std::string_view to_string(OpKind kind);
std::string_view to_string(AutocastClass autocast);

/// The names of TENON_COMBINE_*, in order.
inline constexpr std::array<std::string_view, 5> kCombinerNames = {"sum", "prod", "max", "min",
                                                                   "replace"};

}  // namespace tenon::detail
