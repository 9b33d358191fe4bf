// Between complex tensors and their parts. These ops are linear but not holomorphic, and every
// other function that is not holomorphic is written with them.
#include "ops/complex.hpp"

#include "dispatch/carried.hpp"
#include "ops/forms.hpp"

namespace tenon {
namespace {

/// Makes `alias`, which shows x's memory in another dtype, a view of x.
Tensor as_retyped_view(const Tensor& x, Tensor alias) {
  const Tensor plain = make_view(x, x.sizes(), x.strides(), impl(x).offset);
  impl(alias).base = impl(plain).base;
  impl(alias).tracks_base = impl(plain).tracks_base;
  impl(alias).history = impl(plain).history.load();
  return alias;
}

/// Whether each pair is one element of a complex tensor over the same storage.
bool is_laid_out_in_pairs(const Tensor& x) {
  const Tensor all = all_exposed(x);
  bool fits = all.strides().back() == 1 && impl(all).offset % 2 == 0;
  for (int64_t d = 0; d + 1 < all.dim(); ++d) {
    fits = fits && (all.sizes()[d] == 1 || all.strides()[d] % 2 == 0);
  }
  return fits || all.numel() == 0;
}

const Op view_as_real_op({
    .signature = "view_as_real(x) -> out",
    .run =
        [](const Call& call) { call.out() = as_retyped_view(call.in(0), as_carrier(call.in(0))); },
    .derivatives = {{{
        .vjp = [](const Point&, const Tensor& v) { return from_pairs(v); },
        .jvp = [](const Point&, const Tensor& v) { return view_as_real(v); },
    }}},
});

const Op view_as_complex_op({
    .signature = "view_as_complex(x) -> out",
    .run =
        [](const Call& call) {
          const Tensor& x = call.in(0);
          call.out() = as_retyped_view(x, as_carried(x, complex_of(x.dtype())));
        },
    .derivatives = {{{
        .vjp = [](const Point&, const Tensor& v) { return view_as_real(v); },
        .jvp = [](const Point&, const Tensor& v) { return from_pairs(v); },
    }}},
});

const Op complex_op({
    .signature = "complex(real, imag) -> out",
    .run =
        [](const Call& call) {
          const WithoutLayers one_step;
          const Tensor& re = call.in(0);
          const Dims shape = broadcast_shapes("complex", re.sizes(), call.in(1).sizes());
          const DType dtype = complex_of(re.dtype());
          const Tensor result = empty_room_for(re.sizes() == shape && is_dense(re)
                                                   ? allocate_like(re, dtype)
                                                   : allocate(*impl(re).device, dtype, shape),
                                               call.inputs);
          const Tensor pairs = as_carrier(result);
          pairs.select(-1, 0).copy_(re);
          pairs.select(-1, 1).copy_(call.in(1));
          call.out() = result;
        },
    .derivatives = {{
        {.vjp = [](const Point&, const Tensor& v) { return real(v); },
         .jvp = [](const Point&, const Tensor& v) { return v.to(complex_of(v.dtype())); }},
        {.vjp = [](const Point&, const Tensor& v) { return imag(v); },
         .jvp = [](const Point&, const Tensor& v) { return complex(zeros({}, v.options()), v); }},
    }},
});

const Op conj_op({
    .signature = "conj(x) -> out",
    .run =
        [](const Call& call) {
          const WithoutLayers one_step;
          call.out() = complex(real(call.in(0)), -imag(call.in(0)));
        },
    .derivatives = {{{.vjp = [](const Point&, const Tensor& v) { return conj(v); }}}},
});

void expect_parts(std::string_view op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || (a.dtype() != kFloat32 && a.dtype() != kFloat64)) {
    fail<TypeError>("{}: expected both float32 or both float64, not {} and {}", op, a.dtype(),
                    b.dtype());
  }
  if (a.device() != b.device()) {
    fail("{}: one operand is on {} and another on {}. Move one with to().", op, a.device().str(),
         b.device().str());
  }
}

void expect_complex(std::string_view op, const Tensor& x) {
  if (!x.is_complex()) {
    fail<TypeError>("{}: expected a complex tensor, not {}", op, x.dtype());
  }
}

}  // namespace

Tensor detail::from_pairs(const Tensor& pairs) {
  return view_as_complex(is_laid_out_in_pairs(pairs) ? pairs
                                                     : pairs.clone(MemoryFormat::Contiguous));
}

/// A real view of a complex tensor, with a new last dimension for the two parts.
/// @op view
Tensor view_as_real(const Tensor& self) {
  expect_complex("view_as_real", self);
  return call(view_as_real_op, {self});
}

/// A complex view of float32 or float64 whose last dimension holds the two parts side by side.
/// @op view
Tensor view_as_complex(const Tensor& self) {
  if (self.dtype() != kFloat32 && self.dtype() != kFloat64) {
    fail<TypeError>("view_as_complex: expected float32 or float64, not {}", self.dtype());
  }
  if (self.dim() == 0 || self.sizes().back() != 2) {
    fail("view_as_complex: the shape {} does not end in 2", self.sizes());
  }
  if (!is_laid_out_in_pairs(self)) {
    fail(
        "view_as_complex: the last stride must be 1, and the others and the offset even, not {} "
        "and {}. View a contiguous copy.",
        self.strides(), self.storage_offset());
  }
  return call(view_as_complex_op, {self});
}

/// real + i * imag, of two tensors of float32 or of float64.
/// @op out
Tensor complex(const Tensor& real, const Tensor& imag) {
  expect_parts("complex", real, imag);
  return call(complex_op, {real, imag});
}

/// The complex numbers of these magnitudes and arguments.
/// @op out
Tensor polar(const Tensor& abs, const Tensor& angle) {
  const auto autocast = [](const Tensor& x) {
    return is_half(x.dtype()) && is_on(kAutocastLayer) ? x.to(kFloat32) : x;
  };
  const Tensor radius = autocast(abs);
  const Tensor turn = autocast(angle);
  expect_parts("polar", radius, turn);
  return complex(radius * cos(turn), radius * sin(turn));
}

/// A view of the real parts. Of a real tensor, itself.
/// @op view
Tensor real(const Tensor& self) {
  return self.is_complex() ? view_as_real(self).select(-1, 0) : self;
}

/// A view of a complex tensor's imaginary parts.
/// @op view
Tensor imag(const Tensor& self) {
  expect_complex("imag", self);
  return view_as_real(self).select(-1, 1);
}

/// The conjugates, in a new tensor. Of a real tensor, itself.
/// @op method
Tensor conj(const Tensor& self) { return self.is_complex() ? call(conj_op, {self}) : self; }

/// The same as conj.
/// @op method in_place
Tensor conj_physical(const Tensor& self) { return conj(self); }

/// The tensor itself, as conj and neg leave no work for later.
/// @op method alias=resolve_neg
Tensor resolve_conj(const Tensor& self) { return self; }

/// self / |self|, and 0 at 0. Of a real tensor, sign.
/// @op method in_place out family=elementwise
/// @sample *:nonzero
Tensor sgn(const Tensor& self, Out out) {
  if (!self.is_complex()) {
    return sign(self, out);
  }
  const Tensor z = kept_from(out, self);
  const Tensor size = abs(z);
  return where(size == 0, 0, z / where(size == 0, 1, size), out);
}

}  // namespace tenon
