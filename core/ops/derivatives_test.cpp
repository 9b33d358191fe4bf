// Every op's vjp and jvp, to the second order, against central differences in float64.
#include <set>

#include "dispatch/dispatch.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;
using Function = std::function<Tensor(const std::vector<Tensor>&)>;

/// Between 0.5 and 1.5, where nearly every op is smooth.
Tensor drawn(IntArrayRef shape) { return rand(shape, kDouble) + 0.5; }

/// A leaf, moved to where the op is defined if that is not around 1.
Tensor argument_of(std::string_view op, IntArrayRef shape) {
  const std::set<std::string_view> below_one = {"asin",   "acos",  "atanh",
                                                "erfinv", "logit", "ndtri"};
  const double scale = below_one.contains(op) ? 0.5 : (op == "acosh" ? 3 : 1);
  return (drawn(shape) * scale).requires_grad_();
}

Tensor difference(const Function& f, std::vector<Tensor> at, size_t i, const Tensor& direction) {
  constexpr double kStep = 1e-6;
  const Tensor centre = at[i].detach();
  at[i] = (centre + kStep * direction).requires_grad_();
  const Tensor above = f(at);
  at[i] = (centre - kStep * direction).requires_grad_();
  return (above - f(at)) / (2 * kStep);
}

/// Checks f's gradient by each floating-point argument, and then, `orders` deep, that gradient's.
void check_vjp(const Function& f, const std::vector<Tensor>& at, int orders) {
  const Tensor result = f(at);
  for (size_t i = 0; i < at.size(); ++i) {
    if (!at[i].requires_grad()) {
      continue;
    }
    std::vector<Tensor> with_weights = at;
    with_weights.push_back(drawn(result.sizes()).requires_grad_());
    const Function gradient = [&f, i](const std::vector<Tensor>& x) {
      const Tensor y = f({x.begin(), x.end() - 1});
      const Tensor found =
          y.requires_grad() ? autograd::grad({y}, {x[i]}, {x.back()}, {}, true, true)[0] : Tensor();
      return found.defined() ? found : zeros_like(x[i]);
    };
    const Tensor direction = drawn(at[i].sizes());
    const Tensor expected = (difference(f, at, i, direction) * with_weights.back()).sum();
    EXPECT_TRUE(allclose((gradient(with_weights) * direction).sum(), expected, 1e-6, 1e-6))
        << "input " << i << ", with " << orders << " orders to go";
    // A pass that is not recorded may take a backward op where the one above took a formula.
    if (result.requires_grad()) {
      const Tensor plain =
          autograd::grad({result}, {at[i]}, {with_weights.back()}, true, false, true)[0];
      EXPECT_TRUE(
          allclose(plain.defined() ? plain : zeros_like(at[i]), gradient(with_weights), 1e-9, 1e-9))
          << "input " << i << " without a graph, with " << orders << " orders to go";
    }
    if (orders > 1) {
      check_vjp(gradient, with_weights, orders - 1);
    }
  }
}

class Derivatives : public ::testing::Test {
 protected:
  /// An input that must be int64 holds zeros and ones, and a bool one is mixed too.
  void check(std::string_view name, const Shapes& shapes, Attrs attrs = {},
             IntArrayRef output_shape = {}) {
    const std::vector<const Op*> ops = all_ops();
    const Op& op = **std::ranges::find_if(
        ops, [&](const Op* x) { return x->name == name && x->kind != OpKind::composite; });
    SCOPED_TRACE(name);
    checked_.insert(&op);
    std::vector<Tensor> at;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::optional<DType> fixed = op.inputs[i].dtype;
      at.push_back(fixed ? (drawn(shapes[i]) > 1).to(*fixed) : argument_of(name, shapes[i]));
    }
    const auto run = [&](const std::vector<Tensor>& x, TensorList tangents) {
      const std::vector<TensorRef> inputs(x.begin(), x.end());
      Results results(op.needs_output ? empty(output_shape, kDouble) : Tensor());
      const std::array outputs = {results.data(), &results[1], &results[2]};
      const Call call{op, inputs, attrs, {outputs.data(), op.outputs.size()}};
      dispatch(call);
      return tangents.empty() ? results[0] : jvp(call, tangents);
    };
    const Function f = [&](const std::vector<Tensor>& x) { return run(x, {}); };
    check_vjp(f, at, 2);
    for (size_t i = 0; i < at.size(); ++i) {
      if (at[i].requires_grad()) {
        std::vector<Tensor> tangents(at.size());
        tangents[i] = drawn(at[i].sizes());
        const Tensor found = run(at, tangents);
        const Tensor expected = difference(f, at, i, tangents[i]);
        EXPECT_TRUE(found.sizes() == expected.sizes() && allclose(found, expected, 1e-6, 1e-6))
            << "jvp by input " << i;
      }
    }
  }

  std::set<const Op*> checked_;
};

