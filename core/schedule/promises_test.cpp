#include "schedule/promises.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "schedule/testing.hpp"

namespace tenon::detail {
namespace {

/// What is broken after a change to the softmax in place that schedule_test.cpp lists.
std::string broken_by(const std::function<void(std::vector<FusedKernel::Step>&)>& change,
                      uint32_t recalled_bytes = 80) {
  FormulaBuilder f({4, 20}, 0b10);
  f.overwrite(0, f.softmax(f.load()));
  Schedule scheduled = schedule(f.formula, {32, 80});
  change(scheduled.kernels.at(0).steps);
  return broken_promise(scheduled.kernels[0], scheduled.arrays, {32, recalled_bytes});
}

TEST(Promises, OfLoopsAreChecked) {
  EXPECT_EQ(broken_by([](auto&) {}), "");
  EXPECT_EQ(broken_by([](auto& s) { s[1].fields.count = 0; }), "step 1: the loop never runs");
  EXPECT_EQ(broken_by([](auto& s) { s[5].fields.flags |= TENON_LOOP_PARALLEL; }),
            "step 5: a PARALLEL loop is not among the first steps");
  EXPECT_EQ(broken_by([](auto& s) { s[0].fields.flags |= TENON_LOOP_VECTOR; }),
            "step 1: a VECTOR loop may not hold this loop");
  EXPECT_EQ(broken_by([](auto& s) { s.push_back(s[0]); }),
            "step 16: the END of a PARALLEL loop is not among the last steps");
  EXPECT_EQ(broken_by([](auto& s) { s.pop_back(); }), "step 16: a loop has no END");
}

TEST(Promises, OfValuesAreChecked) {
  EXPECT_EQ(broken_by([](auto& s) { s[7].fields.args[0] = 2; }),
            "step 7: a value is used after the END of its loop");
  EXPECT_EQ(broken_by([](auto& s) { s[7].fields.args[0] = 8; }),
            "step 7: an argument is not an earlier step");
  EXPECT_EQ(broken_by([](auto& s) { s[3].fields.args[1] = 0; }),
            "step 3: its loop does not hold it, or is PARALLEL");
  EXPECT_EQ(broken_by([](auto& s) { s[8].fields.dtype = TENON_FLOAT16; }),
            "step 8: it has a 16-bit float");
  EXPECT_EQ(broken_by([](auto& s) { s[7].fields.op = TENON_OP_SHIFT_LEFT; }),
            "step 7: its op does not have these dtypes");
  EXPECT_EQ(broken_by([](auto& s) { s[11].fields.count = 19; }),
            "step 12: it does not recall its dtype from an earlier loop of the same length");
  EXPECT_EQ(broken_by([](auto&) {}, 79), "step 12: too many bytes are recalled");
}

TEST(Promises, OfPositionsAreChecked) {
  EXPECT_EQ(broken_by([](auto& s) { s[2].fields.offset = 1; }),
            "step 2: a position lies outside its operand");
  EXPECT_EQ(broken_by([](auto& s) { s[14].strides[0] = 19; }),
            "step 14: an element is written twice");
  EXPECT_EQ(broken_by([](auto& s) { s[6].strides[0] = 0; }),
            "step 6: it loads an element that may have been written");
  EXPECT_EQ(broken_by([](auto& s) { s[6].strides[1] = 0; }),
            "step 6: it loads an element that may have been written");
}

}  // namespace
}  // namespace tenon::detail
