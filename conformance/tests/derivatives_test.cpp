// Every op's vjp and jvp, to the second order, against central differences in float64. An op that
// is not named here is checked at its first sample.
#include <set>

#include "cases/samples.hpp"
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
  const Tensor x = drawn(shape) * scale;
  // Far from singular, and with values that lie apart.
  if (op.starts_with("solve") || op.find("_factor") != std::string_view::npos) {
    const Tensor diagonal = x.diagonal(0, -2, -1);
    diagonal.add_(3 * arange(1, diagonal.size(-1) + 1, kDouble));
  }
  return x.requires_grad_();
}

/// An op of symmetric matrices is checked as a function of any matrix's symmetric part.
Tensor as_taken_by(std::string_view op, const Tensor& x) {
  return op == "eigh_factors" || op == "cholesky_factor" ? (x + x.transpose(-2, -1)) / 2 : x;
}

bool varies(const Tensor& x) { return x.defined() && x.requires_grad(); }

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
    if (!varies(at[i])) {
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

/// A leaf from the domain that a sample names.
Tensor argument_of(std::string_view op, const conformance::OperandSpec& input) {
  using conformance::Domain;
  if (input.layout == conformance::Layout::absent) {
    return {};
  }
  if (input.dtype != kDouble) {
    return (drawn(input.shape) > 1).to(input.dtype);
  }
  switch (input.domain) {
    case Domain::unit:
    case Domain::probability:
      return (drawn(input.shape) / 2).requires_grad_();
    case Domain::negative:
      return (-drawn(input.shape)).requires_grad_();
    default:
      return argument_of(op, IntArrayRef(input.shape));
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
    std::vector<Tensor> at;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::optional<DType> fixed = op.inputs[i].dtype;
      at.push_back(fixed ? (drawn(shapes[i]) > 1).to(*fixed)
                         : argument_of(name, IntArrayRef(shapes[i])));
      if (op.inputs[i].name == "offsets") {
        at.back() = arange(shapes[i][0]) * 2;
      }
    }
    check_at(op, at, attrs, output_shape);
  }

  void check_first_sample(const Op& op) {
    const std::vector<conformance::Case> samples = conformance::parse_samples(op, kDouble);
    ASSERT_FALSE(samples.empty()) << op.name << " has no sample, and is not named in this test";
    std::vector<Tensor> at;
    for (const conformance::OperandSpec& input : samples[0].inputs) {
      at.push_back(argument_of(op.name, input));
    }
    check_at(op, at, conformance::AttrValues(op, samples[0]).get(), samples[0].outputs[0].shape);
  }

  void check_at(const Op& op, const std::vector<Tensor>& at, Attrs attrs,
                IntArrayRef output_shape) {
    const std::string_view name = op.name;
    SCOPED_TRACE(name);
    checked_.insert(&op);
    const auto run = [&](std::vector<Tensor> x, TensorList tangents) {
      x[0] = as_taken_by(name, x[0]);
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
      if (varies(at[i])) {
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
    // Those that hide and expose examples make sense only inside vmap, whose tests have them.
    return std::ranges::any_of(op->derivatives, &Derivative::vjp) &&
           !op->name.ends_with("_examples");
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
  check("sort", {{2, 5}}, {1, true});
  check("matmul", {{2, 2, 3}, {2, 3, 4}});
  check("csr_matmul", {{4}, {6}, {6}, {2, 3}});
  check("coo_matmul", {{5}, {5}, {5}, {2, 3}}, {4});
  check("convolution", {{2, 2, 7}, {4, 1, 2}, {4}}, {list({2}), list({1}), list({2}), 2});
  check("convolution_backward_input", {{2, 4, 4}, {4, 1, 2}}, {list({2}), list({1}), list({2}), 2},
        {2, 2, 7});
  check("convolution_backward_weight", {{2, 4, 4}, {2, 2, 7}}, {list({2}), list({1}), list({2}), 2},
        {4, 1, 2});
  check("max_pool", {{2, 2, 7}}, {list({3}), list({2}), list({1}), list({1}), true});
  {
    const PolicyGuard on_host(FallbackPolicy::allow);
    check("fft", {{2, 5, 2}}, {false});
    check("fft", {{2, 4, 2}}, {true});
    check("inverse", {{2, 1, 1}});
    check("inverse", {{2, 2}});
    check("svd_factors", {{2, 3, 2}}, {false});
    check("svd_factors", {{2, 4}}, {true});
    check("qr_factors", {{2, 3, 2}}, {false});
    check("qr_factors", {{2, 4}}, {true});
    check("eigh_factors", {{2, 3, 3}});
    check("cholesky_factor", {{2, 3, 3}});
    check("solve", {{2, 3, 3}, {2, 3, 2}});
    for (const bool upper : {false, true}) {
      check("solve_triangular", {{2, 3, 3}, {2, 3, 2}}, {upper, false});
      check("solve_triangular", {{3, 3}, {3, 1}}, {upper, true});
    }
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

  // core/complex/complex_test.cpp checks these, whose operands or results are complex.
  const std::set<std::string_view> complex = {"complex", "conj", "view_as_complex", "view_as_real"};
  for (const Op* op : all_ops()) {
    const bool named = checked_.contains(op) || complex.contains(op->name);
    if (!named && is_differentiable(op)) {
      check_first_sample(*op);
    }
    EXPECT_TRUE(!named || is_differentiable(op)) << op->name;
  }
}

}  // namespace
}  // namespace tenon::detail
