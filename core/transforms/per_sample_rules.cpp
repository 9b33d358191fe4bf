// The per-sample gradients of the built-in layers. Under autocast, x may be wider than the
// gradient.
#include "ops/forms.hpp"
#include "transforms/per_sample.hpp"

namespace tenon::detail {
namespace {

/// Each example's elements as [examples, before, `size`, after], where `size` stands for the
/// dimensions from `first` up to `end`.
Tensor around(const Tensor& x, int64_t first, int64_t end) {
  const IntArrayRef shape = x.sizes();
  return x.reshape({shape[0], product(shape.slice(1, first - 1)),
                    product(shape.slice(first, end - first)), product(shape.slice(end))});
}

/// Each example's sum over all dimensions but those, in the shape [examples, those...].
Tensor sums_keeping(const Tensor& x, int64_t first, int64_t end) {
  Dims shape = x.sizes().slice(first, end - first);
  shape.insert(0, x.size(0));
  return in_shape(around(x, first, end).sum({1, 3}), shape);
}

void expect_batch(const Call& call, int64_t rank_of_example) {
  if (call.in(0).dim() <= rank_of_example) {
    fail("per-sample gradients: {} got the shape {}, which is one example and no batch",
         call.op.name, call.in(0).sizes());
  }
}

std::optional<LayerRule> of_linear(const Call& call) {
  const Tensor& weight = call.in(1);
  const Tensor& bias = call.in(2);
  if (weight.dim() != 2 || (bias.defined() && bias.sizes() != weight.sizes().slice(0, 1))) {
    return std::nullopt;
  }
  expect_batch(call, 1);
  return {{{1, 2}, [](size_t i, const Tensor& x, const Tensor& gradient) {
             const int64_t last = x.dim() - 1;
             if (i == 1) {
               return sums_keeping(gradient, last, last + 1);
             }
             const Tensor rows = around(conj(x).to(gradient.dtype()), last, last + 1).squeeze(3);
             const Tensor columns = around(gradient, last, last + 1).squeeze(3).transpose(1, 2);
             return rows.size(1) == 1 ? columns * rows : bmm(columns, rows);
           }}};
}

LayerRule of_convolution(const Call& call) {
  const std::array lists = {Dims(call.list(0)), Dims(call.list(1)), Dims(call.list(2))};
  const int64_t groups = call.integer(3);
  const Dims shape = call.in(1).sizes();
  return {
      {1, 2}, [=](size_t i, const Tensor& x, const Tensor& gradient) {
        if (i == 1) {
          return sums_keeping(gradient, 1, 2);
        }
        // The same call as under vmap, on batches of one.
        static const Op& by_weight = *find_op(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT);
        const RunningVmap each(x.size(0), func::Randomness::error);
        const auto alone = [&](const Tensor& all) { return hidden(all.unsqueeze(1), each.level); };
        const Tensor result = empty(shape, gradient.options());
        detail::call(by_weight, {alone(gradient), alone(x.to(gradient.dtype()))},
                     {Attr(lists[0]), Attr(lists[1]), Attr(lists[2]), groups}, in_place(result));
        return exposed(result, {each.level, each.size});
      }};
}

LayerRule of_embedding(const Call& call) {
  expect_batch(call, 0);
  const Dims shape = call.in(1).sizes();
  const auto padding = unbox<std::optional<int64_t>>(call.attrs[0]);
  const bool by_frequency = unbox<bool>(call.attrs[3]);
  return {{1}, [=](size_t /*i*/, const Tensor& x, const Tensor& gradient) {
            const Tensor tokens = around(x, 1, x.dim()).squeeze({1, 3}).to(kInt64).unsqueeze(2);
            Tensor rows = gradient.reshape({x.size(0), tokens.size(1), shape[1]});
            if (by_frequency) {
              const Tensor uses = summed_at({x.size(0), shape[0], 1}, 1, tokens, ones_like(tokens));
              rows = rows / uses.gather(1, tokens);
            }
            Tensor tables =
                summed_at({x.size(0), shape[0], shape[1]}, 1, tokens.expand_as(rows), rows);
            if (padding) {
              tables.select(1, *padding).zero_();
            }
            return tables;
          }};
}

/// A norm whose weight and bias lie along some dimensions of its result. `plain` is the norm
/// without them, and `first` counts from the end if it is negative.
template <class Plain>
LayerRule of_norm(std::vector<size_t> parameters, int64_t first, int64_t count,
                  const Plain& plain) {
  return {std::move(parameters), [=](size_t i, const Tensor& x, const Tensor& gradient) {
            const int64_t start = first < 0 ? first + x.dim() : first;
            const Tensor wide = gradient.to(widened(gradient.dtype()));
            return sums_keeping(i == 0 ? wide * plain(x.to(wide.dtype())) : wide, start,
                                start + count);
          }};
}

LayerRule of_norm_of_lines(const Call& call) {
  const Dims shape = call.list(0);
  const int64_t count = std::ssize(shape);
  expect_batch(call, count);
  const auto eps = unbox<std::optional<double>>(call.attrs[1]);
  if (call.op.name == "rms_norm") {
    return of_norm({1}, -count, count,
                   [=](const Tensor& x) { return rms_norm(x, shape, {}, eps); });
  }
  return of_norm({1, 2}, -count, count,
                 [=](const Tensor& x) { return layer_norm(x, shape, {}, {}, eps.value_or(0)); });
}

LayerRule of_group_norm(const Call& call) {
  const int64_t groups = call.integer(0);
  const auto eps = unbox<double>(call.attrs[1]);
  return of_norm({1, 2}, 1, 1, [=](const Tensor& x) { return group_norm(x, groups, {}, {}, eps); });
}

LayerRule of_instance_norm(const Call& call) {
  const bool measures = unbox<bool>(call.attrs[0]);
  const auto eps = unbox<double>(call.attrs[2]);
  const auto kept = [&](size_t i) {
    return measures || !call.in(i).defined() ? Tensor() : call.in(i).detach().clone();
  };
  return of_norm({3, 4}, 1, 1, [=, mean = kept(1), variance = kept(2)](const Tensor& x) {
    return instance_norm(x, mean, variance, {}, {}, measures, 0, eps);
  });
}

}  // namespace

std::optional<LayerRule> rule_for(const Call& call) {
  const std::string_view name = call.op.kind == OpKind::composite ? call.op.name : "";
  if (call.op.id == TENON_OP_CONVOLUTION) {
    return of_convolution(call);
  }
  if (name == "linear") {
    return of_linear(call);
  }
  if (name == "embedding") {
    return of_embedding(call);
  }
  if (name == "layer_norm" || name == "rms_norm") {
    return of_norm_of_lines(call);
  }
  if (name == "group_norm") {
    return of_group_norm(call);
  }
  return name == "instance_norm" ? std::optional(of_instance_norm(call)) : std::nullopt;
}

}  // namespace tenon::detail
