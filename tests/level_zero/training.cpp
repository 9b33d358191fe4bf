// Teaches a small network which of four numbers is the greatest, on the selected backend.
#include <cstdio>
#include <exception>
#include <tenon/tenon.hpp>
#include <vector>

namespace {

using namespace tenon;

void train(bool polls) {
  manual_seed(1);
  const Tensor x = randn({64, 4});
  if (polls) {
    Event event;
    event.record();
    while (!event.query()) {
    }
  }
  const Tensor classes = argmax(x, 1);
  std::vector<Tensor> weights = {randn({32, 4}) * 0.5, zeros({32}), randn({4, 32}) * 0.01};
  for (Tensor& weight : weights) {
    weight.requires_grad_(true);
  }
  optim::Adam optimizer(weights, optim::AdamOptions(0.03));
  constexpr int kSteps = 40;
  for (int step = 1; step <= kSteps; ++step) {
    const Tensor hidden = relu(linear(x, weights[0], weights[1]));
    const Tensor loss = cross_entropy(linear(hidden, weights[2]), classes);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    if (step == 1 || step == kSteps) {
      std::printf("%s loss %g\n", step == 1 ? "first" : "last", loss.item<double>());
    }
  }
}

}  // namespace

/// A second try shows whether a failure lasts. With an argument, it first polls for the inputs.
int main(int count, char** /*arguments*/) {
  for (const char* label : {"failed", "and then"}) {
    try {
      train(count > 1);
      return 0;
    } catch (const std::exception& error) {
      std::printf("%s: %s\n", label, error.what());
    }
  }
  return 1;
}
