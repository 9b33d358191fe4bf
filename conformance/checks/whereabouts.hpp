// Where in the plugin a worker is. It keeps this in memory that it shares with the runner, which
// can thus say where a crash or a hang was.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "runtime/plugin.hpp"

namespace tenon::conformance {

/// The first slots of Whereabouts::inside. The tables' functions have the others.
enum KernelFunction : uint8_t { kInRun, kInPrepare };

struct Whereabouts {
  static constexpr size_t kOps = 256;

  /// For each function: how many threads are in it.
  std::array<std::atomic<int>, 32> inside;
  /// By TENON_OP_* number: whether this case has called its kernel.
  std::array<std::atomic<bool>, kOps> called;
  std::atomic<uint32_t> last_op;
  /// The runner sets these for kernels that keep hanging, which are then not called again.
  std::array<std::atomic<bool>, kOps> barred;
  /// The op whose barred kernel this case needed, or 0.
  std::atomic<uint32_t> refused_op;

  void start_case();
  /// Notes a call of the op's kernel. False if that is barred.
  bool admit(uint32_t op);

  bool is_in_kernel() const { return inside[kInRun] > 0 || inside[kInPrepare] > 0; }
  std::vector<std::string> kernels_called() const;
  /// "in the plugin's `run` of add"
  std::string describe() const;
};

/// This process's own: private, until share_whereabouts() is called.
Whereabouts& whereabouts();
void share_whereabouts(Whereabouts& shared);

/// Counts this thread as being in a function of the plugin.
class Inside {
 public:
  explicit Inside(size_t slot) : count_(whereabouts().inside[slot]) { ++count_; }
  ~Inside() { --count_; }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;

 private:
  std::atomic<int>& count_;
};

/// Puts a counter in front of each function of the device and allocator tables, for one plugin.
void trace_tables(detail::Plugin& plugin);

}  // namespace tenon::conformance
