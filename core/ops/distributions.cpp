// Random tensors of other distributions and shapes, built on those in random.cpp. The gradient by a
// distribution's parameters is zero.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"
#include "ops/integer_range.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

/// Uniform in [0, 1) and of `like`'s shape, as fine as float32 at least.
Tensor fractions_for(const Tensor& like) {
  return rand(like.sizes(), like.options().dtype(widened(real_dtype({like}))));
}

/// Exponential with rate 1, and never 0.
Tensor waiting_times_for(const Tensor& like) {
  const Tensor u = fractions_for(like);
  return -log1p(-maximum(u, u.dtype() == kFloat64 ? 0x1p-54 : 0x1p-25));
}

/// A tensor laid out as empty_like would, after `draw` has filled it.
template <class Draw>
Tensor drawn_like(const Tensor& self, const TensorOptions& options, MemoryFormat format,
                  Draw draw) {
  const Tensor result = empty_like(self, options.requires_grad(false), format);
  const Tensor drawn = draw(result.sizes(), result.options());
  return empty_room_for(result, {drawn}).copy_(drawn).requires_grad_(options.requires_grad());
}

/// The end of the run of integers from 0 that `x` holds, as far as an int64 can state it.
int64_t end_of_integers(const Tensor& x) {
  const DType dtype = x.dtype() == kInt64 && narrows_int64(x.device()) ? kInt32 : x.dtype();
  if (is_carried(dtype)) {
    fail<TypeError>("random_ does not take {}", dtype);
  }
  constexpr std::array<int64_t, kAllDTypes.size()> kEnds = {
      2,         1 << 8,        1 << 7,       1 << 15,       1LL << 31,
      INT64_MAX, (1 << 11) + 1, (1 << 8) + 1, (1 << 24) + 1, (1LL << 53) + 1};
  return kEnds[static_cast<size_t>(dtype)];
}

Tensor normal_about(const Tensor& mean, const Tensor& deviation) {
  const DType dtype = result_type({mean, deviation});
  require_floating("normal", dtype);
  const auto [centre, spread] = both_as("normal", widened(dtype), mean, deviation);
  check_values(spread >= 0, "normal: a standard deviation is negative or NaN");
  const Dims shape = broadcast_shapes("normal", centre.sizes(), spread.sizes());
  const Tensor& larger = centre.dim() >= spread.dim() ? centre : spread;
  Tensor result = (randn(shape, larger.options()) * spread + centre).to(dtype);
  // A tensor that is overwritten stays in the graph, with a gradient of zero.
  if (result.requires_grad()) {
    return result.clone().copy_(result.detach());
  }
  return result;
}

}  // namespace

/// @op random
Tensor rand_like(const Tensor& self, const TensorOptions& options /*= {}*/,
                 MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return drawn_like(self, options, memory_format,
                    [](IntArrayRef size, const TensorOptions& own) { return rand(size, own); });
}

/// @op random
Tensor randn_like(const Tensor& self, const TensorOptions& options /*= {}*/,
                  MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return drawn_like(self, options, memory_format,
                    [](IntArrayRef size, const TensorOptions& own) { return randn(size, own); });
}

/// @op random
Tensor randint_like(const Tensor& self, int64_t low, int64_t high,
                    const TensorOptions& options /*= {}*/,
                    MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return drawn_like(self, options, memory_format, [=](IntArrayRef size, const TensorOptions& own) {
    return randint(low, high, size, own);
  });
}

/// @op random
Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options /*= {}*/,
                    MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return randint_like(self, 0, high, options, memory_format);
}

/// Integers from `from` up to, but not including, `to`: by default, as far as the dtype has all.
/// @op method_only random
const Tensor& random_(const Tensor& self, int64_t from, std::optional<int64_t> to) {
  return self.copy_(
      randint(from, to.value_or(end_of_integers(self)), self.sizes(), self.options()));
}

/// @op method_only random
const Tensor& random_(const Tensor& self, std::optional<int64_t> to /*= {}*/) {
  return random_(self, 0, to);
}

/// 1 with probability `p`, and otherwise 0.
/// @op method_only random
const Tensor& bernoulli_(const Tensor& self, const Tensor& p) {
  require_floating("bernoulli", p.dtype());
  const Tensor chance = p.detach().to(self.device(), widened(p.dtype())).expand_as(self);
  check_values((chance >= 0) & (chance <= 1), "bernoulli: a probability is not from 0 to 1");
  return self.copy_(fractions_for(chance) < chance);
}

