// ATen's ops as Tenon's. An op that is not here takes PyTorch's own decomposition, or falls back.
#include <tenon/indexing.hpp>

#include "formulas/formulas.hpp"
#include "ops/value_check.hpp"

namespace tenon::bridge {
namespace {

using O = const Operand&;
using Options = const TensorOptions&;

/// Picks an overload by its parameters. One that ends in `Out` writes in place without a copy.
template <class... Parameters>
constexpr auto taking = []<class Result>(Result (*function)(Parameters...)) { return function; };

template <auto kFunction, class... Rest>
Tensor backward_of(T grad, T self, Rest... rest) {
  return gradient_of([&](T x) { return kFunction(x, rest...); }, self, grad);
}

template <auto kFunction>
auto corrected(T self, Ints dim, Maybe<double> correction, bool keep) {
  return kFunction(self, dim, {}, keep, correction);
}

Tensor margin_loss(T self, T target, int64_t p, double margin, T weight, Reduction reduction) {
  return multi_margin_loss(self, target, p, margin, weight, reduction);
}

/// Without the repeats of expand(), which ATen lets a fill write.
Tensor each_once(Tensor x) {
  for (int64_t d = 0; d < x.dim(); ++d) {
    x = x.stride(d) == 0 && x.size(d) > 1 ? x.narrow(d, 0, 1) : x;
  }
  return x;
}

constexpr Text kDirectly = "donot_use_mm_for_euclid_dist";

constexpr Text kNearest = "nearest";
constexpr Text kNearestExact = "nearest-exact";
constexpr Text kLinear = "linear";
constexpr Text kBilinear = "bilinear";
constexpr Text kTrilinear = "trilinear";
constexpr Text kBicubic = "bicubic";

template <const Text& kMode>
Tensor select(T self, Ints size, Maybe<double> a, Maybe<double> b, Maybe<double> c) {
  return resampled(self, size, kMode, {}, false, {a, b, c});
}

template <const Text& kMode>
Tensor select_backward(T grad, Ints size, Ints input_size, Maybe<double> a, Maybe<double> b,
                       Maybe<double> c) {
  return gradient_of([&](T x) { return select<kMode>(x, size, a, b, c); },
                     zeros(input_size, grad.options()), grad);
}

template <const Text& kMode, bool kAntialias>
Tensor blend(T self, Ints size, bool corners, Maybe<double> a, Maybe<double> b, Maybe<double> c) {
  return resampled(self, size, kMode, corners, kAntialias, {a, b, c});
}

template <const Text& kMode, bool kAntialias>
Tensor blend_backward(T grad, Ints size, Ints input_size, bool corners, Maybe<double> a,
                      Maybe<double> b, Maybe<double> c) {
  return gradient_of([&](T x) { return blend<kMode, kAntialias>(x, size, corners, a, b, c); },
                     zeros(input_size, grad.options()), grad);
}

}  // namespace

std::vector<Row> table() {
  return {
      // Elementwise.
      {"abs", taking<T, Out>(abs)},
      {"bitwise_not", taking<T, Out>(bitwise_not)},
      {"ceil", taking<T, Out>(ceil)},
      {"cos", taking<T, Out>(cos)},
      {"erf", taking<T, Out>(erf)},
      {"erfc", taking<T, Out>(erfc)},
      {"exp", taking<T, Out>(exp)},
      {"expm1", taking<T, Out>(expm1)},
      {"floor", taking<T, Out>(floor)},
      {"frac", taking<T, Out>(frac)},
      {"log", taking<T, Out>(log)},
      {"log1p", taking<T, Out>(log1p)},
      {"logical_not", taking<T, Out>(logical_not)},
      {"neg", taking<T, Out>(neg)},
      {"reciprocal", taking<T, Out>(reciprocal)},
      {"relu", taking<T, Out>(relu)},
      {"round", taking<T, Out>(round)},
      {"rsqrt", taking<T, Out>(rsqrt)},
      {"sigmoid", taking<T, Out>(sigmoid)},
      {"sign", taking<T, Out>(sign)},
      {"sgn", taking<T, Out>(sign)},
      {"sin", taking<T, Out>(sin)},
      {"sqrt", taking<T, Out>(sqrt)},
      {"tanh", taking<T, Out>(tanh)},
      {"trunc", taking<T, Out>(trunc)},
      {"acos", taking<T>(acos)},
      {"acosh", taking<T>(acosh)},
      {"angle", taking<T>(angle)},
      {"asin", taking<T>(asin)},
      {"asinh", taking<T>(asinh)},
      {"atan", taking<T>(atan)},
      {"atanh", taking<T>(atanh)},
      {"cosh", taking<T>(cosh)},
      {"digamma", taking<T>(digamma)},
      {"erfinv", taking<T>(erfinv)},
      {"exp2", taking<T>(exp2)},
      {"hardsigmoid", taking<T>(hardsigmoid)},
      {"hardswish", taking<T>(hardswish)},
      {"i0", taking<T>(i0)},
      {"isnan", taking<T>(isnan)},
      {"isneginf", taking<T>(isneginf)},
      {"isposinf", taking<T>(isposinf)},
      {"lgamma", taking<T>(lgamma)},
      {"log10", taking<T>(log10)},
      {"log2", taking<T>(log2)},
      {"mish", taking<T>(mish)},
      {"signbit", taking<T>(signbit)},
      {"silu", taking<T>(silu)},
      {"sinc", taking<T>(sinc)},
      {"sinh", taking<T>(sinh)},
      {"special_entr", taking<T>(special_entr)},
      {"special_erfcx", taking<T>(special_erfcx)},
      {"special_i0e", taking<T>(special_i0e)},
      {"special_i1", taking<T>(special_i1)},
      {"special_i1e", taking<T>(special_i1e)},
      {"special_log_ndtr", taking<T>(special_log_ndtr)},
      {"special_ndtri", taking<T>(special_ndtri)},
      {"tan", taking<T>(tan)},
      {"add.Tensor add.Scalar", taking<O, O, Scalar, Out>(add)},
      {"sub.Tensor sub.Scalar", taking<O, O, Scalar, Out>(sub)},
      {"mul.Tensor mul.Scalar", taking<O, O, Out>(mul)},
      {"div.Tensor div.Scalar", taking<O, O, Out>(div)},
      {"fmod.Tensor fmod.Scalar", taking<O, O, Out>(fmod)},
      {"eq.Tensor eq.Scalar", taking<O, O, Out>(eq)},
      {"ne.Tensor ne.Scalar", taking<O, O, Out>(ne)},
      {"lt.Tensor lt.Scalar", taking<O, O, Out>(lt)},
      {"le.Tensor le.Scalar", taking<O, O, Out>(le)},
      {"gt.Tensor gt.Scalar", taking<O, O, Out>(gt)},
      {"ge.Tensor ge.Scalar", taking<O, O, Out>(ge)},
      {"bitwise_and.Tensor bitwise_and.Scalar", taking<O, O, Out>(bitwise_and)},
      {"bitwise_or.Tensor bitwise_or.Scalar", taking<O, O, Out>(bitwise_or)},
      {"bitwise_xor.Tensor bitwise_xor.Scalar", taking<O, O, Out>(bitwise_xor)},
      {"bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar __ilshift__.Tensor "
       "__ilshift__.Scalar",
       taking<O, O, Out>(bitwise_left_shift)},
      {"bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar __irshift__.Tensor "
       "__irshift__.Scalar",
       taking<O, O, Out>(bitwise_right_shift)},
      {"maximum", taking<O, O, Out>(maximum)},
      {"minimum", taking<O, O, Out>(minimum)},
      {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", taking<O, O, Out>(pow)},
      {"floor_divide", taking<O, O>(floor_divide)},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", taking<O, O>(remainder)},
      {"xlogy.Tensor", taking<O, O>(xlogy)},
      {"special_xlog1py", taking<O, O>(special_xlog1py)},
      {"special_zeta", taking<O, O>(special_zeta)},
      {"atan2", taking<T, T, Out>(atan2)},
      {"logical_and", taking<T, T, Out>(logical_and)},
      {"logical_or", taking<T, T, Out>(logical_or)},
      {"logical_xor", taking<T, T, Out>(logical_xor)},
      {"fmax", taking<T, T>(fmax)},
      {"fmin", taking<T, T>(fmin)},
      {"gcd", taking<T, T>(gcd)},
      {"heaviside", taking<T, T>(heaviside)},
      {"hypot", taking<T, T>(hypot)},
      {"lcm", taking<T, T>(lcm)},
      {"logaddexp", taking<T, T>(logaddexp)},
      {"logaddexp2", taking<T, T>(logaddexp2)},
      {"nextafter", taking<T, T>(nextafter)},
      {"clamp_min clamp_min.Tensor", taking<T, O>(clamp_min)},
      {"clamp_max clamp_max.Tensor", taking<T, O>(clamp_max)},
      {"copysign.Tensor", taking<T, O>(copysign)},
      {"div.Tensor_mode div.Scalar_mode", taking<O, O, Maybe<Text>>(div)},
      {"rsub.Tensor rsub.Scalar", taking<T, O, Scalar>(rsub)},
      {"addcmul", taking<T, T, T, Scalar>(addcmul)},
      {"addcdiv", taking<T, T, T, Scalar>(addcdiv)},
      {"lerp.Scalar lerp.Tensor", taking<T, T, O>(lerp)},
      {"clamp", taking<T, Maybe<Scalar>, Maybe<Scalar>>(clamp)},
      {"clamp.Tensor", taking<T, T, T>(clamp)},
      {"where.self", taking<T, O, O, Out>(where)},
      {"masked_fill.Scalar masked_fill.Tensor", taking<T, T, O, Out>(masked_fill)},
      {"nan_to_num", nan_to_num},
      {"round.decimals", taking<T, int64_t>(round)},
      {"logit", logit},
      {"frexp.Tensor", frexp},
      {"polygamma", taking<int64_t, T>(polygamma)},
      {"mvlgamma", mvlgamma},
      {"equal", +[](T a, T b) { return tensor(equal(a, b), host_device()); }},
      {"_assert_async _assert_async.msg",
       +[](T truth, Maybe<Text> message) {
         check_values<Error>(truth.to(kBool), message.value_or("an assertion failed"));
       }},

      // Activations.
      {"gelu", gelu},
      {"gelu_backward",
       +[](T grad, T self, Text approximate) {
         return call(approximate == "tanh" ? numbered<TENON_OP_GELU_TANH_BACKWARD>()
                                           : numbered<TENON_OP_GELU_BACKWARD>(),
                     {grad, self});
       }},
      {"silu_backward",
       +[](T grad, T self) { return call(numbered<TENON_OP_SILU_BACKWARD>(), {grad, self}); }},
      {"tanh_backward", through_tanh},
      {"sigmoid_backward", through_sigmoid},
      {"threshold", threshold},
      {"threshold_backward", threshold_backward},
      {"elu",
       +[](T self, double alpha, double scale, double input_scale) {
         const Widened wide(self.dtype());
         const Tensor x = wide(self);
         return wide.narrowed(where(x > 0, x, expm1(x * input_scale) * alpha) * scale);
       }},
      {"glu", glu},
      {"hardtanh", hardtanh},
      {"hardshrink", hardshrink},
      {"softshrink", softshrink},
      {"hardshrink_backward softshrink_backward",
       +[](T grad, T self, double limit) { return where(abs(self) <= limit, 0, grad); }},
      {"leaky_relu", leaky_relu},
      {"softplus", taking<T, double, double, Out>(softplus)},
      {"_softmax",
       +[](T self, int64_t dim, bool widens) {
         return softmax(self, dim, widens ? Maybe(kFloat32) : std::nullopt);
       }},
      {"_log_softmax",
       +[](T self, int64_t dim, bool widens) {
         return log_softmax(self, dim, widens ? Maybe(kFloat32) : std::nullopt);
       }},
      {"_softmax_backward_data",
       +[](T grad, T result, int64_t dim, DType dtype) {
         return softmax_backward(numbered<TENON_OP_SOFTMAX_BACKWARD>(), grad, result, dim, dtype);
       }},
      {"_log_softmax_backward_data",
       +[](T grad, T result, int64_t dim, DType dtype) {
         return softmax_backward(numbered<TENON_OP_LOG_SOFTMAX_BACKWARD>(), grad, result, dim,
                                 dtype);
       }},

      // Reductions, scans and order.
      {"max", taking<T>(max)},
      {"min", taking<T>(min)},
      {"median", taking<T>(median)},
      {"nanmedian", taking<T>(nanmedian)},
      {"trace", taking<T>(trace)},
      {"max.dim", taking<T, int64_t, bool>(max)},
      {"min.dim", taking<T, int64_t, bool>(min)},
      {"median.dim", taking<T, int64_t, bool>(median)},
      {"nanmedian.dim", taking<T, int64_t, bool>(nanmedian)},
      {"mode", taking<T, int64_t, bool>(mode)},
      {"amax", taking<T, Ints, bool>(amax)},
      {"amin", taking<T, Ints, bool>(amin)},
      {"aminmax", taking<T, Ints, bool>(aminmax)},
      {"all.dim", taking<T, Ints, bool>(all)},
      {"any.dim", taking<T, Ints, bool>(any)},
      {"argmax", taking<T, Maybe<int64_t>, bool>(argmax)},
      {"argmin", taking<T, Maybe<int64_t>, bool>(argmin)},
      {"sum.dim_IntList", taking<T, Ints, bool, Maybe<DType>, Out>(sum)},
      {"prod.dim_int", taking<T, Ints, bool, Maybe<DType>, Out>(prod)},
      {"mean.dim", taking<T, Ints, bool, Maybe<DType>>(mean)},
      {"nansum", taking<T, Ints, bool, Maybe<DType>>(nansum)},
      {"cumsum", taking<T, int64_t, Maybe<DType>, Out>(cumsum)},
      {"cumprod", taking<T, int64_t, Maybe<DType>, Out>(cumprod)},
      {"cummax", taking<T, int64_t>(cummax)},
      {"cummin", taking<T, int64_t>(cummin)},
      {"logcumsumexp _logcumsumexp", taking<T, int64_t>(logcumsumexp)},
      {"var.correction", corrected<tenon::var>},
      {"std.correction", corrected<tenon::std>},
      {"var_mean.correction", corrected<tenon::var_mean>},
      {"std_mean.correction", corrected<tenon::std_mean>},
      {"all", +[](T self) { return all(self); }},
      {"any", +[](T self) { return any(self); }},
      {"prod", +[](T self, Maybe<DType> dtype) { return prod(self, {}, false, dtype); }},
      {"count_nonzero.dim_IntList", count_nonzero},
      {"linalg_vector_norm", taking<T, Scalar, Ints, bool, Maybe<DType>, Out>(linalg_vector_norm)},
      {"norm.ScalarOpt_dim",
       +[](T self, Maybe<Scalar> p, Ints dim, bool keep) { return norm(self, p, dim, keep); }},
      {"norm.ScalarOpt_dim_dtype", taking<T, Maybe<Scalar>, Ints, bool, Maybe<DType>>(norm)},
      {"renorm", taking<T, Scalar, int64_t, Scalar, Out>(renorm)},
      {"sort.stable", +[](T self, Maybe<bool> /*stable*/, int64_t dim,
                          bool descending) { return sort(self, dim, descending); }},
      {"topk", topk},
      {"kthvalue", kthvalue},
      {"searchsorted.Tensor searchsorted.Scalar", searchsorted},
      {"bucketize.Tensor bucketize.Scalar", bucketize},
      {"isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor", isin},
      {"bincount", bincount},
      {"histc",
       +[](T self, int64_t bins, Scalar min, Scalar max) {
         // As on CUDA, integers are counted too.
         const DType real = self.device().supports(kFloat64) ? kFloat64 : kFloat32;
         return histc(self.is_floating_point() ? self : self.to(real), bins, min, max)
             .to(self.dtype());
       }},
      {"_unique _unique2", +[](T self, bool /*sorted*/) { return unique(self, true, true, true); }},
      {"unique_dim", +[](T self, int64_t dim) { return unique(self, true, true, true, dim); }},
      {"unique_consecutive",
       +[](T self, bool /*inverse*/, bool /*counts*/, Maybe<int64_t> dim) {
         return unique_consecutive(self, true, true, dim);
       }},

      // Products and distances.
      {"mm", taking<T, T, Out>(mm)},
      {"bmm", taking<T, T, Out>(bmm)},
      {"dot vdot", taking<T, T, Out>(dot)},
      {"addmm", taking<T, T, T, Scalar, Scalar, Out>(addmm)},
      {"addmv", taking<T, T, T, Scalar, Scalar, Out>(addmv)},
      {"addr", taking<T, T, T, Scalar, Scalar, Out>(addr)},
      {"baddbmm", taking<T, T, T, Scalar, Scalar, Out>(baddbmm)},
      {"addbmm", taking<T, T, T, Scalar, Scalar, Out>(addbmm)},
      {"linalg_cross", linalg_cross},
      {"_cdist_forward", +[](T a, T b, double p) { return cdist(a, b, p, kDirectly); }},
      {"_cdist_backward",
       +[](T grad, T a, T b, double p) {
         return gradient_of([&](T x) { return cdist(x, b, p, kDirectly); }, a, grad);
       }},
      {"_pdist_forward", taking<T, double>(pdist)},
      {"_pdist_backward",
       +[](T grad, T self, double p) {
         return gradient_of([&](T x) { return pdist(x, p); }, self, grad);
       }},

      // Indexing and rearranging.
      {"index.Tensor",
       +[](T self, TensorList indices) {
         std::vector<indexing::TensorIndex> entries;
         for (T entry : indices) {
           entries.push_back(entry.defined() ? indexing::TensorIndex(entry) : indexing::Slice());
         }
         return index(self, entries);
       }},
      {"_index_put_impl_", taking<T, TensorList, T, bool, Out>(index_put)},
      {"gather", taking<T, int64_t, T, Out>(gather)},
      {"index_select", taking<T, int64_t, T, Out>(index_select)},
      {"index_add", taking<T, int64_t, T, T, Scalar, Out>(index_add)},
      {"index_copy", taking<T, int64_t, T, T, Out>(index_copy)},
      {"index_fill.int_Scalar index_fill.int_Tensor", taking<T, int64_t, T, O, Out>(index_fill)},
      {"index_reduce", index_reduce},
      {"scatter.src", +[](T self, int64_t dim, T index, T source,
                          Out out) { return scatter(self, dim, index, source, {}, out); }},
      {"scatter.value", +[](T self, int64_t dim, T index, Scalar value,
                            Out out) { return scatter(self, dim, index, value, {}, out); }},
      {"scatter.reduce", taking<T, int64_t, T, T, Maybe<Text>, Out>(scatter)},
      {"scatter.value_reduce", taking<T, int64_t, T, Scalar, Maybe<Text>, Out>(scatter)},
      {"scatter_add", taking<T, int64_t, T, T, Out>(scatter_add)},
      {"scatter_reduce.two", scatter_reduce},
      {"take", take},
      {"put", put},
      {"masked_select", masked_select},
      {"masked_scatter", masked_scatter},
      {"nonzero", nonzero},
      {"nonzero_static", nonzero_static},
      {"repeat_interleave.Tensor", taking<T, Maybe<int64_t>>(repeat_interleave)},
      {"embedding_dense_backward", embedding_backward},
      {"embedding_renorm_", +[](T weight, T indices, double limit,
                                double p) { embedding(indices, weight, {}, limit, p); }},
      {"cat", cat},
      {"flip", flip},
      {"roll", roll},
      {"tril", taking<T, int64_t, Out>(tril)},
      {"triu", taking<T, int64_t, Out>(triu)},
      {"unfold_backward",
       +[](T grad, Ints shape, int64_t dim, int64_t size, int64_t step) {
         return gradient_of([&](T x) { return x.unfold(dim, size, step); },
                            zeros(shape, grad.options()), grad);
       }},

      // Filling and random numbers.
      {"fill_.Scalar", +[](T self, Scalar value) { each_once(self).fill_(value); }},
      {"fill_.Tensor", +[](T self, T value) { each_once(self).fill_(value); }},
      {"zero_", +[](T self) { each_once(self).zero_(); }},
      {"_efficientzerotensor",
       +[](Ints size, Maybe<DType> dtype, Options options) {
         return zeros(size, options.dtype(dtype.value_or(get_default_dtype())));
       }},
      {"arange.start_out", taking<Scalar, Scalar, Scalar, Options>(arange)},
      {"linspace.out", linspace},
      {"logspace.out", logspace},
      {"eye.out", taking<int64_t, Options>(eye)},
      {"eye.m_out", taking<int64_t, int64_t, Options>(eye)},
      {"tril_indices",
       +[](int64_t rows, int64_t columns, int64_t offset, Maybe<DType> dtype, Options options) {
         return tril_indices(rows, columns, offset, options.dtype(dtype.value_or(kInt64)));
       }},
      {"triu_indices",
       +[](int64_t rows, int64_t columns, int64_t offset, Maybe<DType> dtype, Options options) {
         return triu_indices(rows, columns, offset, options.dtype(dtype.value_or(kInt64)));
       }},
      {"uniform_", +[](T self, double from, double to) { self.uniform_(from, to); }},
      {"normal_", +[](T self, double mean, double deviation) { self.normal_(mean, deviation); }},
      {"normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor", taking<O, O>(normal)},
      {"bernoulli", taking<T>(bernoulli)},
      {"bernoulli_.float", +[](T self, double p) { self.bernoulli_(p); }},
      {"bernoulli_.Tensor", +[](T self, T p) { self.bernoulli_(p); }},
      {"random_", +[](T self) { self.random_(); }},
      {"random_.to", +[](T self, int64_t to) { self.random_(to); }},
      {"random_.from", +[](T self, int64_t from, Maybe<int64_t> to) { self.random_(from, to); }},
      {"exponential_", +[](T self, double rate) { self.exponential_(rate); }},
      {"geometric_", +[](T self, double p) { self.geometric_(p); }},
      {"cauchy_", +[](T self, double median, double sigma) { self.cauchy_(median, sigma); }},
      {"log_normal_",
       +[](T self, double mean, double deviation) { self.log_normal_(mean, deviation); }},
      {"randperm.generator_out", taking<int64_t, Options>(randperm)},
      {"multinomial", taking<T, int64_t, bool>(multinomial)},
      {"native_dropout", taking<T, double, Maybe<bool>>(native_dropout)},
      {"native_dropout_backward",
       +[](T grad, T mask, double scale) { return where(mask, grad * scale, 0); }},

      // Images.
      {"convolution", taking<T, T, T, Ints, Ints, Ints, bool, Ints, int64_t, Out>(convolution)},
      {"convolution_backward", convolution_backward},
      {"im2col", im2col},
      {"col2im", col2im},
      {"channel_shuffle", channel_shuffle},
      {"max_pool2d_with_indices", max_pool2d_with_indices},
      {"max_pool2d_with_indices_backward", max_pool_backward<2>},
      {"avg_pool2d", avg_pool2d},
      {"avg_pool2d_backward", avg_pool_backward<2>},
      {"_adaptive_avg_pool2d", adaptive_avg_pool2d},
      {"_adaptive_avg_pool2d_backward",
       +[](T grad, T self) {
         return gradient_of(
             [&](T x) { return adaptive_avg_pool2d(x, grad.sizes().slice(grad.dim() - 2)); }, self,
             grad);
       }},
      {"adaptive_max_pool2d", adaptive_max_pool2d},
      {"adaptive_max_pool2d_backward",
       +[](T grad, T self, T indices) { return spread_to_indices(2, grad, self, indices); }},
      {"fractional_max_pool2d",
       +[](T self, Ints kernel, Ints size, T samples) {
         return fractional_max_pool2d(self, kernel, size, {}, samples);
       }},
      {"fractional_max_pool2d_backward",
       +[](T grad, T self, Ints /*kernel*/, Ints /*size*/, T indices) {
         return spread_to_indices(2, grad, self, indices);
       }},
      {"grid_sampler_2d", grid_sampler_2d},
      {"max_pool3d_with_indices", max_pool3d_with_indices},
      {"max_pool3d_with_indices_backward", max_pool_backward<3>},
      {"avg_pool3d", avg_pool3d},
      {"avg_pool3d_backward", avg_pool_backward<3>},
      {"_adaptive_avg_pool3d", adaptive_avg_pool3d},
      {"_adaptive_avg_pool3d_backward",
       +[](T grad, T self) {
         return gradient_of(
             [&](T x) { return adaptive_avg_pool3d(x, grad.sizes().slice(grad.dim() - 3)); }, self,
             grad);
       }},
      {"adaptive_max_pool3d", adaptive_max_pool3d},
      {"adaptive_max_pool3d_backward",
       +[](T grad, T self, T indices) { return spread_to_indices(3, grad, self, indices); }},
      {"fractional_max_pool3d",
       +[](T self, Ints kernel, Ints size, T samples) {
         return fractional_max_pool3d(self, kernel, size, {}, samples);
       }},
      {"fractional_max_pool3d_backward",
       +[](T grad, T self, Ints /*kernel*/, Ints /*size*/, T indices) {
         return spread_to_indices(3, grad, self, indices);
       }},
      {"grid_sampler_3d", grid_sampler_3d},
      {"grid_sampler_2d_backward grid_sampler_3d_backward",
       +[](T grad, T input, T grid, int64_t mode, int64_t padding, bool corners) {
         return gradients_of(
             [&](TensorList x) { return grid_sampler(x[0], x[1], mode, padding, corners); },
             {input, grid}, grad);
       }},
      {"reflection_pad1d", reflection_pad1d},
      {"reflection_pad1d_backward", backward_of<reflection_pad1d, Ints>},
      {"reflection_pad2d", reflection_pad2d},
      {"reflection_pad2d_backward", backward_of<reflection_pad2d, Ints>},
      {"reflection_pad3d", reflection_pad3d},
      {"reflection_pad3d_backward", backward_of<reflection_pad3d, Ints>},
      {"replication_pad1d", replication_pad1d},
      {"replication_pad1d_backward", backward_of<replication_pad1d, Ints>},
      {"replication_pad2d", replication_pad2d},
      {"replication_pad2d_backward", backward_of<replication_pad2d, Ints>},
      {"replication_pad3d", replication_pad3d},
      {"replication_pad3d_backward", backward_of<replication_pad3d, Ints>},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", select<kNearest>},
      {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
       select_backward<kNearest>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
       select<kNearestExact>},
      {"_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
       "_upsample_nearest_exact3d_backward",
       select_backward<kNearestExact>},
      {"upsample_linear1d", blend<kLinear, false>},
      {"upsample_linear1d_backward", blend_backward<kLinear, false>},
      {"upsample_bilinear2d", blend<kBilinear, false>},
      {"upsample_bilinear2d_backward", blend_backward<kBilinear, false>},
      {"_upsample_bilinear2d_aa", blend<kBilinear, true>},
      {"_upsample_bilinear2d_aa_backward", blend_backward<kBilinear, true>},
      {"upsample_trilinear3d", blend<kTrilinear, false>},
      {"upsample_trilinear3d_backward", blend_backward<kTrilinear, false>},
      {"upsample_bicubic2d", blend<kBicubic, false>},
      {"upsample_bicubic2d_backward", blend_backward<kBicubic, false>},
      {"_upsample_bicubic2d_aa", blend<kBicubic, true>},
      {"_upsample_bicubic2d_aa_backward", blend_backward<kBicubic, true>},

      // Layers and losses.
      {"native_layer_norm", native_layer_norm},
      {"native_layer_norm_backward", layer_norm_backward},
      {"native_batch_norm _native_batch_norm_legit", native_batch_norm},
      {"native_batch_norm_backward", batch_norm_backward},
      {"_batch_norm_with_update",
       +[](T input, T weight, T bias, T mean, T variance, double momentum, double eps) {
         Results found =
             native_batch_norm(input, weight, bias, mean, variance, true, momentum, eps);
         found[3] = empty({0}, input.options().dtype(kUInt8));
         return found;
       }},
      {"_weight_norm_interface_backward", weight_norm_backward},
      {"native_group_norm", native_group_norm},
      {"_scaled_dot_product_flash_attention_for_cpu", attention},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward},
      {"_thnn_fused_lstm_cell", lstm_cell},
      {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
      {"_thnn_fused_gru_cell", gru_cell},
      {"_thnn_fused_gru_cell_backward", gru_cell_backward},
      {"nll_loss_forward nll_loss2d_forward", nll_loss_forward},
      {"nll_loss_backward nll_loss2d_backward", nll_loss_backward},
      {"mse_loss",
       +[](T self, T target, Reduction reduction) { return mse_loss(self, target, reduction); }},
      {"smooth_l1_loss",
       +[](T self, T target, Reduction reduction, double beta) {
         return smooth_l1_loss(self, target, reduction, beta);
       }},
      {"huber_loss", +[](T self, T target, Reduction reduction,
                         double delta) { return huber_loss(self, target, reduction, delta); }},
      {"binary_cross_entropy",
       +[](T self, T target, T weight, Reduction reduction) {
         return binary_cross_entropy(self, target, weight, reduction);
       }},
      {"multi_margin_loss", margin_loss},
      {"multi_margin_loss_backward", backward_of<margin_loss, T, int64_t, double, T, Reduction>},

      // Training.
      {"_amp_foreach_non_finite_check_and_unscale_", unscale},
      {"_amp_update_scale_", update_scale},
      {"_fused_adam_ _fused_adam_.tensor_lr", adam_steps<false>},
      {"_fused_adamw_ _fused_adamw_.tensor_lr", adam_steps<true>},
      {"_fused_sgd_ _fused_sgd_.tensor_lr", sgd_steps},
  };
}

}  // namespace tenon::bridge
