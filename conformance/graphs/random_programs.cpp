#include <cmath>
#include <tenon/tenon.hpp>

#include "cases/random.hpp"
#include "graphs/programs.hpp"

namespace tenon::conformance {
namespace {

/// No dimension is longer than the last, so a sum of values up to 7 stays below 256.
constexpr std::array<int64_t, 7> kProgramSizes = {1, 2, 5, 8, 17, 32, 33};

/// Grows a list of matrices, each from some of those before it.
class RandomProgram {
 public:
  RandomProgram(const Case& c, Feed& feed, bool exact)
      : case_(c), feed_(feed), exact_(exact), random_(c.seed, "program") {}

  std::vector<Tensor> run() {
    const int64_t rows = size();
    made_.push_back({input({rows, size()})});
    for (int64_t steps = random_.between(4, 12); steps > 0; --steps) {
      const Tensor next = step(take());
      // Whole numbers are brought back to at most 7.
      made_.push_back({exact_ ? fmod(next, 8) : next});
    }
    std::vector<Tensor> results;
    for (const Made& each : made_) {
      if (!each.is_read || random_.one_in(6)) {
        results.push_back(each.tensor);
      }
    }
    return results;
  }

 private:
  struct Made {
    Tensor tensor;
    bool is_read = false;
  };

  int64_t size() { return random_.pick(kProgramSizes); }

  Tensor input(const Shape& shape, double spread = 1, double step = 0) {
    return feed_.next({.dtype = case_.dtype,
                       .shape = shape,
                       .low = -spread,
                       .high = spread,
                       .step = exact_ ? 1 : step,
                       .requires_grad = case_.is_backward()});
  }

  Tensor indices(const Shape& shape, int64_t count) {
    return feed_.next({kInt64, shape, 0, static_cast<double>(count - 1), 1});
  }

  /// Mostly the latest, so that chains grow long.
  Tensor take() {
    Made& chosen = random_.one_in(4) ? made_[random_.below(std::ssize(made_))] : made_.back();
    chosen.is_read = true;
    return chosen.tensor;
  }

  /// Something that broadcasts to x.
  Tensor partner(const Tensor& x) {
    for (Made& other : made_) {
      const bool fits = other.tensor.sizes() == x.sizes();
      if ((fits || other.tensor.t().sizes() == x.sizes()) && random_.one_in(2)) {
        other.is_read = true;
        return fits ? other.tensor : other.tensor.t();
      }
    }
    const std::array<Shape, 3> shapes = {x.sizes().vec(), Shape{x.size(1)}, Shape{x.size(0), 1}};
    return input(random_.pick(shapes), exact_ ? 3 : 1);
  }

  Tensor activation(const Tensor& x) {
    switch (random_.below(exact_ ? 3 : 7) + (exact_ ? 7 : 0)) {
      case 0:
        return tanh(x);
      case 1:
        return sigmoid(x);
      case 2:
        return gelu(x);
      case 3:
        return gelu(x, "tanh");
      case 4:
        return silu(x);
      case 5:
        return sin(x);
      case 6:
        return exp(-x * x);
      case 7:
        return relu(x);
      case 8:
        return abs(x);
      default:
        return 1 - x;
    }
  }

  Tensor dense(const Tensor& x) {
    const int64_t width = size();
    const double spread = exact_ ? 1 : std::sqrt(3.0 / static_cast<double>(x.size(1)));
    Tensor y;
    if (random_.one_in(2)) {
      const Tensor weight = input({width, x.size(1)}, spread);
      y = linear(x, weight, random_.one_in(3) ? Tensor() : input({width}));
    } else {
      y = matmul(x, input({x.size(1), width}, spread));
      y = random_.one_in(3) ? y : y + partner(y);
    }
    if (random_.one_in(4)) {
      made_.push_back({exact_ ? fmod(y, 8) : y});  // So a fusion must keep it.
    }
    return random_.one_in(4) ? y : activation(y);
  }