/// @op method_only random
const Tensor& bernoulli_(const Tensor& self, double p /*= 0.5*/) {
  if (!(p >= 0 && p <= 1)) {
    fail("bernoulli: the probability is {}; expected 0 to 1", p);
  }
  return self.copy_(fractions_for(self) < p);
}

/// 1 with each element's probability, and otherwise 0.
/// @op method out random
Tensor bernoulli(const Tensor& self) { return room_for_draws(self.clone()).bernoulli_(self); }

/// @op method random
Tensor bernoulli(const Tensor& self, double p) {
  return room_for_draws(empty_like(self)).bernoulli_(p);
}

/// Normal, in the shape that the parameters broadcast to.
/// @op out random
Tensor normal(const Operand& mean, const Operand& std) { return normal_about(*mean, *std); }

/// With a standard deviation of 1.
/// @op out random
Tensor normal(const Tensor& mean) { return normal(mean, 1); }

/// @op random
Tensor normal(double mean, double std, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return room_for_draws(empty(size, options.requires_grad(false)))
      .normal_(mean, std)
      .requires_grad_(options.requires_grad());
}

/// The density is lambd * exp(-lambd * x).
/// @op method_only random
const Tensor& exponential_(const Tensor& self, double lambd /*= 1*/) {
  require_floating("exponential_", self.dtype());
  if (!(lambd > 0)) {
    fail("exponential_: the rate is {}; expected more than 0", lambd);
  }
  return self.copy_(waiting_times_for(self) / lambd);
}

/// The number of trials up to the first success, each with probability `p`.
/// @op method_only random
const Tensor& geometric_(const Tensor& self, double p) {
  refuse_bool("geometric_", self.dtype());
  if (!(p > 0 && p < 1)) {
    fail("geometric_: the probability is {}; expected more than 0 and less than 1", p);
  }
  return self.copy_(ceil(waiting_times_for(self) / -std::log1p(-p)));
}

/// Half of the values are within `sigma` of the median.
/// @op method_only random
const Tensor& cauchy_(const Tensor& self, double median /*= 0*/, double sigma /*= 1*/) {
  require_floating("cauchy_", self.dtype());
  if (!(sigma > 0)) {
    fail("cauchy_: sigma is {}; expected more than 0", sigma);
  }
  return self.copy_(median + sigma * tan((fractions_for(self) - 0.5) * std::numbers::pi));
}

/// The logarithms are normal, with this mean and standard deviation.
/// @op method_only random
const Tensor& log_normal_(const Tensor& self, double mean /*= 1*/, double std /*= 2*/) {
  require_floating("log_normal_", self.dtype());
  if (!(std > 0)) {
    fail("log_normal_: the standard deviation is {}; expected more than 0", std);
  }
  const TensorOptions wide = self.options().dtype(widened(self.dtype()));
  return self.copy_(exp(normal(mean, std, self.sizes(), wide)));
}

/// Positions in each row, drawn in proportion to its weights.
/// @op method out random
Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement /*= false*/) {
  require_floating("multinomial", self.dtype());
  if (self.dim() < 1 || self.dim() > 2 || self.size(-1) == 0 || num_samples < 1 ||
      (!replacement && num_samples > self.size(-1))) {
    fail("multinomial: cannot draw {} from weights of the shape {} {} replacement", num_samples,
         self.sizes(), replacement ? "with" : "without");
  }
  const Tensor given = Widened(self.dtype())(self.detach());
  const Tensor greatest = amax(given, -1, true);
  check_values((amin(given, -1, true) >= 0) & (greatest > 0) & (greatest < INFINITY),
               "multinomial: weights must be finite, not negative, and not all zero in a row");
  const Tensor weights = given / greatest;
  if (num_samples == 1 || !replacement) {
    // A race, in which each position's time is exponential with its weight as the rate.
    const Tensor speeds = weights / waiting_times_for(weights);
    return num_samples == 1 ? argmax(speeds, -1, true) : std::get<1>(topk(speeds, num_samples));
  }
  // A scan may add in any order. Its running maximum cannot step at a weight of zero.
  const Tensor ends = std::get<0>(cummax(where(weights > 0, cumsum(weights, -1), 0), -1));
  const Tensor u = rand(Dims(self.sizes()).with(self.dim() - 1, num_samples), weights.options());
  return searchsorted(ends, (1 - u) * ends.narrow(-1, self.size(-1) - 1, 1));
}

}  // namespace tenon
