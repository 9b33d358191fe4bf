// Discrete Fourier transforms along one dimension. Plugins see one op, on pairs of floats.
#include <cmath>

#include "ops/complex.hpp"
#include "ops/conversion_advice.hpp"
#include "ops/define.hpp"

namespace tenon {
namespace {

extern const Op fft_op;

const Op fft_op({
    .signature = "fft(x; inverse: bool) -> out",
    .id = 120,
    .optional = true,
    .doc = "x and the output are [lines, n, 2]: complex numbers, with the real part first. "
           "out[l, k] is the sum over j of x[l, j] * exp(-2 pi i j k / n), with a plus in the "
           "exponent if `inverse`. Nothing is divided by n. A line that holds a value which is not "
           "finite may give any values.",
    .dtypes = set_of(kFloat32) | set_of(kFloat64),
    .accuracy = Accuracy::normwise,
    .shape =
        [](const Call& call, Inferred& result) {
          if (call.in(0).dim() != 3 || call.in(0).size(2) != 2) {
            fail("fft: expected the shape [lines, n, 2], not {}", call.in(0).sizes());
          }
          result.shapes[0] = call.in(0).sizes();
        },
    .derivatives = {{{
        .vjp = [](const Point& at,
                  const Tensor& v) { return call(fft_op, {v}, {at.integer(0) == 0}); },
        .jvp = [](const Point& at, const Tensor& v) { return call(fft_op, {v}, at.attrs()); },
    }}},
    .samples = "[3,8,2] inverse=false\n"
               "[4,15,2] inverse=true\n"
               "[1,37,2] inverse=false\n"
               "[3,1,2] inverse=true\n"
               "[0,4,2] inverse=false",
});

using Norm = std::optional<std::string_view>;

/// The lines to transform, in the last dimension.
Tensor lines_of(std::string_view op, const Tensor& x, int64_t dim) {
  if (is_half(x.dtype()) && is_on(kAutocastLayer)) {
    return lines_of(op, x.to(kFloat32), dim);
  }
  if (is_half(x.dtype()) || x.dtype() > kComplexDouble) {
    fail<TypeError>("{} does not take {}. Convert it to float32 with {}.", op, x.dtype(),
                    converter_for({x.dtype()}));
  }
  return x.movedim(existing_dim(op, x, dim), -1);
}

int64_t checked_points(std::string_view op, int64_t n) {
  if (n < 1) {
    fail("{}: a transform needs at least one point, not {}", op, n);
  }
  return n;
}

/// Cut short, or followed by zeros.
Tensor with_length(const Tensor& lines, int64_t n) {
  const int64_t missing = n - lines.size(-1);
  if (missing <= 0) {
    return lines.narrow(-1, 0, n);
  }
  return cat({lines, lines.new_zeros(Dims(lines.sizes()).with(lines.dim() - 1, missing))}, -1);
}

double scale_for(std::string_view op, Norm norm, int64_t n, bool inverse) {
  const std::string_view mode = norm.value_or("backward");
  if (mode != "backward" && mode != "forward" && mode != "ortho") {
    fail(R"({}: the norm is "{}"; expected "backward", "forward" or "ortho")", op, mode);
  }
  if (mode == "ortho") {
    return 1 / std::sqrt(static_cast<double>(n));
  }
  return (mode == "backward") == inverse ? 1 / static_cast<double>(n) : 1;
}

Tensor transformed(std::string_view op, const Tensor& lines, int64_t n, Norm norm, bool inverse) {
  const double scale = scale_for(op, norm, checked_points(op, n), inverse);
  const DType dtype =
      complex_of(is_continuous(lines.dtype()) ? lines.dtype() : get_default_dtype());
  const Tensor pairs = view_as_real(with_length(lines, n).to(dtype));
  const Tensor result = call(fft_op, {pairs.reshape({pairs.numel() / (2 * n), n, 2})}, {inverse});
  return from_pairs((scale == 1 ? result : result * scale).reshape(pairs.sizes()));
}

}  // namespace

/// The discrete Fourier transform along `dim`, of the input cut or padded with zeros to `n` points.
/// `norm` names the direction that divides by n, "backward" by default or "forward", or is "ortho".
/// @op functional out
Tensor fft_fft(const Tensor& self, std::optional<int64_t> n /*= {}*/, int64_t dim /*= -1*/,
               std::optional<std::string_view> norm /*= {}*/) {
  const Tensor lines = lines_of("fft", self, dim);
  return transformed("fft", lines, n.value_or(lines.size(-1)), norm, false).movedim(-1, dim);
}

/// The inverse of fft.
/// @op functional out
Tensor fft_ifft(const Tensor& self, std::optional<int64_t> n /*= {}*/, int64_t dim /*= -1*/,
                std::optional<std::string_view> norm /*= {}*/) {
  const Tensor lines = lines_of("ifft", self, dim);
  return transformed("ifft", lines, n.value_or(lines.size(-1)), norm, true).movedim(-1, dim);
}

/// The first n / 2 + 1 terms of the fft of a real tensor. The others are their conjugates.
/// @op functional out
Tensor fft_rfft(const Tensor& self, std::optional<int64_t> n /*= {}*/, int64_t dim /*= -1*/,
                std::optional<std::string_view> norm /*= {}*/) {
  refuse_complex("rfft", self.dtype());
  const Tensor lines = lines_of("rfft", self, dim);
  const Tensor all = transformed("rfft", lines, n.value_or(lines.size(-1)), norm, false);
  return all.narrow(-1, 0, all.size(-1) / 2 + 1).movedim(-1, dim).clone();
}

/// The inverse of rfft: `n` real points, by default 2 * (terms - 1).
/// @op functional out
Tensor fft_irfft(const Tensor& self, std::optional<int64_t> n /*= {}*/, int64_t dim /*= -1*/,
                 std::optional<std::string_view> norm /*= {}*/) {
  const Tensor lines = lines_of("irfft", self, dim);
  const int64_t points = checked_points("irfft", n.value_or(2 * (lines.size(-1) - 1)));
  const Tensor given = with_length(lines, points / 2 + 1);
  // The first term, and the last of an even number of points, have no conjugate to follow.
  const Tensor mirrored = conj(given.narrow(-1, 1, (points - 1) / 2).flip(-1));
  const Tensor all = transformed("irfft", cat({given, mirrored}, -1), points, norm, true);
  return real(all).movedim(-1, dim).clone();
}

}  // namespace tenon
