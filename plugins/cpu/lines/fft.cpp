// The discrete Fourier transform, by Eigen's, in double.
#include <atomic>
#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

using Complex = std::complex<double>;

// Eigen counts in int, and Bluestein's method takes up to four times the length.
constexpr int64_t most_points = int64_t{1} << 28;

// Eigen spends n * p steps on each prime factor p.
bool has_large_factor(int64_t n) {
  for (int64_t p = 2; p < 32; ++p) {
    while (n % p == 0) {
      n /= p;
    }
  }
  return n > 1;
}

// The forward transform of one length. Where Eigen would be slow, Bluestein's method makes it a
// convolution with a chirp, whose length is a power of two.
class Transform {
 public:
  explicit Transform(int64_t n) : n_(n), line_(n), spectrum_(n) {
    if (!has_large_factor(n)) {
      return;
    }
    const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
    chirp_.resize(n);
    for (auto* buffer : {&line_, &spectrum_, &filter_}) {
      buffer->resize(padded);
    }
    for (int64_t j = 0; j < n; ++j) {
      // Reduced in integers, as the angle itself would lose its digits.
      chirp_[j] = std::polar(1.0, -std::numbers::pi * static_cast<double>(j * j % (2 * n)) / n);
      line_[j] = line_[(padded - j) % padded] = std::conj(chirp_[j]);
    }
    eigen_.fwd(filter_.data(), line_.data(), padded);
  }

  Complex* input() { return line_.data(); }

  // Overwrites the input.
  const Complex* run() {
    if (n_ == 1) {
      return line_.data();
    }
    const int64_t length = std::ssize(line_);
    if (chirp_.empty()) {
      eigen_.fwd(spectrum_.data(), line_.data(), length);
      return spectrum_.data();
    }
    for (int64_t j = 0; j < length; ++j) {
      line_[j] = j < n_ ? line_[j] * chirp_[j] : 0;
    }
    eigen_.fwd(spectrum_.data(), line_.data(), length);
    for (int64_t k = 0; k < length; ++k) {
      spectrum_[k] *= filter_[k];
    }
    eigen_.inv(line_.data(), spectrum_.data(), length);
    for (int64_t k = 0; k < n_; ++k) {
      line_[k] *= chirp_[k];
    }
    return line_.data();
  }

 private:
  int64_t n_;
  Eigen::FFT<double> eigen_;
  std::vector<Complex> line_;
  std::vector<Complex> spectrum_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

// The inverse is the forward transform with the parts exchanged, before and after.
template <class T>
void transform_lines(const View& out, const View& x, bool inverse, int64_t begin, int64_t end) {
  const int64_t n = x.dims[1].size;
  const int64_t first = inverse ? 1 : 0;
  Transform transform(n);
  for (int64_t line = begin; line < end; ++line) {
    const auto at = [line](const View& view, int64_t j, int64_t part) -> T& {
      return reinterpret_cast<T*>(view.data)[line * view.dims[0].stride + j * view.dims[1].stride +
                                             part * view.dims[2].stride];
    };
    for (int64_t j = 0; j < n; ++j) {
      transform.input()[j] = {at(x, j, first), at(x, j, 1 - first)};
    }
    const Complex* result = transform.run();
    for (int64_t k = 0; k < n; ++k) {
      at(out, k, first) = static_cast<T>(result[k].real());
      at(out, k, 1 - first) = static_cast<T>(result[k].imag());
    }
  }
}

void run_fft(const TenonCall& call) {
  constexpr int64_t cost = 32;
  const View x(*call.inputs[0]);
  const View out(*call.outputs[0]);
  if (x.dims[1].size > most_points) {
    fail(TENON_FAILED, "a Fourier transform may have at most 2^28 points");
  }
  const bool inverse = call.attrs[TENON_FFT_INVERSE].as.i != 0;
  const auto run = call.dtype == TENON_FLOAT32 ? transform_lines<float> : transform_lines<double>;
  const int64_t lines = x.dims[0].size;
  std::atomic<bool> lacks_memory = false;
  parallel_for(threads_for(lines, x.numel() * cost), lines, [&](int, int64_t begin, int64_t end) {
    try {
      run(out, x, inverse, begin, end);
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  });
  if (lacks_memory) {
    fail(TENON_OUT_OF_MEMORY, "no memory for a Fourier transform's tables");
  }
}

}  // namespace

void add_fft_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_FFT, TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64),
             guarded<run_fft>);
}

}  // namespace tenon_cpu
