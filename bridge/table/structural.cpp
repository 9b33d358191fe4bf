// Reductions, products, indexing and filling.
#include <tenon/indexing.hpp>

#include "table/rows.hpp"

namespace tenon::bridge {
namespace {

using Options = const TensorOptions&;

template <auto kFunction>
auto corrected(T self, Ints dim, Maybe<double> correction, bool keep) {
  return kFunction(self, dim, {}, keep, correction);
}

/// Without the repeats of expand(), which ATen lets a fill write.
Tensor each_once(Tensor x) {
  for (int64_t d = 0; d < x.dim(); ++d) {
    x = x.stride(d) == 0 && x.size(d) > 1 ? x.narrow(d, 0, 1) : x;
  }
  return x;
}

constexpr Text kDirectly = "donot_use_mm_for_euclid_dist";

}  // namespace

std::vector<Row> structural_rows() {
  return {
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
  };
}

}  // namespace tenon::bridge
