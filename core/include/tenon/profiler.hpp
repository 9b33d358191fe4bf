// Callbacks around ops, and named ranges. docs/observing.md is the guide.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tenon/tensor.hpp>
#include <variant>
#include <vector>

namespace tenon {

namespace detail {
class Range;
}

namespace profiler {

enum class Scope : uint8_t {
  op,        ///< an op that kernels implement, a view, or a copy between devices
  backward,  ///< a node's turn in a backward pass
  user,      ///< a RecordFunction, or a fused kernel or subgraph of a compiled function
};

/// An input or an attribute, under its name in the op's signature.
struct Argument {
  std::string_view name;
  /// Nothing for an optional one that is absent.
  std::variant<std::monostate, Tensor, Scalar, std::vector<int64_t>> value;
};

/// What a callback is told. It lasts until the callback returns; tensors may be kept.
struct Record {
  std::string_view name;
  Scope scope = Scope::op;
  /// The same at its begin and its end, and no other record's.
  uint64_t id = 0;
  /// For an op: how many ops it is a piece of.
  int depth = 0;
  /// For an op.
  std::optional<Device> device;
  /// Empty unless the callback asked. At the end, an input that was written to has its new values.
  std::span<const Argument> inputs;
  /// Empty unless the callback asked, and until an op has succeeded.
  std::span<const Tensor> outputs;
  /// At the end of an op that succeeded: "native", "adapted", "decomposed" or "host", or "core" for
  /// one that has no kernels.
  std::string_view route;
  /// At the end: whether an exception ends it.
  bool failed = false;
};

/// Either function may be empty. They run on the thread of the op, and on several threads at once.
/// Once `on_begin` has returned, `on_end` is called too, whatever happens in between.
///
/// Ops that they call are not observed, recorded for backward or autocast. What they throw leaves
/// the op that the program called: in place of running it, if that is still possible.
struct Callback {
  std::function<void(const Record&)> on_begin;
  std::function<void(const Record&)> on_end;
  /// Each record is chosen on its own with this probability, which is above 0 and at most 1.
  double probability = 1;
  bool needs_inputs = false;
  bool needs_outputs = false;
};

/// For every thread, whether it runs already or starts later. The handle's `remove` may be called
/// at any time, on any thread, and does not wait for calls in progress. Throws ValueError.
HookHandle add_global_callback(Callback callback);
/// The same for this thread alone, until it ends.
HookHandle add_thread_callback(Callback callback);

/// Names a stretch of the program for callbacks and in TENON_PROFILE's trace. Ranges may overlap,
/// and end on another thread.
class RecordFunction {
 public:
  explicit RecordFunction(std::string_view name);
  /// Ends it. What a callback throws then is logged.
  ~RecordFunction();
  RecordFunction(const RecordFunction&) = delete;
  RecordFunction& operator=(const RecordFunction&) = delete;

  /// Ends it early, and throws what a callback throws.
  void end(bool failed = false);

 private:
  std::unique_ptr<detail::Range> range_;
};

}  // namespace profiler
}  // namespace tenon
