#include "dispatch/declared_op.hpp"

#include "testing.hpp"

namespace tenon::detail {
namespace {

constexpr uint32_t kFirst = TENON_FIRST_VENDOR_OP;

class Declaration : public ::testing::Test {
 protected:
  std::string read() {
    Plugin plugin{.name = "acme", .extensions = {&table.header}};
    try {
      declare_vendor_ops(plugin);
    } catch (const Error& error) {
      return error.what();
    }
    return plugin.vendor_ops[0]->written_signature;
  }

  TenonVendorOp ops[2] = {
      {TENON_VENDOR_OP(kFirst, "f(x, w?; n: int) -> out", TENON_DTYPES_FLOAT)},
      {TENON_VENDOR_OP(kFirst + 1, "g(grad_out, out, w?; n: int) -> grad_x", TENON_DTYPES_FLOAT)}};
  TenonVendorOpTable table = {TENON_VENDOR_OP_TABLE(ops)};
};

TEST_F(Declaration, TakesAnySpacingAndEveryKindOfParameter) {
  ops[0].signature =
      " f ( x,i ?:int64,s:wide;n:int=-3,l:ints=[ 1,-2 "
      "],e:ints=[],b:bool=true,r:float=1e-5)->y,z:bool";
  EXPECT_EQ(read(),
            "acme.f(x, i?: int64, s: wide; n: int = -3, l: ints = [1, -2], e: ints = [], b: bool = "
            "true, r: float = 1e-05) -> y, z: bool");
}

TEST_F(Declaration, WithABadSignatureSaysWhatWasExpectedWhere) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "expected a name of lower-case letters, digits and _ at its end"},
      {"acme.f(x) -> y", "at \"acme.f(x) -> y\""},
      {"f() -> y", "at \") -> y\""},
      {"f(x -> y", "expected `)` at \"-> y\""},
      {"f(x)", "expected `->` at its end"},
      {"f(x) -> y?", "expected `,` or the end at \"?\""},
      {"f(x) -> x", "two parameters named x"},
      {"f(x, n: int) -> y", "(attributes follow a `;`) at \"int) -> y\""},
      {"f(x; n: text) -> y", "expected int, ints, bool or float"},
      {"f(x; n: int = 1.5) -> y", "expected `)` at \".5) -> y\""},
      {"f(x; n: bool = 1) -> y", "expected `true` or `false`"},
      {"f(x; n: ints = [1,]) -> y", "expected a whole number"},
      {"f(a, b, c, d, e, g, h, i) -> y", "8 inputs, and the most is 7"},
      {"f(x) -> a, b, c, d, e", "5 outputs, and the most is 4"},
      {"f(x?, i: int64) -> y", "an input that has the dtype T and is not optional"},
      {"g(x) -> y", "the number or the name of acme.g"},
      {nullptr, "vendor op 0 lacks `signature`"}};
  for (const auto& [signature, cause] : cases) {
    ops[0].signature = signature;
    EXPECT_THAT(read(), ::testing::HasSubstr(cause));
  }
}

TEST_F(Declaration, WithABadFieldNamesTheOpAndTheField) {
  const std::pair<void (*)(TenonVendorOp&), const char*> cases[] = {
      {[](TenonVendorOp& op) { op.op = 200; }, "\"f(x, w?; n: int) -> out\": its number is 200"},
      {[](TenonVendorOp& op) { op.op = kFirst + 1; }, "the number or the name of acme.f"},
      {[](TenonVendorOp& op) { op.dtypes = 0; }, "lacks `dtypes`"},
      {[](TenonVendorOp& op) { op.flags = 8; }, "the flags 0x8"},
      {[](TenonVendorOp& op) { op.flags = TENON_VENDOR_OP_ELEMENTWISE; },
       "no input can be optional"},
      {[](TenonVendorOp& op) { op.backward = 7; }, "`backward` is 7, which is not in the table"},
      {[](TenonVendorOp& op) { op.struct_size = 8; }, "vendor op 0 is too short"}};
  for (const auto& [spoil, cause] : cases) {
    const TenonVendorOp right = ops[0];
    spoil(ops[0]);
    EXPECT_THAT(read(), ::testing::HasSubstr(cause));
    ops[0] = right;
  }
}

TEST_F(Declaration, FromANewerAbiIsPassedOverIfItIsNotUnderstood) {
  ops[0].backward = kFirst + 1;
  ops[1].flags = 8;
  Plugin plugin{.name = "acme", .extensions = {&table.header}};
  plugin.abi_minor = TENON_ABI_MINOR + 1;
  declare_vendor_ops(plugin);
  ASSERT_EQ(plugin.vendor_ops.size(), 1U);
  EXPECT_EQ(plugin.vendor_ops[0]->backward.op, nullptr);
}

TEST_F(Declaration, OfABackwardOpMustUseTheForwardOpsNames) {
  ops[0].backward = kFirst + 1;
  EXPECT_EQ(read(), "acme.f(x, w?; n: int) -> out");
  const std::pair<const char*, const char*> cases[] = {
      {"g(grad) -> grad_x", "has `grad`, which is none of [x, w, out, grad_out]"},
      {"g(grad_out) -> dx", "has `dx`, which is none of [grad_x, grad_w]"},
      {"g(grad_out; n: float) -> grad_x", "has `n: float`, which is none of [n: int]"},
      {"g(grad_out, w) -> grad_x", "w is optional, but its backward op acme.g requires it"}};
  for (const auto& [signature, cause] : cases) {
    ops[1].signature = signature;
    EXPECT_THAT(read(), ::testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace tenon::detail
