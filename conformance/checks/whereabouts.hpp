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

/// An entry of the plugin's kernel table, in one dtype.
struct alignas(8) KernelKey {
  int32_t entry = -1;
  uint32_t dtype = 0;

  bool is_set() const { return entry >= 0; }
  auto operator<=>(const KernelKey&) const = default;
};

struct Whereabouts {
  static constexpr size_t kOps = 256;

  /// For each function: how many threads are in it.
  std::array<std::atomic<int>, 32> inside;
  /// By TENON_OP_* number: whether this case has called its kernel.
  std::array<std::atomic<bool>, kOps> called;
  std::atomic<uint32_t> last_op;
  std::atomic<KernelKey> last_kernel;
  /// Kernels that keep hanging, which are not called again. The first that is not set ends them.
  std::array<std::atomic<KernelKey>, 4096> barred;
  /// The op whose barred kernel this case needed, or 0, and that kernel's dtype.
  std::atomic<uint32_t> refused_op;
  std::atomic<uint32_t> refused_dtype;

  void start_case();
  /// Notes a call of one of the op's kernels. False if that is barred.
  bool admit(uint32_t op, KernelKey kernel);
  /// Only the runner calls this.
  void bar(KernelKey kernel);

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
