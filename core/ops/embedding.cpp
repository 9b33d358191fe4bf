// Looking rows up in a table.
#include <cmath>

#include "ops/layers.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

Tensor flat_indices(std::string_view op, std::string_view name, const Tensor& indices) {
  if (indices.dtype() != kInt64 && indices.dtype() != kInt32) {
    fail<TypeError>("{}: the {} are {}; expected int64 or int32", op, name, indices.dtype());
  }
  return indices.flatten().to(kInt64);
}

/// Checks the table, and counts a negative padding index from its end.
std::optional<int64_t> padding_row(std::string_view op, const Tensor& weight,
                                   std::optional<int64_t> index) {
  if (weight.dim() != 2) {
    fail<ValueError>("{}: expected a weight of 2 dimensions, not the shape {}", op, weight.sizes());
  }
  if (index && (*index < -weight.size(0) || *index >= weight.size(0))) {
    fail("{}: padding_idx {} is outside the {} rows", op, *index, weight.size(0));
  }
  return index && *index < 0 ? *index + weight.size(0) : index;
}

/// Shortens the named rows of the table, in place, to a norm of at most `limit`.
void limit_norms(const Tensor& weight, const Tensor& indices, double limit, double p) {
  const Widened wide = widening("embedding with max_norm", weight);
  const Tensor table = weight.detach();
  const Tensor rows = table.index_select(0, indices);
  const Tensor length = wide(linalg_vector_norm(rows, p, 1, true));
  const Tensor factors = wide.narrowed(where(length > limit, limit / (length + 1e-7), 1));
  table.scatter_(0, indices.unsqueeze(1).expand_as(rows), rows * factors);
}

Tensor look_up(const Tensor& indices, const Tensor& weight, std::optional<double> max_norm,
               double norm_type, bool scale_grad_by_freq) {
  if (max_norm) {
    limit_norms(weight, indices, *max_norm, norm_type);
  }
  Tensor rows = weight.index_select(0, indices);
  if (!scale_grad_by_freq || !rows.requires_grad()) {
    return rows;
  }
  const Tensor uses = summed_at({weight.size(0)}, 0, indices, ones_like(indices));
  return with_gradient_of(rows, rows / uses.gather(0, indices).unsqueeze(1));
}

/// The bag of each of `count` indices.
Tensor bag_numbers(const Tensor& offsets, int64_t count) {
  const Tensor ends = constant_pad_nd(offsets, {-std::min<int64_t>(offsets.numel(), 1), 1}, count);
  check_values(all(offsets <= ends) & all(offsets.slice(0, 0, 1) == 0),
               "embedding_bag: the offsets must rise from 0 to at most the number of indices");
  return summed_at({count + 1}, 0, offsets, ones_like(offsets)).narrow(0, 0, count).cumsum(0) - 1;
}

/// The first greatest element of each column of each bag's rows, or 0 for an empty bag.
Tensor bag_maxima(const Tensor& rows, const Tensor& bags, IntArrayRef shape) {
  const int64_t count = rows.size(0);
  const Tensor values = rows.detach();
  const Tensor best =
      scattered(full(shape, -INFINITY, values.options()), 0, bags, values, TENON_COMBINE_MAX);
  const Tensor candidates =
      where((values == best.gather(0, bags)) | isnan(values), positions_along(values, 0), count);
  const Tensor winners =
      scattered(full(shape, count, bags.options()), 0, bags, candidates, TENON_COMBINE_MIN);
  return where(winners == count, 0, rows.gather(0, minimum(winners, count - 1)));
}

}  // namespace

/// The rows of `weight` that `input` names. The row `padding_idx` gets no gradient. With
/// `max_norm`, named rows that are longer are first shortened in place. `scale_grad_by_freq`
/// divides a row's gradient by the number of times that it is named.
/// @op functional per_sample
/// @sample [2,3]:index(5) [5,4]
Tensor embedding(const Tensor& input, const Tensor& weight,
                 std::optional<int64_t> padding_idx /*= {}*/,
                 std::optional<double> max_norm /*= {}*/, double norm_type /*= 2*/,
                 bool scale_grad_by_freq /*= false*/, Out out) {
  padding_idx = padding_row("embedding", weight, padding_idx);
  const Tensor indices = flat_indices("embedding", "indices", input);
  Tensor rows = look_up(indices, weight, max_norm, norm_type, scale_grad_by_freq);
  if (padding_idx && rows.requires_grad()) {
    rows = where((indices == *padding_idx).unsqueeze(1), rows.detach(), rows);
  }
  Dims shape = input.sizes();
  shape.push_back(weight.size(1));
  return deliver("embedding", in_shape(std::move(rows), shape), out);
}

