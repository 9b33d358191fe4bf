// Promotion, and the calls that are refused. Expected dtypes are PyTorch's.
#include "testing.hpp"

namespace tenon {
namespace {

TEST(Promotion, NumbersAndTensorsOfNoDimensionsCountByKind) {
  const auto of = [](DType dtype) { return ones({2}, dtype); };
  EXPECT_EQ((of(kUInt8) + of(kInt8)).dtype(), kInt16);
  EXPECT_EQ((of(kHalf) + of(kBFloat16)).dtype(), kFloat32);
  EXPECT_EQ((of(kInt32) * 0.5).dtype(), kFloat32);
  EXPECT_EQ((of(kHalf) * 0.1).dtype(), kHalf);
  EXPECT_EQ((of(kBool) + 1).dtype(), kInt64);
  EXPECT_EQ((of(kBool) + true).dtype(), kBool);
  EXPECT_EQ((of(kInt8) + ones({}, kInt64)).dtype(), kInt8);
  EXPECT_EQ((of(kInt8) + ones({}, kDouble)).dtype(), kDouble);
  EXPECT_EQ((of(kInt64) / 2).dtype(), kFloat32);
  EXPECT_EQ(exp(of(kBool)).dtype(), kFloat32);
  EXPECT_EQ(sum(of(kUInt8)).dtype(), kInt64);
  EXPECT_EQ(values(tensor({200}, kUInt8) + tensor({100}, kInt8)), Values({300}));
}

TEST(Promotion, ANumberIsNotRoundedToSixteenBitsFirst) {
  EXPECT_EQ(values(tensor({0.25}, kHalf) * 131072), Values({32768}));
  EXPECT_EQ(values(tensor({1024.0}, kHalf).div_(131072)), Values({0.0078125}));
  EXPECT_EQ(values(tensor({0.5}, kHalf) * tensor(65536.0)), Values({32768}));
}

TEST(Checks, ARefusedCallWritesNothing) {
  const Tensor out = matrix();
  const Tensor whole = out.to(kInt32);
  EXPECT_THAT([&] { add_out(out, ones({2, 3}), ones({2})); },
              throws("cannot broadcast [2, 3] with [2]"));
  EXPECT_THAT([&] { out.add_(ones({3, 2, 2})); }, throws("the result has the shape [3, 2, 2]"));
  EXPECT_THAT([&] { mm_out(out, ones({2, 4}), ones({5, 2})); },
              throws("inner sizes 4 and 5 differ"));
  EXPECT_THAT([&] { mm_out(out, out, whole); }, throws<TypeError>("float32 and b is int32"));
  EXPECT_THAT([&] { sum_out(out, out, -3); }, throws<IndexError>("use -2 to 1"));
  EXPECT_THAT([&] { out.sum({1, -1}); }, throws("dimension 1 twice"));
  EXPECT_THAT([&] { out.bitwise_and_(1); }, throws<TypeError>("does not take float32"));
  EXPECT_THAT([&] { out.add_(ones({2}, Device("queue"))); },
              throws("cpu:0 and another on queue:0"));
  EXPECT_THAT([&] { out.add_(Tensor()); }, throws("b is an undefined tensor"));
  EXPECT_THAT([&] { whole.div_(2); }, throws<TypeError>("cannot be stored in int32"));
  EXPECT_THAT([&] { whole.fill_(1e10); }, throws("out of the range of int32"));
  EXPECT_EQ(values(out), Values({1, 2, 3, 4}));
  EXPECT_EQ(values(whole), Values({1, 2, 3, 4}));
}

TEST(Checks, BadValuesAreErrors) {
  const Tensor x = tensor({10, 20, 30});
  EXPECT_THROW(x.index_select(0, tensor({3})), IndexError);
  EXPECT_THROW(x.scatter(0, tensor({-1}), 1), IndexError);
  EXPECT_THROW(empty({0}).gather(0, tensor({0})), IndexError);
  EXPECT_THROW(fmod(x, 0), ZeroDivisionError);
}

TEST(Outputs, AnEmptyOneIsResizedAndAnotherDtypeConverted) {
  const Tensor out = empty({0}, kDouble);
  EXPECT_EQ(values(add_out(out, matrix(), 1)), Values({2, 3, 4, 5}));
  EXPECT_EQ(out.sizes(), IntArrayRef({2, 2}));
  const Tensor parameter = leaf({});
  EXPECT_THAT([&] { sum_out(parameter, matrix(), 0); }, throws("cannot resize"));
  EXPECT_EQ(parameter.numel(), 0);
  EXPECT_EQ(values(matrix().lt_(3)), Values({1, 1, 0, 0}));
}

TEST(Devices, AHostTensorOfNoDimensionsJoinsAnyDevice) {
  const Tensor result = tensor(10.0) * matrix(Device("queue:1"));
  EXPECT_EQ(result.device(), Device("queue:1"));
  EXPECT_EQ(values(result), Values({10, 20, 30, 40}));
}

}  // namespace
}  // namespace tenon