  Tensor view(const Tensor& x, int64_t dim) {
    switch (random_.below(4)) {
      case 0:
        return x.t();
      case 1:
        return x.slice(dim, x.size(dim) / 3, x.size(dim), random_.between(1, 2));
      case 2:
        return x.flip({dim});
      default:
        return x.reshape({x.size(1), x.size(0)});
    }
  }

  Tensor constant(int64_t length) {
    std::vector<double> values;
    for (int64_t i = 0; i < length; ++i) {
      values.push_back(static_cast<double>(random_.between(-2, 2)));
    }
    return tensor(values, TensorOptions(case_.dtype));
  }

  Tensor step(const Tensor& x) {
    const int64_t dim = random_.below(2);
    const auto length = static_cast<double>(x.size(dim));
    switch (random_.below(14)) {
      case 0:
        return random_.one_in(2) ? x + partner(x) : partner(x) - x;
      case 1:
        return x * (exact_ ? partner(x) : tanh(partner(x)));
      case 2:
        return activation(x);
      case 3:
      case 4:
        return dense(x);
      case 5:
        return exact_ ? matmul(x, x.clamp(-1, 1).t()) : matmul(x, tanh(x).t()) / x.size(1);
      case 6:
        return view(x, dim);
      case 7: {
        const Tensor sums = random_.one_in(2) ? x.sum({dim}, true) : x.cumsum(dim);
        return x - (exact_ ? sums.to(case_.dtype) : sums / length);
      }
      case 8:
        return cat({x, activation(x)}, dim).narrow(dim, x.size(dim) / 2, x.size(dim));
      case 9: {
        const Tensor copy = activation(x).clone();
        copy.narrow(dim, x.size(dim) - 1, 1).mul_(-1);
        return copy;
      }
      case 10:
        return x.gather(dim, indices(x.sizes().vec(), x.size(dim)));
      case 11:
        return x + constant(x.size(1));
      default:
        return exact_ ? exact_step(x, dim) : smooth_step(x, dim);
    }
  }

  Tensor exact_step(const Tensor& x, int64_t dim) {
    switch (random_.below(6)) {
      case 0: {
        const Tensor other = partner(x);
        return where(x < other, x.amax({dim}, true), other);
      }
      case 1:
        return std::get<0>(sort(x, dim)) + x;
      case 2:
        return x + x.argmax(dim, true).to(case_.dtype);
      case 3:
        return x.scatter_add(dim, indices(x.sizes().vec(), x.size(dim)), x);
      case 4: {
        const Tensor state = input(x.sizes().vec());
        const Tensor before = state * 2;
        return before + state.add_(x);
      }
      default:
        return (x > 0).to(case_.dtype) + x;
    }
  }

  Tensor smooth_step(const Tensor& x, int64_t dim) {
    switch (random_.below(4)) {
      case 0:
        return softmax(x, dim);
      case 1:
        return log_softmax(x, dim) / 4;
      case 2:
        // The usual epsilon would magnify the errors in a row that is nearly constant.
        return layer_norm(x, {x.size(1)}, input({x.size(1)}), {}, /*eps=*/0.25);
      default: {
        // Sums of sixteenths are exact, so every device is on the same side of the kink.
        const Tensor left = input({x.size(0), size()}, 1, 0.25);
        const Tensor product = matmul(left, input({left.size(1), x.size(1)}, 1, 0.25));
        return x + relu(product + input({x.size(1)}, 1, 0.25)) / 2;
      }
    }
  }

  const Case& case_;
  Feed& feed_;
  bool exact_;
  Random random_;
  std::vector<Made> made_;
};

}  // namespace

std::vector<Tensor> exact_program(const Case& c, Feed& feed) {
  return RandomProgram(c, feed, true).run();
}

std::vector<Tensor> smooth_program(const Case& c, Feed& feed) {
  return RandomProgram(c, feed, false).run();
}

}  // namespace tenon::conformance
