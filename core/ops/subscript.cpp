// x[...] and x[...] = value. Integers, slices, None and the ellipsis make a view; the dimensions of
// it that tensors index are then merged into one, for a single gather or scatter.
#include <tenon/indexing.hpp>

#include "dispatch/outputs.hpp"
#include "ops/positions.hpp"

namespace tenon {
namespace {

using indexing::TensorIndex;

bool is_mask(const Tensor& index) { return index.dtype() == kBool || index.dtype() == kUInt8; }

/// A tensor that indexes a view from `dim` on: one dimension, or as many as a mask has.
struct Pick {
  int64_t dim;
  Tensor index;

  int64_t count() const { return is_mask(index) ? index.dim() : 1; }
};

/// What the indices leave to do, once all that can be a view is one.
class Subscript {
 public:
  /// But in index_put, an integer tensor of no dimensions counts as its value.
  enum Use : uint8_t { read, write, put };

  Subscript(const Tensor& self, std::span<const TensorIndex> indices, Use use)
      : view(self), use_(use) {
    int64_t unnamed = self.dim();
    int64_t ellipses = 0;
    for (const TensorIndex& index : indices) {
      if (const auto* tensor = index.as<Tensor>()) {
        unnamed -= is_mask(*tensor) ? tensor->dim() : 1;
      }
      unnamed -= index.as<int64_t>() != nullptr || index.as<indexing::Slice>() != nullptr ? 1 : 0;
      ellipses += index.as<indexing::EllipsisType>() != nullptr ? 1 : 0;
    }
    if (unnamed < 0) {
      fail<IndexError>("index: {} indices are too many for the shape {}", self.dim() - unnamed,
                       self.sizes());
    }
    if (ellipses > 1) {
      fail<IndexError>("index: there can be one ellipsis, not {}", ellipses);
    }
    for (const TensorIndex& index : indices) {
      apply(index, unnamed);
    }
  }

  Tensor view;
  std::vector<Pick> picks;

 private:
  void apply(const TensorIndex& index, int64_t unnamed) {
    if (const auto* integer = index.as<int64_t>()) {
      view = view.select(dim_, *integer);
    } else if (const auto* slice = index.as<indexing::Slice>()) {
      if (slice->start() || slice->stop() || slice->step() != 1) {
        view = view.slice(dim_, slice->start(), slice->stop(), slice->step());
      }
      ++dim_;
    } else if (const auto* truth = index.as<bool>()) {
      pick(full({}, *truth, view.device()));
    } else if (const auto* tensor = index.as<Tensor>()) {
      const bool selects = use_ != put && tensor->dim() == 0 && !is_mask(*tensor) &&
                           contains(dtypes::integer, tensor->dtype());
      if (selects && !is_batched(*tensor)) {
        view = view.select(dim_, tensor->item<int64_t>());
      } else if (selects && use_ == read) {
        // Under vmap each example has a value of its own, so no view will do.
        const Tensor position = sent_to(*tensor, view.device()).to(kInt64).view({1});
        view = view.index_select(dim_, wrapped(position, view.size(dim_))).squeeze(dim_);
      } else {
        pick(sent_to(*tensor, view.device()));
      }
    } else if (index.as<indexing::EllipsisType>() != nullptr) {
      dim_ += unnamed;
    } else {
      view = view.unsqueeze(dim_++);
    }
  }

  void pick(Tensor index) {
    if (!is_mask(index)) {
      if (index.dtype() != kInt64 && index.dtype() != kInt32) {
        fail<IndexError>(
            "index: a tensor among the indices must be int64, int32, bool or uint8, not {}",
            index.dtype());
      }
    } else if (index.dim() == 0) {
      view = view.unsqueeze(dim_);
      index = index.view({1});
    } else if (index.sizes() != view.sizes().slice(dim_, index.dim())) {
      fail<IndexError>("index: a mask of the shape {} does not fit the shape {} from dimension {}",
                       index.sizes(), view.sizes(), dim_);
    }
    dim_ += picks.emplace_back(dim_, std::move(index)).count();
  }

  Use use_;
  int64_t dim_ = 0;
};

/// The picks as row-major positions in the dimensions that they index.
struct Selection {
  /// Without `checked`, positions that the gather itself will check are left to it.
  Selection(const Subscript& subscript, bool checked) {
    const Tensor& view = subscript.view;
    Dims picked;
    std::vector<Tensor> parts;
    Dims broadcast;
    for (const Pick& pick : subscript.picks) {
      for (int64_t d = 0; d < pick.count(); ++d) {
        picked.push_back(pick.dim + d);
      }
      parts.push_back(is_mask(pick.index) ? nonzero_positions(pick.index) : pick.index.to(kInt64));
      try {
        broadcast = broadcast_shapes("index", broadcast, parts.back().sizes());
      } catch (const Error& error) {
        throw IndexError(error.what());
      }
    }
    // Dimensions that are not neighbours have no one place, and go to the front.
    const bool adjacent = picked.back() - picked[0] + 1 == std::ssize(picked);
    first = adjacent ? picked[0] : 0;
    last = first + std::ssize(picked) - 1;
    ordered = adjacent ? view : view.movedim(picked, first_dims(picked.size()));
    shape = ordered.sizes().slice(0, first);
    shape.append(broadcast);
    shape.append(ordered.sizes().slice(last + 1));

    for (size_t i = 0; i < parts.size(); ++i) {
      const Pick& pick = subscript.picks[i];
      const int64_t size = product(view.sizes().slice(pick.dim, pick.count()));
      if (!is_mask(pick.index) && product(broadcast) != 0) {
        parts[i] = wrapped(parts[i], size);
        if (checked || parts.size() > 1 || view.numel() == 0) {
          check_range(parts[i], size);
        }
      }
      positions = i == 0 ? parts[i] : positions * size + parts[i];
    }
    positions = positions.flatten();
  }

