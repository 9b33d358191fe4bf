// How vmap makes the calls that no family covers. Most ops have a dimension of independent items,
// which the examples join. Any op without a rule here takes its decomposition.
#include "dispatch/job.hpp"
#include "ops/window.hpp"
#include "transforms/batched_call.hpp"

namespace tenon::detail {
namespace {

/// In place of a dimension: the operand is the same for all examples, and is passed as it is.
constexpr int64_t kShared = -1;

/// For each input and output, the dimension that the examples join, as its slower part.
struct Joining {
  std::array<int64_t, kMaxInputs> inputs{};
  std::array<int64_t, kMaxOutputs> outputs{};
  /// A convolution's attribute `groups` is multiplied by their number.
  bool as_groups = false;
};

Results joined(const BatchedCall& batched, const Joining& joining) {
  const Call& call = batched.call;
  const int64_t count = batched.examples.size;
  Operands operands(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (const int64_t dim = joining.inputs[i]; dim != kShared && call.in(i).defined()) {
      operands.replace_input(i, batched.in(i).movedim(0, dim).flatten(dim, dim + 1));
    }
  }
  std::vector<Attr> attrs(call.attrs.begin(), call.attrs.end());
  if (joining.as_groups) {
    attrs[TENON_CONVOLUTION_GROUPS] = call.integer(TENON_CONVOLUTION_GROUPS) * count;
    operands.replace_attrs(attrs);
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Dims shape = batched.inferred.shapes[i];
    shape[joining.outputs[i]] *= count;
    operands.replace_output(i,
                            call.op.needs_output ? empty(shape, call.out(i).options()) : Tensor());
  }
  dispatch(operands.call());
  Results results;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const int64_t dim = joining.outputs[i];
    Dims shape = batched.inferred.shapes[i];
    shape.insert(dim, count);
    results[i] = operands.out(i).view(shape).movedim(dim, 0);
  }
  return results;
}

constexpr Joining kOnlyFirst{.inputs = {0, kShared, kShared, kShared, kShared}};

Results decomposed(const BatchedCall& batched) {
  const Call& call = batched.call;
  const DType dtype = batched.inferred.dtype;
  Operands operands(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined()) {
      // A decomposition works in place on what it makes of any input, so all need every level.
      Tensor input = call.in(i).to(call.op.inputs[i].dtype_in(widened(dtype)));
      for (const BatchDim& dim : levels_of(call.inputs)) {
        input = hidden(exposed(input, dim), dim.level);
      }
      operands.replace_input(i, std::move(input));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor element = empty({}, call.in(0).options());
    operands.replace_output(i, element.expand(batched.inferred.shapes[i]));
  }
  Results results = call.op.decompose(operands.call());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    results[i] = exposed(results[i], batched.examples);
  }
  return results;
}

bool is_outer_product(const BatchedCall& batched) { return batched.call.in(0).sizes().back() == 1; }

Results of_matmul(const BatchedCall& batched) {
  if (is_outer_product(batched)) {
    return batched.in(0) * batched.in(1);
  }
  if (batched.only_first_has_examples()) {
    return joined(batched, kOnlyFirst);
  }
  // Each example has a column, and these are the rows of one product.
  const Tensor columns = batched.in(1).squeeze(2);
  return call(batched.op, {columns, batched.call.in(0).t()}).unsqueeze(2);
}

/// Kernels are slow at many groups that have few channels or few windows. Just then, all that the
/// windows meet is no larger than an operand, and one batch of matrix products does it.
Results of_weight_gradient(const BatchedCall& batched) {
  const Call& call = batched.call;
  const IntArrayRef weight = batched.inferred.shapes[0];
  const IntArrayRef counts = call.in(0).sizes().slice(2);
  const int64_t groups = call.integer(TENON_CONVOLUTION_GROUPS);
  const int64_t images = call.in(0).size(0);
  const int64_t filters = weight[0] / groups;
  const int64_t terms = images * product(counts);
  const int64_t taps = product(weight.slice(1));
  if (std::min(terms, taps) > filters || terms * taps == 0 ||
      2 * counts.size() + 4 + levels_of(call.inputs).size() > kMaxRank) {
    return joined(batched, {{1, 1}, {0}, true});
  }
  const Window window{weight.slice(2), call.list(0), call.list(1), call.list(2)};
  Tensor met = window.padded(call.in(1), counts, 0);
  // From [images, groups, channels, windows..., taps...] to the taps before the images.
  Dims order = {1, 2};
  for (int64_t d = 0; d < std::ssize(counts); ++d) {
    const int64_t span = (window.kernel[d] - 1) * window.dilation[d] + 1;
    met = met.unfold(d + 2, span, window.stride[d]).narrow(d + 2, 0, counts[d]);
    met = met.slice(-1, 0, span, window.dilation[d]);
    order.push_back(3 + std::ssize(counts) + d);
  }
  order.push_back(0);
  order.append(IntArrayRef(first_dims(3 + counts.size())).slice(3));
  met = met.unflatten(1, {groups, weight[1]}).permute(order).reshape({groups, taps, terms});
  const Tensor grad = call.in(0).transpose(0, 1).reshape({groups, filters, terms});
  return exposed(bmm(grad, met.transpose(1, 2)).reshape(weight), batched.examples);
}

