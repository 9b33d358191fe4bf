#pragma once

#include <optional>
#include <tenon/dtype.hpp>

namespace tenon {

/// Mixed precision, on this thread and every device, for a scope. Each op runs by its autocast
/// class: in `dtype` (kFloat16 or kBFloat16), in float32, or as its operands are. float64 and
/// integer operands, and in-place and `out=` calls, are left alone. Scopes nest.
///
/// With `cache_enabled`, a float32 leaf that requires grad is cast once until it changes or the
/// outermost scope ends.
class AutocastGuard {
 public:
  explicit AutocastGuard(DType dtype, bool enabled = true, bool cache_enabled = true);
  ~AutocastGuard();
  AutocastGuard(const AutocastGuard&) = delete;
  AutocastGuard& operator=(const AutocastGuard&) = delete;

 private:
  DType outer_dtype_;
  bool outer_enabled_;
  bool outer_cache_enabled_;
};

/// The dtype that this thread autocasts to, if it does.
std::optional<DType> autocast_dtype();

}  // namespace tenon
