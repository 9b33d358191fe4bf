// What the tests of loop nests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "loops/interpreter.hpp"
#include "loops/transform.hpp"

namespace tenon::detail::loops {

inline Expression number(int64_t value) { return constant(value, kInt64); }
inline Expression plus(const Expression& a, const Expression& b) {
  return apply(TENON_OP_ADD, kInt64, {a, b});
}

/// The elements of the arrays that are not locals, after a run in which all start different.
inline std::vector<std::vector<int64_t>> results_of(const Nest& nest) {
  std::vector<HostArray> arrays;
  uint64_t next = 1;
  for (const Array& array : nest.arrays) {
    if (!array.local) {
      HostArray& data = arrays.emplace_back(kInt64, std::vector{array.length});
      for (int64_t i = 0; i < array.length; ++i) {
        data.set(i, (next = next * 6364136223846793005 + 1) >> 40);
      }
    }
  }
  std::vector<std::vector<int64_t>> results;
  for (const HostArray& array : interpret(nest, std::move(arrays))) {
    std::memcpy(results.emplace_back(array.size()).data(), array.bytes.data(), array.bytes.size());
  }
  return results;
}

/// A nest with the variables i0 to i3, and the arrays a0 to a2 of 100 int64s.
class NestTest : public ::testing::Test {
 protected:
  ArrayId local(int64_t length, std::optional<Scalar> initial = {}) {
    return nest.add_array({kInt64, length, true, initial});
  }
  Expression at(ArrayId array, Index index) const { return nest.load(array, std::move(index)); }

  /// The nest's text after a change that must succeed, and keep the results.
  std::string after(const std::function<Outcome()>& change) {
    const auto expected = results_of(nest);
    EXPECT_EQ(change().refusal, "");
    EXPECT_EQ(results_of(nest), expected);
    return "\n" + to_string(nest);
  }

  /// Why a change is refused, which must leave the nest as it is.
  std::string refusal(const std::function<Outcome()>& change) {
    const std::string before = to_string(nest);
    const Outcome outcome = change();
    EXPECT_EQ(to_string(nest), before);
    return outcome.refusal;
  }

  Nest nest;
  Var i = nest.new_var();
  Var j = nest.new_var();
  Var k = nest.new_var();
  Var l = nest.new_var();
  ArrayId a = nest.add_array({kInt64, 100});
  ArrayId b = nest.add_array({kInt64, 100});
  ArrayId c = nest.add_array({kInt64, 100});
};

inline Index operator*(int64_t factor, Var var) { return Index(var) * factor; }

}  // namespace tenon::detail::loops
