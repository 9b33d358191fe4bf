#include "ops/batched.hpp"

#include "ops/define.hpp"

namespace tenon::detail {
namespace {

/// A write through a view is recorded on its base, which for that must have no level of its own.
Tensor as_view_of(const Tensor& x, const Tensor& alias) {
  Tensor view = make_view(x, alias.sizes(), alias.strides(), impl(alias).offset);
  TensorImpl& made = impl(view);
  made.batch = impl(alias).batch;
  const auto is_kept = [&](const BatchDim& dim) { return find_level(batch_of(view), dim.level); };
  return !made.base.defined() || std::ranges::all_of(batch_of(made.base), is_kept) ? view : alias;
}

const Op hide_op({
    .signature = "hide_examples(x; level: int) -> out",
    .run =
        [](const Call& call) {
          call.out() = as_view_of(call.in(0), hidden(call.in(0), call.integer(0)));
        },
    .derivatives = {{{
        .vjp = [](const Point& at,
                  const Tensor& v) { return expose_dim(v, {at.integer(0), at.input_shape()[0]}); },
        .jvp = [](const Point& at, const Tensor& v) { return hide_dim(v, at.integer(0)); },
    }}},
});

const Op expose_op({
    .signature = "expose_examples(x; level: int, size: int) -> out",
    .run =
        [](const Call& call) {
          const BatchDim dim{call.integer(0), call.integer(1)};
          call.out() = as_view_of(call.in(0), exposed(call.in(0), dim));
        },
    .derivatives = {{{
        .vjp = [](const Point& at, const Tensor& v) { return hide_dim(v, at.integer(0)); },
        .jvp = [](const Point& at,
                  const Tensor& v) { return expose_dim(v, {at.integer(0), at.integer(1)}); },
    }}},
});

/// Inside a vmap that is running, each example has its own gradient of everything.
bool is_summed(const BatchDim& dim, BatchDims of_input) {
  return find_level(of_input, dim.level) == nullptr && !RunningVmap::includes(dim.level);
}

}  // namespace

Tensor hide_dim(const Tensor& x, Level level) { return call(hide_op, {x}, {level}); }

Tensor expose_dim(const Tensor& x, const BatchDim& dim) {
  return call(expose_op, {x}, {dim.level, dim.size});
}

std::vector<BatchDim> levels_of(Inputs tensors) {
  std::vector<BatchDim> levels;
  for (const Tensor& tensor : tensors) {
    merge_levels(levels, tensor.defined() ? batch_of(tensor) : BatchDims());
  }
  return levels;
}

Tensor empty_room_for(Tensor fresh, Inputs values) {
  if (!Batch::any_exists()) [[likely]] {
    return fresh;
  }
  std::vector<BatchDim> levels = levels_of(values);
  merge_levels(levels, batch_of(fresh));
  return levels.size() == batch_of(fresh).size() ? fresh : allocate_for_each(fresh, levels);
}

Tensor room_for(Tensor fresh, Inputs values) {
  if (!Batch::any_exists()) [[likely]] {
    return fresh;
  }
  const Tensor room = empty_room_for(fresh, values);
  return room.is_same(fresh) ? fresh : room.copy_(fresh);
}

Tensor empty_room_for_all(Tensor fresh, TensorList values) {
  for (size_t i = 0; i < values.size() && Batch::any_exists(); ++i) {
    fresh = empty_room_for(std::move(fresh), {values[i]});
  }
  return fresh;
}

Tensor room_for_all(Tensor fresh, TensorList values) {
  for (size_t i = 0; i < values.size() && Batch::any_exists(); ++i) {
    fresh = room_for(std::move(fresh), {values[i]});
  }
  return fresh;
}

Tensor room_for_draws(Tensor fresh) {
  for (const RunningVmap* vmap = RunningVmap::innermost(); vmap != nullptr; vmap = vmap->outer) {
    if (vmap->randomness == func::Randomness::different) {
      fresh = room_for(fresh, {hidden(exposed(fresh, {vmap->level, vmap->size}), vmap->level)});
    }
  }
  return fresh;
}

Tensor summed_over_examples(Tensor gradient, BatchDims of_input) {
  for (const BatchDim& dim : levels_of({gradient})) {
    if (is_summed(dim, of_input)) {
      gradient = expose_dim(gradient, dim).sum(0);
    }
  }
  // One that is the same for all examples must count for each, should it be summed further on.
  for (const BatchDim& dim : of_input) {
    if (find_level(batch_of(gradient), dim.level) == nullptr && !RunningVmap::includes(dim.level)) {
      gradient = hide_dim(expose_dim(gradient, dim), dim.level);
    }
  }
  return gradient;
}

std::pair<Tensor, Tensor> with_examples_along(const Point& at, int64_t dim, Tensor a, Tensor b) {
  if (Batch::any_exists()) [[unlikely]] {
    for (const BatchDim& examples : levels_of({a, b})) {
      if (is_summed(examples, at.input_batch())) {
        for (Tensor* x : {&a, &b}) {
          *x = expose_dim(*x, examples).movedim(0, dim).flatten(dim, dim + 1);
        }
      }
    }
  }
  return {std::move(a), std::move(b)};
}

}  // namespace tenon::detail