TEST_F(Derivatives, OfEveryOpAgreeWithDifferences) {
  manual_seed(5);
  const auto list = [](const std::initializer_list<int64_t>& x) { return Attr(IntArrayRef(x)); };
  const auto is_differentiable = [](const Op* op) {
    return std::ranges::any_of(op->derivatives, &Derivative::vjp);
  };
  for (const Op* op : all_ops()) {
    if (op->family == Family::elementwise && op->attrs.empty() && is_differentiable(op)) {
      const Shapes broadcasting = {{2, 3}, {3}, {2, 1}};
      check(op->name, {broadcasting.begin(), broadcasting.begin() + std::ssize(op->inputs)}, {},
            {2, 3});
    }
  }
  for (int combiner = 0; combiner < TENON_COMBINE_REPLACE; ++combiner) {
    check("reduce", {{2, 5, 2}}, {1, combiner});
    check("scan", {{2, 5, 2}}, {1, combiner});
  }
  for (int combiner = 0; combiner <= TENON_COMBINE_REPLACE; ++combiner) {
    check("scatter", {{3, 2}, {4, 2}, {4, 2}}, {0, combiner});
  }
  check("gather", {{3, 2}, {4, 2}}, {0});
  check("sort", {{2, 5}}, {1, true});
  check("matmul", {{2, 2, 3}, {2, 3, 4}});
  check("matmul_bias", {{2, 3}, {3, 4}, {4}});
  for (const std::string name : {"softmax", "log_softmax"}) {
    check(name, {{2, 4}}, {1});
    check(name + "_backward", {{2, 4}, {2, 4}}, {1});
  }
  check("convolution", {{2, 2, 7}, {4, 1, 2}, {4}}, {list({2}), list({1}), list({2}), 2});
  check("convolution_backward_input", {{2, 4, 4}, {4, 1, 2}}, {list({2}), list({1}), list({2}), 2},
        {2, 2, 7});
  check("convolution_backward_weight", {{2, 4, 4}, {2, 2, 7}}, {list({2}), list({1}), list({2}), 2},
        {4, 1, 2});
  check("max_pool", {{2, 2, 7}}, {list({3}), list({2}), list({1}), list({1}), true});
  {
    const PolicyGuard on_host(FallbackPolicy::allow);
    check("inverse", {{2, 1, 1}});
    check("inverse", {{2, 2}});
    check("svd", {{2, 3, 2}});
    check("svd", {{2, 4}});
  }
  check("max_pool_backward", {{2, 2, 4}, {2, 2, 4}},
        {list({3}), list({2}), list({1}), list({1}), true}, {2, 2, 7});
  for (const bool count_padding : {false, true}) {
    check("avg_pool", {{2, 2, 6, 5}},
          {list({3, 4}), list({2, 3}), list({1, 0}), true, count_padding, 0});
    check("avg_pool_backward", {{2, 2, 4, 2}},
          {list({3, 4}), list({2, 3}), list({1, 0}), true, count_padding, 0}, {2, 2, 6, 5});
  }
  check("layer_norm", {{2, 3, 4}, {4}, {4}}, {0.01});
  check("rms_norm", {{2, 3, 4}, {4}}, {0.01});
  check("batch_norm", {{2, 3, 4}, {3}, {3}}, {0.01});
  check("batch_norm_inference", {{2, 3, 4}, {3}, {3}, {3}, {3}}, {0.01});
  for (const bool causal : {false, true}) {
    check("attention", {{2, 4, 3, 2}, {2, 2, 5, 2}, {2, 2, 5, 3}, {2, 4, 3, 5}}, {0.7, causal});
  }
  for (const int ignore_index : {1, -100}) {
    check("cross_entropy", {{6, 3}, {6}}, {ignore_index});
  }
  check("transfer", {{3}}, {false}, {2, 3});
  check("transpose", {{2, 3}}, {0, 1});
  check("permute", {{2, 3, 4}}, {list({2, 0, 1})});
  check("slice", {{2, 5}}, {1, 4, 2, -2});
  check("select", {{2, 5}}, {1, 3});
  check("diagonal", {{3, 2, 4}}, {-1, 2, 0});
  check("unfold", {{2, 7}}, {1, 3, 2});
  check("unfold", {{7, 2}}, {0, 2, 3});
  check("expand", {{3, 1}}, {list({2, 3, 4})});
  check("view", {{2, 3}}, {list({3, 2})});
  check("as_strided", {{6}}, {list({3, 2}), list({1, -1}), 2, list({1}), 0});

  for (const Op* op : all_ops()) {
    EXPECT_EQ(checked_.contains(op), is_differentiable(op)) << op->name;
  }
}

TEST(Definitions, ThereAreAtMostFortyPrimitivesAndEveryOpHasSamples) {
  const std::vector<const Op*> ops = all_ops();
  EXPECT_LE(std::ranges::count(ops, OpKind::primitive, &Op::kind), 40);
  for (const Op* op : ops) {
    EXPECT_TRUE(op->kind == OpKind::core || !op->samples.empty()) << op->name;
  }
}

TEST(Definitions, AShapeRuleNeedsNoElements) {
  // 2^40 elements that are all the same one.
  const Tensor huge = ones({1, 1}).expand({1 << 20, 1 << 20});
  Tensor output;
  Inferred inferred;
  infer({*find_op(TENON_OP_REDUCE), {huge}, {0, TENON_COMBINE_SUM}, {&output}}, inferred);
  EXPECT_EQ(IntArrayRef(inferred.shapes[0]), IntArrayRef({1, 1 << 20}));
  EXPECT_FALSE(output.defined());
}

}  // namespace
}  // namespace tenon::detail
