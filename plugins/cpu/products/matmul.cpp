// matmul and matmul_bias: oneDNN where it has the dtype, and Gemm elsewhere.
#include "base/loop_nest.hpp"
#include "kernels.hpp"
#include "products/gemm.hpp"
#include "products/onednn.hpp"
#include "products/thin_matmul.hpp"

namespace tenon_cpu {
namespace {

// The operands as oneDNN takes them: few batch dimensions, and size 1 where an input is broadcast.
class Operands {
 public:
  Operands(const TenonCall& call, View (*view_of)(const TenonTensor&)) {
    View views[] = {view_of(*call.outputs[0]), view_of(*call.inputs[0]), view_of(*call.inputs[1])};
    merge_batch(views);
    auto& [out, a, b] = views;
    const int last = out.rank - 1;
    const bool has_bias = call.op == TENON_OP_MATMUL_BIAS;
    if (!has_bias && out.dims[last - 1].stride == 1 && out.dims[last].stride > 1) {
      // oneDNN writes only rows, so compute the transpose.
      std::swap(a, b);
      for (View& view : views) {
        view = view.transposed(last - 1, last);
      }
    }
    for (int d = 0; d < last - 1; ++d) {
      View& broadcast = b.dims[d].stride == 0 ? b : a;
      if (broadcast.dims[d].stride == 0) {
        broadcast.dims[d].size = 1;
      }
    }
    list_[count_++] = {DNNL_ARG_SRC, a};
    list_[count_++] = {DNNL_ARG_WEIGHTS, b};
    if (has_bias) {
      const View bias = view_of(*call.inputs[2]);
      list_[count_++] = {DNNL_ARG_BIAS, View(bias.data, bias.dtype, {{1, 0}, bias.dims[0]})};
    }
    list_[count_++] = {DNNL_ARG_DST, out};
  }

  std::span<const Primitive::Operand> list() const { return {list_, count_}; }

 private:
  static void merge_batch(View (&views)[3]) {
    const int rank = views[0].rank;
    LoopNest batch;
    for (int d = rank - 3; d >= 0; --d) {
      batch.wrap({views[0].dims[d].size,
                  {views[0].dims[d].stride, views[1].dims[d].stride, views[2].dims[d].stride}});
    }
    batch.simplify(0);
    for (int i = 0; i < 3; ++i) {
      View& view = views[i];
      view.rank = batch.depth + 2;
      view.dims[batch.depth] = view.dims[rank - 2];
      view.dims[batch.depth + 1] = view.dims[rank - 1];
      for (int d = 0; d < batch.depth; ++d) {
        view.dims[batch.depth - 1 - d] = {batch.loops[d].size, batch.loops[d].strides[i]};
      }
    }
  }

  Primitive::Operand list_[4];
  size_t count_ = 0;
};

// The layout nearest to `view` that oneDNN's optimised code takes: a dense stack of matrices by
// rows or by columns, or one matrix with gaps between those.
dnnl::memory::desc nearest_layout(const View& view, uint32_t dtype, bool may_transpose) {
  const int last = view.rank - 1;
  const auto [rows, columns] = std::pair(view.dims[last - 1], view.dims[last]);
  const bool is_vector = rows.size == 1 || columns.size == 1;
  const bool by_columns = may_transpose && !is_vector && rows.stride == 1;
  const View by_rows = by_columns ? view.transposed(last - 1, last) : view;
  View layout = by_rows.contiguous_at(nullptr, dtype);
  if (view.rank == 2 && !is_vector && view.dtype == dtype && by_rows.dims[1].stride == 1) {
    layout.dims[0].stride = std::max(layout.dims[0].stride, by_rows.dims[0].stride);
  }
  return describe(by_columns ? layout.transposed(last - 1, last) : layout);
}

std::optional<Primitive> make_primitive(const TenonCall& call) {
  const Operands operands(call, View::layout_of);
  const auto list = operands.list();
  if (is_thin(call) || list[0].layout.rank > DNNL_MAX_NDIMS) {
    return std::nullopt;
  }
  for (const uint32_t dtype : compute_dtypes(call.dtype)) {
    const dnnl::matmul::primitive_desc descriptor(
        engine(), nearest_layout(list[0].layout, dtype, true),
        nearest_layout(list[1].layout, dtype, true),
        list.size() == 4 ? nearest_layout(list[2].layout, dtype, false) : dnnl::memory::desc(),
        nearest_layout(list.back().layout, dtype, false), attributes(), true);
    if (is_optimised(descriptor)) {
      return Primitive(descriptor, dtype, list);
    }
  }
  return std::nullopt;
}

int64_t depth_of(const TenonCall& call) {
  const DLTensor& a = call.inputs[0]->dl;
  return a.shape[a.ndim - 1];
}

Plan make_plan(const TenonCall& call) {
  // A product with a vector is bound by reading the matrix, not by its few multiplications.
  const int64_t elements = tenon_numel(call.inputs[0]) + tenon_numel(call.inputs[1]);
  return Plan(call, make_primitive, tenon_numel(call.outputs[0]) * depth_of(call) + 4 * elements);
}

// oneDNN's matmul primitive reads row-major operands where they are, which is best while they fit
// in the cache. Its sgemm packs both, and wins beyond that. False if the product is not of that
// kind.
bool try_sgemm(const TenonCall& call) {
  constexpr int64_t least_size = 384;
  constexpr int64_t least_elements_of_b = 1 << 19;
  const View a = *call.inputs[0];
  const View b = *call.inputs[1];
  const View out = *call.outputs[0];
  if (call.op != TENON_OP_MATMUL || call.dtype != TENON_FLOAT32 || out.rank != 2 ||
      !a.is_contiguous() || !b.is_contiguous() || !out.is_contiguous()) {
    return false;
  }
  const int64_t m = a.dims[0].size;
  const int64_t k = a.dims[1].size;
  const int64_t n = b.dims[1].size;
  if (std::min({m, k, n}) < least_size || k * n < least_elements_of_b) {
    return false;
  }
  const auto floats_of = [](const View& view) { return reinterpret_cast<float*>(view.data); };
  const ThreadLimit limit(available_threads());
  // After a failure, for want of memory, the primitive writes the output afresh.
  return dnnl::sgemm('N', 'N', m, n, k, 1, floats_of(a), k, floats_of(b), n, 0, floats_of(out),
                     n) == dnnl::status::success;
}

void run_matmul(const TenonCall& call) {
  if (is_thin(call)) {
    multiply_thin(call);
    return;
  }
  if (try_sgemm(call)) {
    return;
  }
  const Operands operands(call, [](const TenonTensor& tensor) { return View(tensor); });
  if (static_cast<const Plan*>(call.plan)->run(call, operands.list())) {
    return;
  }
  const View out = *call.outputs[0];
  const Gemm gemm(call, out, depth_of(call));
  if (call.op == TENON_OP_MATMUL_BIAS) {
    const View bias = *call.inputs[2];
    const View rows(bias.data, bias.dtype, {{out.dims[0].size, 0}, bias.dims[0]});
    gemm.multiply(out, *call.inputs[0], *call.inputs[1], &rows);
  } else {
    gemm.multiply(out, *call.inputs[0], *call.inputs[1], nullptr);
  }
}

}  // namespace

void add_matmul_kernels(KernelList& kernels) {
  add_planned_kernel<make_plan>(kernels, TENON_OP_MATMUL, numbers, guarded<run_matmul>);
  add_planned_kernel<make_plan>(kernels, TENON_OP_MATMUL_BIAS, floats, guarded<run_matmul>);
}

}  // namespace tenon_cpu
