// Complex tensors from C++. python/tests compares their values with PyTorch's.
#include <complex>
#include <sstream>

#include "testing.hpp"

namespace tenon {
namespace {

using Complex = std::complex<double>;
using Complexes = std::vector<Complex>;
using Tensors = std::vector<Tensor>;
using namespace std::complex_literals;

Complexes complexes(const Tensor& z) { return z.to_vector<Complex>(); }

TEST(Complex, StandardNumbersAreElementsAndOperands) {
  const Tensor z = tensor({1.0 + 2i, 3.0 - 4i});
  EXPECT_EQ(z.dtype(), kComplexDouble);
  EXPECT_EQ(complexes(z * 1i), (Complexes{-2.0 + 1i, 4.0 + 3i}));
  EXPECT_EQ(complexes(add(z, 1i, 1i)), (Complexes{2i, 2.0 - 4i}));
  EXPECT_EQ(z.sum().item<Complex>(), 4.0 - 2i);
  EXPECT_EQ(full({2}, 1i).dtype(), kComplexFloat);
  EXPECT_EQ(tensor({std::complex<float>(1, 2)}).item<std::complex<float>>().imag(), 2);
  EXPECT_EQ(complexes(tensor({1, 2})), (Complexes{1, 2}));
}

TEST(Complex, NothingDropsAnImaginaryPart) {
  const Tensor z = tensor({1.0 + 2i});
  EXPECT_THAT([&] { z.item<double>(); }, throws<TypeError>("not the complex 1+2j"));
  EXPECT_THAT([&] { values(z); }, throws<TypeError>("drop the imaginary parts"));
  EXPECT_THAT([&] { ones({1}).fill_(1i); }, throws<TypeError>("expected a real number"));
  EXPECT_THAT([&] { ones({1}).mul_(z); }, throws<TypeError>("cannot be stored in float32"));
}

TEST(Complex, PrintsBothParts) {
  std::ostringstream text;
  text << tensor({1.5 + 2i, -1i});
  EXPECT_THAT(text.str(), ::testing::HasSubstr("[1.5+2j, -0-1j], complex128"));
}

TEST(Complex, TheGradientOfARealLossHoldsItsSlopeByEachPart) {
  const Tensor z = tensor({3.0 + 4i}).requires_grad_();
  // The real part of (2 + i) z is 2x - y.
  real(z * (2.0 + 1i)).sum().backward();
  EXPECT_EQ(complexes(z.grad()), (Complexes{2.0 - 1i}));
}

TEST(Complex, TheOpsBetweenPartsAndNumbersPassGradcheckTwice) {
  const auto function = [](const Tensors& x) -> Tensors {
    const Tensor z = complex(x[0], x[1]);
    return {view_as_real(conj(z) * view_as_complex(x[2]))};
  };
  Tensors inputs = {rand({2}, kDouble), rand({2, 1}, kDouble), rand({2, 2}, kDouble)};
  for (const Tensor& x : inputs) {
    x.requires_grad_();
  }
  EXPECT_TRUE(autograd::gradcheck(function, inputs));
  EXPECT_TRUE(autograd::gradgradcheck(function, inputs));
}

TEST(Fft, OfADelayedImpulseTurnsOnce) {
  const PolicyGuard on_host(FallbackPolicy::allow);
  const Tensor spectrum = fft_fft(tensor({0.0, 1.0, 0.0, 0.0}));
  EXPECT_THAT(values(view_as_real(spectrum)), near({1, 0, 0, -1, -1, 0, 0, 1}));
}

}  // namespace
}  // namespace tenon