/// The "sum", "mean" or "max" of each bag of embeddings, or zeros for an empty bag. The bags are
/// the rows of a matrix `input`, or the runs of a list that start at `offsets`. Indices equal to
/// `padding_idx` belong to no bag.
/// @op functional accuracy=accumulated
/// @sample [3,4]:index(5) [5,3] - - padding_idx=1
/// @sample [2,3]:index(5) [5,4] - [2,3] mode=sum
/// @sample [3,2]:index(6) [6,3] - - mode=max padding_idx=0
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets /*= {}*/,
                     std::optional<double> max_norm /*= {}*/, double norm_type /*= 2*/,
                     bool scale_grad_by_freq /*= false*/, std::string_view mode /*= "mean"*/,
                     const Tensor& per_sample_weights /*= {}*/,
                     bool include_last_offset /*= false*/,
                     std::optional<int64_t> padding_idx /*= {}*/) {
  constexpr std::string_view kName = "embedding_bag";
  const Widened wide = widening(kName, weight);
  padding_idx = padding_row(kName, weight, padding_idx);
  if (mode != "sum" && mode != "mean" && mode != "max") {
    fail<ValueError>(R"({}: the mode is "{}"; expected "sum", "mean" or "max")", kName, mode);
  }
  if (mode == "max" && scale_grad_by_freq) {
    fail<ValueError>(R"({}: the mode "max" does not go with scale_grad_by_freq)", kName);
  }
  if (per_sample_weights.defined() &&
      (mode != "sum" || per_sample_weights.sizes() != input.sizes())) {
    fail<ValueError>(
        R"({}: per_sample_weights need the mode "sum" and the input's shape {}, not "{}" and {})",
        kName, input.sizes(), mode, per_sample_weights.sizes());
  }
  if (offsets.defined() ? input.dim() != 1 || offsets.dim() != 1 : input.dim() != 2) {
    fail<ValueError>(
        "{}: expected a matrix of indices, or a list of them with a list of offsets, not the "
        "shape {} {} offsets",
        kName, input.sizes(), offsets.defined() ? "with" : "without");
  }
  const int64_t bag_count =
      offsets.defined() ? offsets.numel() - (include_last_offset ? 1 : 0) : input.size(0);
  if (bag_count < 0) {
    fail("{}: include_last_offset needs at least one offset", kName);
  }
  const Tensor indices = flat_indices(kName, "indices", input);
  Tensor bags = offsets.defined()
                    ? bag_numbers(flat_indices(kName, "offsets", offsets), indices.numel())
                    : positions_along(input, 0).flatten();
  // One spare bag takes the padding, and whatever lies past the last offset.
  if (padding_idx) {
    bags = where(indices == *padding_idx, bag_count, bags);
  }
  const Dims shape = {bag_count + 1, weight.size(1)};

  Tensor rows = wide(look_up(indices, weight, max_norm, norm_type, scale_grad_by_freq));
  if (per_sample_weights.defined()) {
    rows = rows * wide(per_sample_weights).flatten().unsqueeze(1);
  }
  const Tensor targets = bags.unsqueeze(1).expand_as(rows);
  Tensor result = mode == "max" && rows.numel() != 0 ? bag_maxima(rows, targets, shape)
                                                     : summed_at(shape, 0, targets, rows);
  if (mode == "mean") {
    result = result / maximum(summed_at({shape[0]}, 0, bags, ones_like(bags)), 1).unsqueeze(1);
  }
  return result.narrow(0, 0, bag_count).to(weight.dtype());
}

/// Adds a last dimension of `num_classes`, with 1 at each index and 0 elsewhere. By default there
/// is one class more than the greatest index, which waits for the device.
/// @op functional
/// @sample [2,3]:index(4) num_classes=5
Tensor one_hot(const Tensor& tensor, int64_t num_classes /*= -1*/) {
  if (tensor.dtype() != kInt64) {
    fail<TypeError>("one_hot: the indices are {}; expected int64", tensor.dtype());
  }
  if (num_classes == -1 && tensor.numel() != 0) {
    num_classes = std::max<int64_t>(tensor.max().item<int64_t>(), 0) + 1;
  }
  if (num_classes < 1) {
    fail("one_hot: num_classes is {}; expected 1 or more, or -1 with some indices", num_classes);
  }
  Dims shape = tensor.sizes();
  shape.push_back(num_classes);
  return tensor.new_zeros(shape).scatter_(-1, tensor.unsqueeze(-1), 1);
}

}  // namespace tenon
