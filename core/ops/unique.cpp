// The distinct elements or slices of a tensor. No NaN equals another. As the results' shapes depend
// on the values, these functions wait for the current stream.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// Whether each row of a matrix, element by element, differs from the one above. The first does.
Tensor differs_from_previous(const Tensor& rows) {
  const Tensor position = positions_along(rows, 0);
  return (position == 0) | (rows != rows.gather(0, relu(position - 1)));
}

/// For each element, how many distinct values of its column are below it.
Tensor ranks_in_columns(const Tensor& rows) {
  const auto [sorted, order] = sort(rows, 0);
  return zeros_like(order).scatter_(0, order, cumsum(differs_from_previous(sorted), 0) - 1);
}

/// The order that sorts a matrix's rows as words. Each round merges pairs of columns into one key.
Tensor lexical_order(Tensor keys) {
  while (keys.size(1) > 1) {
    const Tensor ranks = ranks_in_columns(keys);
    const int64_t width = keys.size(1);
    keys = ranks.slice(1, 0, width, 2) * keys.size(0);
    keys.narrow(1, 0, width / 2).add_(ranks.slice(1, 1, width, 2));
  }
  return argsort(keys.select(1, 0));
}

std::vector<Tensor> distinct(std::string_view op, const Tensor& self, bool sorts,
                             bool return_inverse, bool return_counts, std::optional<int64_t> dim) {
  const WithoutLayers unrecorded(kAutogradLayer);
  const Tensor x = dim ? self : self.flatten();
  const int64_t along = wrap_dim(op, dim.value_or(0), x.dim());
  if (x.dim() == 0 || (x.numel() == 0 && x.size(along) != 0)) {
    fail("{}: the shape {} has no slices with elements along dimension {}", op, x.sizes(), along);
  }
  const int64_t count = x.size(along);
  const Tensor rows = x.movedim(along, 0).reshape({count, count == 0 ? 1 : x.numel() / count});
  const Tensor order = sorts ? lexical_order(rows) : arange(count, x.device());
  const Tensor is_new = any(differs_from_previous(rows.index_select(0, order)), 1);
  const Tensor firsts = masked_select(order, is_new);
  const Tensor group = cumsum(is_new, 0) - 1;

  std::vector<Tensor> results = {x.index_select(along, firsts)};
  if (return_inverse) {
    Tensor inverse = zeros_like(order).scatter_(0, order, group);
    results.push_back(dim ? inverse : in_shape(std::move(inverse), self.sizes()));
  }
  if (return_counts) {
    results.push_back(summed_at(firsts.sizes(), 0, group, ones_like(group)));
  }
  return results;
}

}  // namespace

/// The distinct elements, or slices along `dim`, always in ascending order. Then, if they are asked
/// for, the position in that of each of the input's, and how often each occurs.
/// @op functional
std::vector<Tensor> unique(const Tensor& self, bool sorted /*= true*/,
                           bool return_inverse /*= false*/, bool return_counts /*= false*/,
                           std::optional<int64_t> dim /*= {}*/) {
  std::ignore = sorted;
  return distinct("unique", self, true, return_inverse, return_counts, dim);
}

/// As unique, but only neighbours are compared, and the order stays.
/// @op functional
std::vector<Tensor> unique_consecutive(const Tensor& self, bool return_inverse /*= false*/,
                                       bool return_counts /*= false*/,
                                       std::optional<int64_t> dim /*= {}*/) {
  return distinct("unique_consecutive", self, false, return_inverse, return_counts, dim);
}

}  // namespace tenon
