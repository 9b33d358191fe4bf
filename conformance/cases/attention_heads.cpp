// Attention at the widths that models have, over several tiles of rows and of keys. Kernels keep
// their fastest paths for such calls, and no variation of a small sample reaches them.
#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

struct Heads {
  int64_t batches, heads, groups, rows, keys, key_width, value_width;
  bool causal;
  Level level = Level::standard;
  bool masked = false;
};

constexpr Heads kHeads[] = {
    {1, 2, 1, 131, 131, 64, 64, true},
    {1, 1, 1, 67, 259, 128, 128, false},
    {1, 1, 1, 259, 67, 80, 40, true},
    {1, 1, 1, 131, 131, 64, 64, false, Level::standard, true},
    // More tiles of lines than a pipeline has stages.
    {1, 2, 1, 643, 643, 64, 64, true, Level::full},
    {1, 1, 1, 515, 643, 128, 128, true, Level::full},
    {1, 2, 2, 512, 512, 128, 128, false, Level::full},
    {2, 1, 1, 1, 1027, 96, 96, false, Level::full},
    // More tiles than a device has processors.
    {5, 22, 22, 259, 259, 8, 8, true, Level::full},
    {3, 94, 94, 35, 35, 72, 72, false, Level::full},
};

std::string sample_of(const Heads& x, bool backward) {
  const auto of_rows = [&](int64_t width) {
    return fmt::format("[{},{},{},{}]", x.batches, x.heads, x.rows, width);
  };
  const auto of_keys = [&](int64_t width) {
    return fmt::format("[{},{},{},{}]", x.batches, x.groups, x.keys, width);
  };
  std::string inputs =
      fmt::format("{}:unit {}:unit {} {}", of_rows(x.key_width), of_keys(x.key_width),
                  of_keys(x.value_width), x.masked ? of_rows(x.keys) + ":mask" : "-");
  if (backward) {
    inputs = fmt::format("{0} {1} {0} {2}:positive", of_rows(x.value_width), inputs, of_rows(1));
  }
  return fmt::format("{} scale=0.125 causal={}", inputs, x.causal);
}

}  // namespace

void add_model_heads(const Variations& cases) {
  const bool backward = cases.op.id == TENON_OP_ATTENTION_BACKWARD;
  if (!backward && cases.op.id != TENON_OP_ATTENTION) {
    return;
  }
  for (const Heads& x : kHeads) {
    const Case c = with_given_outputs(parse_sample(cases.op, cases.dtype, sample_of(x, backward)));
    const std::string name = fmt::format("heads{}x{}x{}x{}{}", x.batches * x.heads, x.rows, x.keys,
                                         x.key_width, x.masked ? "_masked" : "");
    cases.add(name, at_level(x.level, c));
    cases.add_mixed(name + "_mixed", at_level(Level::full, c));
  }
}

}  // namespace tenon::conformance