  /// The view, with the picked dimensions together from `first` to `last`.
  Tensor ordered;
  int64_t first;
  int64_t last;
  Tensor positions;
  /// Of x[...].
  Dims shape;

  Tensor merged() const { return first == last ? ordered : ordered.flatten(first, last); }
};

/// `value` without the leading dimensions that `shape` lacks. Throws unless it broadcasts to it.
Tensor fitted(const Tensor& value, IntArrayRef shape) {
  IntArrayRef sizes = value.sizes();
  while (sizes.size() > shape.size() && sizes[0] == 1) {
    sizes = sizes.slice(1);
  }
  if (broadcast_shapes("index_put_", sizes, shape) != shape) {
    fail("index_put_: cannot broadcast a value of the shape {} to {}", value.sizes(), shape);
  }
  return sizes == value.sizes() ? value : value.view(sizes);
}

void assign(const Subscript& subscript, const Tensor& given, bool accumulate) {
  const Tensor& view = subscript.view;
  const bool is_single = is_number(given) || given.numel() == 1;
  if (!is_single && given.dtype() != view.dtype()) {
    fail<TypeError>("index_put_: cannot put {} among {}; convert it with to()", given.dtype(),
                    view.dtype());
  }
  check_writable("index_put_", view);
  const Tensor value = sent_to(as_tensor(given, view), view.device());
  const Pick& pick = subscript.picks[0];
  if (is_single && !accumulate && subscript.picks.size() == 1 && is_mask(pick.index)) {
    // This way nothing waits for the count of elements.
    Dims shape = pick.index.sizes();
    shape.append(Dims(view.dim() - pick.dim - pick.count(), 1));
    where(pick.index.to(kBool).view(shape), value.view({}), view, in_place(view));
    return;
  }
  const Selection selection(subscript, true);
  const Tensor merged = selection.merged();
  const Tensor index = spread_along(selection.positions, merged.sizes(), selection.first);
  const Tensor source =
      fitted(value, selection.shape).expand(selection.shape).reshape(index.sizes());
  scattered(merged, selection.first, index, source,
            combiner_for(view.dtype(), accumulate ? TENON_COMBINE_SUM : TENON_COMBINE_REPLACE),
            in_place(merged));
  if (impl(merged).storage.get() != impl(view).storage.get()) {
    selection.ordered.copy_(merged.view(selection.ordered.sizes()));
  }
}

}  // namespace

Tensor index(const Tensor& self, std::span<const TensorIndex> indices) {
  const Subscript subscript(self, indices, Subscript::read);
  if (subscript.picks.empty()) {
    return subscript.view.is_same(self) ? alias(self) : subscript.view;
  }
  const Selection selection(subscript, false);
  return in_shape(selection.merged().index_select(selection.first, selection.positions),
                  selection.shape);
}

const Tensor& index_put_(const Tensor& self, std::span<const TensorIndex> indices,
                         const Operand& value) {
  const Subscript subscript(self, indices, Subscript::write);
  if (!subscript.picks.empty()) {
    assign(subscript, *value, false);
  } else if (is_number(*value)) {
    subscript.view.fill_(number_value(*value));
  } else {
    subscript.view.copy_(fitted(*value, subscript.view.sizes()));
  }
  return self;
}

Tensor Tensor::index(std::initializer_list<TensorIndex> indices) const {
  return tenon::index(*this, indices);
}

const Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices,
                                 const Tensor& value) const {
  return tenon::index_put_(*this, indices, value);
}

const Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices, Scalar value) const {
  return tenon::index_put_(*this, indices, value);
}

/// `self` after self[indices] = values, or after adding them. An undefined index takes all of its
/// dimension.
/// @op method in_place accuracy=accumulated autocast=widest sized_by=indices
/// @sample [4,5] [3] [3]:index(4) [2,1]:index(5) accumulate=true
/// @sample [4,5] [5] [4]:bool
Tensor index_put(const Tensor& self, TensorList indices, const Tensor& values,
                 bool accumulate /*= false*/, Out out) {
  std::vector<TensorIndex> entries;
  for (const Tensor& index : indices) {
    entries.push_back(index.defined() ? TensorIndex(index) : TensorIndex(indexing::Slice()));
  }
  const bool direct = out && out.tensor->is_same(self);
  Tensor result = direct ? self : room_for_all(room_for(self.clone(), {values}), indices);
  const Subscript subscript(result, entries, Subscript::put);
  if (subscript.picks.empty()) {
    fail<IndexError>("index_put: expected at least one index");
  }
  assign(subscript, values, accumulate);
  return direct ? result : deliver("index_put", std::move(result), out);
}

}  // namespace tenon
