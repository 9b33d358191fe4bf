#include "dispatch/dispatch.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

TEST(Definitions, ThereAreAtMostFortyPrimitivesAndEveryOpHasSamples) {
  const std::vector<const Op*> ops = all_ops();
  EXPECT_LE(std::ranges::count(ops, OpKind::primitive, &Op::kind), 40);
  for (const Op* op : ops) {
    EXPECT_TRUE(op->kind == OpKind::core || !op->samples.empty()) << op->name;
  }
}

TEST(Definitions, AShapeRuleNeedsNoElements) {
  // 2^40 elements that are all the same one.
  const Tensor huge = ones({1, 1}).expand({1 << 20, 1 << 20});
  Tensor output;
  Inferred inferred;
  infer({*find_op(TENON_OP_REDUCE), {huge}, {0, TENON_COMBINE_SUM}, {&output}}, inferred);
  EXPECT_EQ(IntArrayRef(inferred.shapes[0]), IntArrayRef({1, 1 << 20}));
  EXPECT_FALSE(output.defined());
}

}  // namespace
}  // namespace tenon::detail