Results of_batch_norm(const BatchedCall& batched) {
  Results results = joined(batched, {.inputs = {1}, .outputs = {1}});
  for (size_t i = 1; i < batched.call.outputs.size() && !batched.has_examples(0); ++i) {
    results[i] = results[i][0];
  }
  return results;
}

/// The lines of a norm may have any leading dimensions.
Results of_lines(const BatchedCall& batched) {
  Operands operands(batched.call);
  operands.replace_input(0, batched.in(0));
  return call_for_all(batched.op, operands.call().inputs, batched.call.attrs);
}

}  // namespace

bool has_own_rule(const BatchedCall& batched) {
  if (batched.op.id != TENON_OP_MATMUL) {
    return false;
  }
  const Tensor& b = batched.call.in(1);
  return is_outer_product(batched) ||
         (b.dim() == 2 &&
          (batched.only_first_has_examples() || (!batched.has_examples(0) && b.size(1) == 1)));
}

Results results_by_rule(const BatchedCall& batched) {
  if (batched.examples.size == 0) {
    Results results;
    for (size_t i = 0; i < batched.call.outputs.size(); ++i) {
      results[i] = empty(batched.shape(i), batched.call.in(0).options());
    }
    return results;
  }
  const bool only_first = batched.only_first_has_examples();
  switch (batched.op.id) {
    case TENON_OP_MATMUL:
      return of_matmul(batched);
    case TENON_OP_MATMUL_BIAS:
      return only_first ? joined(batched, kOnlyFirst) : decomposed(batched);
    case TENON_OP_CONVOLUTION:
    case TENON_OP_CONVOLUTION_BACKWARD_INPUT:
      return joined(batched, only_first ? kOnlyFirst : Joining{{1}, {1}, true});
    case TENON_OP_CONVOLUTION_BACKWARD_WEIGHT:
      return of_weight_gradient(batched);
    case TENON_OP_CSR_MATMUL:
    case TENON_OP_COO_MATMUL:
      return batched.has_examples(0) || batched.has_examples(1) || batched.has_examples(2)
                 ? decomposed(batched)
                 : joined(batched, {{kShared, kShared, kShared, 1}, {1}});
    case TENON_OP_LAYER_NORM:
    case TENON_OP_RMS_NORM:
      return only_first ? of_lines(batched) : decomposed(batched);
    case TENON_OP_BATCH_NORM:
    case TENON_OP_BATCH_NORM_INFERENCE:
      return of_batch_norm(batched);
    case TENON_OP_BATCH_NORM_BACKWARD:
      return joined(batched, {{1, 1}, {1}});
    case TENON_OP_FFT:
    case TENON_OP_MAX_POOL:
    case TENON_OP_MAX_POOL_BACKWARD:
    case TENON_OP_AVG_POOL:
    case TENON_OP_AVG_POOL_BACKWARD:
    case TENON_OP_ATTENTION:
    case TENON_OP_ATTENTION_BACKWARD:
    case TENON_OP_CROSS_ENTROPY:
    case TENON_OP_CROSS_ENTROPY_BACKWARD:
      return joined(batched, {});
    default:
      break;
  }
  if (batched.op.kind == OpKind::vendor) {
    return results_of_vendor_op(batched);
  }
  if (batched.op.decompose == nullptr) {
    fail("vmap: {} cannot take a batched tensor", batched.op.name);
  }
  return decomposed(batched);
}

}  // namespace tenon::detail
