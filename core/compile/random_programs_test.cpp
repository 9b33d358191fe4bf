// Seeded random programs give eager's results, gradients and writes.
#include <random>

#include "compile/testing.hpp"

namespace tenon {
namespace {

/// The same seed makes the same calls. Values stay tame, and no step is steep or jumps on a value
/// that a sum in another order could change.
class RandomProgram {
 public:
  RandomProgram(uint32_t seed, std::vector<Tensor> inputs, bool writes)
      : random_(seed), pool_(std::move(inputs)), inputs_(pool_.size()), writes_(writes) {}

  std::vector<Tensor> run() {
    for (int64_t steps = 4 + below(20); steps > 0; --steps) {
      pool_.push_back(step());
    }
    return {pool_.back() * 1, pick() * 2, pick().sum()};
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  /// Mostly a recent one, so that chains form.
  Tensor pick() {
    const int64_t size = std::ssize(pool_);
    return pool_[size - 1 - below(below(3) == 0 ? size : std::min<int64_t>(size, 3))];
  }

  /// One that broadcasts to x's shape.
  Tensor partner_of(const Tensor& x) {
    for (int tries = 0; tries < 6; ++tries) {
      Tensor y = pick();
      bool fits = y.dim() <= x.dim();
      for (int64_t d = 1; fits && d <= y.dim(); ++d) {
        fits = y.size(-d) == 1 || y.size(-d) == x.size(-d);
      }
      if (fits || y.numel() == x.numel()) {
        return fits ? y : y.reshape(x.sizes());
      }
    }
    return arange(x.numel(), x.options()).view(x.sizes()) / x.numel();
  }

  Tensor view_of(const Tensor& x) {
    const int64_t dim = below(x.dim());
    const int64_t size = x.size(dim);
    switch (below(7)) {
      case 0:
        return x.transpose(dim, below(x.dim()));
      case 1:
        return x.slice(dim, below(size), size, 1 + below(2));
      case 2:
        return x.select(dim, below(size));
      case 3:
        return x.chunk(2, dim).back();
      case 4:
        return x.numel() % 2 == 0 ? x.reshape({2, -1}) : x.flatten();
      case 5: {
        std::vector<int64_t> strides(x.strides().begin(), x.strides().end());
        strides[dim] = -strides[dim];
        return x.requires_grad() ? x.flip(dim)
                                 : x.as_strided(x.sizes(), strides,
                                                x.storage_offset() - strides[dim] * (size - 1));
      }
      default:
        return x.dim() < 4 ? stack({x, partner_of(x).expand_as(x)}, dim) : x;
    }
  }

  Tensor reduction_of(const Tensor& x) {
    const int64_t dim = below(x.dim());
    const bool keeps = below(3) != 0;
    switch (below(6)) {
      case 0:
        return x.mean(dim, keeps);
      case 1:
        return x.detach().amax(dim, keeps);
      case 2:
        return x.dim() > 2 ? x.mean({0, -1}, keeps) : x.mean();
      case 3:
        return softmax(x, dim);
      case 4:
        return x - x.mean(dim, true);
      default:
        return x.dim() > 1 ? tanh(x.matmul(x.transpose(-1, -2))) : x.cumsum(0) / x.numel();
    }
  }

  Tensor written(const Tensor& x) {
    const Tensor whole = writes_ && below(2) == 0 ? pool_[below(inputs_)] : (writes_ ? x : x * 1);
    const Tensor part = whole.dim() > 0 && below(2) == 0
                            ? whole.slice(below(whole.dim()), below(2), {}, 1 + below(2))
                            : whole;
    if (part.numel() > 0) {
      const Tensor other = partner_of(part);
      below(3) == 0 ? part.copy_(other) : part.mul_(0.5).add_(other, 0.25);
    }
    return whole;
  }

  Tensor step() {
    const Tensor x = pick();
    switch (below(x.dim() == 0 ? 10 : 16)) {
      case 0:
        return tanh(x);
      case 1:
        return below(2) == 0 ? sigmoid(x) : gelu(x);
      case 2:
        return x * 0.5 + 0.25;
      case 3:
        return x - partner_of(x);
      case 4:
        return sin(x) * partner_of(x);
      case 5: {
        const Tensor y = partner_of(x);
        return x / (y * y + 1);
      }
      case 6:
        return where(arange(x.numel(), x.device()).view(x.sizes()).bitwise_and(2) == 0, x, -1.5);
      case 7:
        return (x.to(x.device().supports(kFloat64) ? kFloat64 : kFloat32) + ones_like(x))
            .to(kFloat32);
      case 8:
      case 9:
        return written(x);
      case 10:
      case 11:
      case 12:
        return view_of(x);
      default:
        return reduction_of(x);
    }
  }

  std::mt19937 random_;
  std::vector<Tensor> pool_;
  int64_t inputs_;
  bool writes_;
};

std::vector<Tensor> program_inputs(uint64_t seed, bool with_grad) {
  manual_seed(seed);
  std::vector<Tensor> inputs = {randn({6}), randn({4, 1}), randn({6, 4}).t(), randn({3, 4, 6})};
  for (const Tensor& input : inputs) {
    input.requires_grad_(with_grad);
  }
  return inputs;
}

/// Returns the number of fused kernels.
int64_t check_program(uint32_t seed, bool with_grad) {
  const Counted f(
      [=](const std::vector<Tensor>& in) { return RandomProgram(seed, in, !with_grad).run(); },
      {.fullgraph = true});
  f(program_inputs(seed, with_grad));
  std::array<std::vector<Tensor>, 2> seen;
  for (const bool compiles : {false, true}) {
    const std::vector<Tensor> inputs = program_inputs(seed + 1, with_grad);
    std::vector<Tensor>& all = seen[compiles ? 1 : 0] = compiles ? f(inputs) : f.eager(inputs);
    const Tensor loss = (all[0] * randn_like(all[0])).sum() + all[1].sum() + all[2];
    if (loss.requires_grad()) {
      loss.backward();
    }
    for (const Tensor& input : inputs) {
      all.insert(all.end(), {input, input.grad()});
    }
  }
  SCOPED_TRACE(::testing::Message() << "seed " << seed << '\n' << f.explain());
  EXPECT_EQ(f.traces(), 1);
  for (size_t i = 0; i < seen[0].size(); ++i) {
    expect_same(seen[1][i], seen[0][i], 1e-4);
    EXPECT_TRUE(i > 2 || seen[1][i].is_contiguous() == seen[0][i].is_contiguous());
  }
  return count_in(f.explain(), "fused[") + count_in(f.explain(), "subgraph[");
}

class RandomPrograms : public ::testing::TestWithParam<std::tuple<const char*, int, bool>> {};

TEST_P(RandomPrograms, AgreeWithEager) {
  const auto [backend, count, fuses] = GetParam();
  const char* const more = std::getenv("TENON_TEST_PROGRAMS");
  const int programs = more != nullptr ? std::stoi(more) : count;
  set_default_device(Device(backend));
  int64_t kernels = 0;
  for (int seed = 0; seed < programs && !HasFailure(); ++seed) {
    kernels += check_program(seed, seed % 2 == 1);
  }
  set_default_device({});
  EXPECT_EQ(kernels > programs, fuses);
}

// The cpu plugin runs a compiler for each.
INSTANTIATE_TEST_SUITE_P(, RandomPrograms,
                         ::testing::Values(std::tuple("sim", 200, true),
                                           std::tuple("cpu", 12, true), std::tuple("npu", 60, true),
                                           std::tuple("reference", 60, false)),
                         [](const auto& test) { return std::get<0>(test.param); });

}  // namespace
}  // namespace tenon
