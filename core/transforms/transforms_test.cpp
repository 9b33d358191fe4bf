// The C++ API. Conformance and the parity tests go through every op.
#include <future>

#include "testing.hpp"

namespace tenon {
namespace {

using func::Tensors;

Tensor cubes(const Tensor& x) { return (x * x * x).sum(); }

TEST(Vmap, MapsEachArgumentAndResultAlongItsOwnDimension) {
  const auto function = [](const Tensor& column, const Tensor& scale) {
    return std::tuple(column * scale, scale + 1);
  };
  const Tensors found = func::vmap(function, {.in_dims = {-1, {}}, .out_dims = {0, {}}})(
      matrix(), tensor({1.0, 10.0}));
  EXPECT_EQ(values(found[0]), Values({1, 30, 2, 40}));
  EXPECT_EQ(values(found[1]), Values({2, 11}));
}

TEST(Vmap, AWrongCallNamesTheArgument) {
  const auto second = [](const Tensor&, const Tensor& y) { return y; };
  EXPECT_THAT([&] { func::vmap(second)(ones({2}), ones({3})); },
              throws<ValueError>("argument 0 has 2 examples in dimension 0, and argument 1 has 3"));
  EXPECT_THAT([&] { func::vmap(second, {.in_dims = {0, 0, 0}})(matrix(), matrix()); },
              throws<ValueError>("in_dims has 3 entries, for 2 arguments"));
  EXPECT_THAT([&] { func::vmap(second)(matrix()); },
              throws<TypeError>("takes 2 tensors, and was given 1"));
  EXPECT_THAT([&] { func::vmap([](const Tensor&) { return Tensor(); })(matrix()); },
              throws<ValueError>("result 0 is an undefined tensor"));
}

TEST(Vmap, ABatchedTensorStaysBatchedOnAnotherThread) {
  const auto elsewhere = [](const Tensor& row) {
    row.device().synchronize();
    return std::async(std::launch::async, [&] { return row.sum(); }).get();
  };
  EXPECT_EQ(values(func::vmap(elsewhere)(matrix())[0]), Values({3, 7}));
}

TEST(Func, DerivativesOfCubesAreThoseOfTheFormula) {
  const Tensor x = tensor({1.0, 2.0});
  EXPECT_EQ(values(func::vmap(func::grad(cubes))(matrix())[0]), Values({3, 12, 27, 48}));
  EXPECT_EQ(values(func::grad_and_value(cubes)(x)[1]), Values({9}));
  EXPECT_EQ(values(func::vjp(cubes, {x}).second(tensor(2.0))[0]), Values({6, 24}));
  EXPECT_EQ(values(func::jvp(cubes, {x}, {tensor({1.0, -1.0})}).second[0]), Values({-9}));
  EXPECT_EQ(values(func::hessian(cubes)(x)[0]), Values({6, 0, 0, 12}));
}

TEST(Func, JacobiansComeByResultAndThenByArgument) {
  const auto function = [](const Tensor& a, const Tensor& x) {
    return Tensors{mv(a, x), x.sum(), x + 1};
  };
  for (const auto transform : {func::jacrev, func::jacfwd}) {
    const Tensors found = transform(function, {.argnums = {1, 0}, .aux = 1, .chunk_size = 2})(
        matrix(), tensor({5.0, 6.0}));
    ASSERT_EQ(found.size(), 5);
    EXPECT_EQ(values(found[0]), Values({1, 2, 3, 4}));
    EXPECT_EQ(values(found[1]), Values({5, 6, 0, 0, 0, 0, 5, 6}));
    EXPECT_EQ(values(found[2]), Values({1, 1}));
    EXPECT_EQ(values(found[3]), Values({0, 0, 0, 0}));
    EXPECT_EQ(values(found[4]), Values({6, 7}));
  }
}

struct Doubling : autograd::Function<Doubling> {
  static Tensor forward(autograd::AutogradContext* /*ctx*/, const Tensor& x) { return x * 2; }
  static Tensors backward(autograd::AutogradContext* /*ctx*/, const Tensors& v) {
    return {v[0] * 2};
  }
  static Tensors jvp(autograd::AutogradContext* /*ctx*/, const Tensors& v) { return {v[0] * 5}; }
};

TEST(Func, ACustomFunctionsOwnJvpIsUsed) {
  const auto function = [](const Tensor& x) { return Doubling::apply(x); };
  EXPECT_EQ(values(func::jacfwd(function)(ones({1}))[0]), Values({5}));
}

TEST(FunctionalCall, DifferentiatesByTheGivenTensorsAndRestoresTheModule) {
  const nn::Linear layer(2, 1);
  const Values own = values(layer->weight);
  const auto loss = [&](const Tensor& weight, const Tensor& x) {
    return func::functional_call(layer, {{"weight", weight}, {"bias", zeros({1})}}, x)
        .square()
        .sum();
  };
  const Tensor found =
      func::vmap(func::grad(loss), {.in_dims = {{}, 0}})(ones({1, 2}), matrix())[0];
  EXPECT_EQ(values(found), Values({6, 12, 42, 56}));
  EXPECT_THAT([&] { loss(ones({1, 3}), matrix()); }, throws<Error>("does not fit"));
  EXPECT_THAT([&] { func::functional_call(layer, {{"scale", ones({1})}}, matrix()); },
              throws<ValueError>("scale is no parameter or buffer"));
  EXPECT_EQ(values(layer->weight), own);
  layer(matrix()).sum().backward();
  EXPECT_EQ(values(layer->weight.grad()), Values({4, 6}));
}

TEST(FunctionalCall, AViewOfAParameterCanStandInForIt) {
  const nn::Linear layer(2, 2);
  func::functional_call(layer, {{"weight", layer->weight.t()}}, tensor({1.0, 2.0}))
      .sum()
      .backward();
  EXPECT_EQ(values(layer->weight.grad()), Values({1, 1, 2, 2}));
}

struct ScaleImpl : nn::Module {
  Tensor forward(const Tensor& x) const {
    return nn::utils::with_per_sample_rule(
        "Scale", {x}, {scale}, [&] { return x * scale; },
        [](TensorList inputs, const Tensor& gradient) { return Tensors{inputs[0] * gradient}; });
  }

  Tensor scale = register_parameter("scale", full({2}, 2.0));
};
TENON_MODULE(Scale);

TEST(PerSampleGradients, BuiltInRulesAndOnesOwnWorkTogether) {
  const Scale scale;
  const nn::Linear head(2, 1);
  head->weight.detach().fill_(3);
  const nn::Sequential model(scale, head);
  nn::utils::call_for_per_sample_grads(model, {}, "mean")(matrix()).mean().backward();
  EXPECT_EQ(values(scale->scale.grad_sample()), Values({3, 6, 9, 12}));
  EXPECT_EQ(values(head->weight.grad_sample()), Values({2, 4, 6, 8}));
  EXPECT_EQ(values(head->bias.grad_sample()), Values({1, 1}));
  EXPECT_FALSE(scale->scale.grad().defined());

  model->zero_grad();
  model(matrix()).sum().backward();
  EXPECT_EQ(values(scale->scale.grad()), Values({12, 18}));
  EXPECT_FALSE(scale->scale.grad_sample().defined());
}

}  // namespace
}  // namespace tenon
