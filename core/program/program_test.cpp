// Export and its interface in C++. python/tests/test_export.py tries many more functions.
#include "program/program.hpp"

#include <thread>

#include "testing.hpp"

namespace tenon {
namespace {

const Dim kRows{"rows", 1, 100};

ExportedProgram centred() {
  return export_program(
      [](TensorList in) { return std::vector{in[0] - in[0].mean(0), in[0].flatten().flip({0})}; },
      {ones({4, 2})}, {.dynamic_sizes = {{.dim = kRows}}, .output_names = {"centred", "reversed"}});
}

TEST(Export, AModuleKeepsItsNamesAndResults) {
  const nn::Linear layer(2, 3);
  const ExportedProgram program = export_program(
      [&](TensorList in) { return std::vector{relu(layer->forward(in[0]))}; }, {ones({4, 2})},
      {.dynamic_sizes = {{.dim = kRows}}, .parameters = layer->named_parameters()});
  ASSERT_EQ(program.named_parameters().size(), 2);
  EXPECT_EQ(program.named_parameters()[1].first, "bias");
  EXPECT_EQ(values(program.named_parameters()[1].second), values(layer->bias));
  const Tensor x = randn({37, 2});
  for (const char* device : {"sim", "reference"}) {
    EXPECT_THAT(values(program.to(device).run({x})[0]), near(values(relu(layer->forward(x)))));
  }
}

TEST(Export, AViewThatAutogradFollowsIsOnlyItsPart) {
  const auto second_row = [](TensorList in) {
    const AutoGradMode followed(true);
    return std::vector{in[0][1]};
  };
  const ExportedProgram program = export_program(second_row, {ones({2, 2})}, {});
  EXPECT_THAT(values(program.run({matrix()})[0]), ::testing::ElementsAre(3, 4));
}

TEST(Export, TheSignatureHasFormulas) {
  const ExportedProgram program = centred();
  EXPECT_EQ(program.inputs()[0].name, "input_0");
  EXPECT_THAT(program.inputs()[0].shape, ::testing::ElementsAre("rows", "2"));
  EXPECT_EQ(program.outputs()[1].name, "reversed");
  EXPECT_THAT(program.outputs()[1].shape, ::testing::ElementsAre("2*rows"));
}

TEST(Export, ThreadsShareAProgramWhosePlansAreBounded) {
  const ExportedProgram program = centred().to("reference");
  const auto run_many = [&] {
    for (int64_t rows = 1; rows <= 40; ++rows) {
      const Tensor first = program.run({arange(2.0 * rows).view({rows, 2})})[0][0];
      EXPECT_THAT(values(first), near({1.0 - rows, 1.0 - rows}));
    }
  };
  std::thread other(run_many);
  run_many();
  other.join();
  EXPECT_EQ(program.state().cached_plans(), detail::kMostCachedPlans);
}

TEST(Export, WrongOptionsAndCallsAreRefused) {
  const auto with = [](const ExportOptions& options) {
    return [=] {
      export_program([](TensorList in) { return std::vector{in[0]}; }, {ones({4})}, options);
    };
  };
  EXPECT_THAT(with({.dynamic_sizes = {{1, 0, kRows}}}), throws("input 1, and there are 1"));
  EXPECT_THAT(with({.dynamic_sizes = {{0, 1, kRows}}}), throws("no dimension 1"));
  EXPECT_THAT(with({.dynamic_sizes = {{0, 0, kRows}, {0, -1, kRows}}}), throws("given twice"));
  EXPECT_THAT(with({.input_names = {"a", "b"}}), throws("2 input names for 1"));
  EXPECT_THAT(with({.output_names = {""}}), throws("among its outputs is empty"));
  EXPECT_THAT(with({.parameters = {{"w", Tensor()}}}), throws("\"w\" is an undefined tensor"));
  EXPECT_THAT(with({.parameters = {{"w", ones({1})}, {"w", ones({2})}}}), throws("the name \"w\""));
  EXPECT_THAT([] { centred().run({}); }, throws<ValueError>("takes 1 inputs, not 0"));
}

TEST(Export, PartsTooManyToFollowStartAsZeros) {
  const auto even_places = [](TensorList in) {
    const Tensor out = empty({2 * in[0].numel()});
    out.slice(0, 0, INT64_MAX, 2).copy_(in[0]);
    return std::vector{out.sum()};
  };
  EXPECT_THAT([&] { export_program(even_places, {ones({9})}); }, throws("nothing has written"));
  const Tensor many = ones({20000});
  const ExportedProgram program = export_program(even_places, {many}).to("reference");
  full({40000}, 7.0, program.device());
  EXPECT_EQ(values(program.run({many})[0]), Values{20000});
}

}  // namespace
}  // namespace tenon
