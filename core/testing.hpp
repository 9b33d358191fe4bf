// What core's tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <tenon/tenon.hpp>

#include "counters.h"

namespace tenon {

using Values = std::vector<double>;

inline Values values(const Tensor& x) { return x.to_vector<double>(); }

/// Matches a function that throws `Exception`, with `text` in its message.
template <class Exception = Error>
auto throws(const std::string& text) {
  return ::testing::ThrowsMessage<Exception>(::testing::HasSubstr(text));
}

inline auto near(const Values& expected, double tolerance = 1e-5) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), expected);
}

inline Tensor leaf(const Values& elements, DType dtype = kFloat32) {
  return tensor(elements, dtype).requires_grad_();
}

/// [[1, 2], [3, 4]]
inline Tensor matrix(const TensorOptions& options = {}) {
  return tensor({1.0, 2.0, 3.0, 4.0}, options).view({2, 2});
}

/// The figures of the `narrow` or `queue` plugin.
inline TestCounts counts_of(Device device) {
  return reinterpret_cast<const TestCounters*>(
             device.extension(TEST_COUNTERS_NAME, TEST_COUNTERS_VERSION))
      ->read();
}

/// Sets the fallback policy for a scope.
class PolicyGuard {
 public:
  explicit PolicyGuard(FallbackPolicy policy) { set_fallback_policy(policy); }
  ~PolicyGuard() { set_fallback_policy(outer_); }
  PolicyGuard(const PolicyGuard&) = delete;
  PolicyGuard& operator=(const PolicyGuard&) = delete;

 private:
  FallbackPolicy outer_ = fallback_policy();
};

}  // namespace tenon
