// The discrete Fourier transform, as its defining sum.
#include <cmath>
#include <numbers>
#include <vector>

#include "element.hpp"
#include "kernels.hpp"

namespace tenon::reference {

TenonStatus fft(const TenonCall& call) {
  const int64_t* shape = call.inputs[0]->dl.shape;
  const int64_t n = shape[1];
  const Real turn = (call.attrs[TENON_FFT_INVERSE].as.i != 0 ? 2 : -2) * std::numbers::pi_v<Real>;
  std::vector<Real> cosines(n);
  std::vector<Real> sines(n);
  for (int64_t j = 0; j < n; ++j) {
    cosines[j] = std::cos(turn * j / n);
    sines[j] = std::sin(turn * j / n);
  }
  std::vector<Real> re(n);
  std::vector<Real> im(n);
  for (int64_t line = 0; line < shape[0]; ++line) {
    for (int64_t j = 0; j < n; ++j) {
      const Element x = Element(*call.inputs[0]).along(0, line).along(1, j);
      re[j] = x.value();
      im[j] = x.along(2, 1).value();
    }
    for (int64_t k = 0; k < n; ++k) {
      Real real_sum = 0;
      Real imaginary_sum = 0;
      for (int64_t j = 0, angle = 0; j < n; ++j, angle = (angle + k) % n) {
        real_sum += re[j] * cosines[angle] - im[j] * sines[angle];
        imaginary_sum += re[j] * sines[angle] + im[j] * cosines[angle];
      }
      const Element out = Element(*call.outputs[0]).along(0, line).along(1, k);
      out.set(real_sum);
      out.along(2, 1).set(imaginary_sum);
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference
