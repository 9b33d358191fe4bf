// A good plugin with one thing changed. libtenon_faulty.so loads the file that FAULT_BASE names,
// and installs the fault that FAULT names. `check_faults` runs conformance on each.
#pragma once

#include <tenon/plugin.h>

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace tenon::faults {

enum class Kind : uint8_t {
  mistake,    ///< conformance must fail
  prevented,  ///< it goes wrong only on calls that core never makes, so conformance must pass
  correct,    ///< it differs from the good plugin as the contract allows, and must pass
  fixture,    ///< for the tests of the runner
};

struct Fault {
  std::string_view name;
  /// For `tenon conform`: the op or rule that is broken.
  std::string_view flags;
  /// Part of what the first failure says.
  std::string_view message;
  /// The good plugin's name.
  std::string_view base = "reference";
  Kind kind = Kind::mistake;
  void (*install)();
  /// The fault that must pass in its place, if that needs more than the good plugin has.
  std::string_view control = "none";
};

/// Defining one at namespace scope registers its faults.
struct Registration {
  Registration(std::initializer_list<Fault> faults);
};

const std::vector<Fault>& all_faults();

struct Tables {
  TenonPlugin plugin;
  TenonDeviceTable device;
  TenonAllocatorTable allocator;
  std::vector<TenonKernel> kernels;
};

/// What the host will get, and the good plugin's own.
Tables& broken();
const Tables& good();
const TenonHost& host();

/// The kernel as it was before.
using Run = const std::function<TenonStatus(const TenonCall&)>&;
using Wrapper = std::function<TenonStatus(const TenonCall& call, Run right)>;

inline constexpr uint32_t kEveryOp = 0;

/// Puts `wrapper` in front of each entry of an op.
void wrap(uint32_t op, const Wrapper& wrapper);

/// Gives the host `table` in place of the good plugin's extension of that name, which it returns.
const TenonExtension* replace_extension(const TenonExtension* table);

/// Has every device declare these TENON_NUMERICS_*.
void declare(uint32_t numerics);

}  // namespace tenon::faults
