// Trains a small CNN on Fashion-MNIST. Nothing here names a backend: TENON_BACKEND selects it.
//
//   fashion_mnist /usr/share/datasets/fashion-mnist --autocast bfloat16
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <tenon/tenon.hpp>

#include "adam.hpp"
#include "dataset.hpp"
#include "idx.hpp"
#include "model.hpp"
#include "options.hpp"

namespace fashion {
namespace {

using tenon::Tensor;

constexpr double kLearningRate = 4e-3;
constexpr int64_t kReports = 20;

/// Prints the mean loss now and then. Reading a loss waits for the device, so between reports they
/// are added up there.
class Progress {
 public:
  explicit Progress(int64_t steps) : steps_(steps), interval_((steps + kReports - 1) / kReports) {}

  void add(int64_t epoch, const Tensor& loss) {
    loss_sum_ += loss.detach();
    ++losses_;
    ++step_;
    if (step_ % interval_ != 0 && step_ != steps_) {
      return;
    }
    const double mean_loss = loss_sum_.item<double>() / static_cast<double>(losses_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    fmt::print("epoch {}  step {:>5}/{}  loss {:.4f}  {:6.1f} s\n", epoch + 1, step_, steps_,
               mean_loss, elapsed.count());
    std::fflush(stdout);
    loss_sum_ = tenon::zeros({});
    losses_ = 0;
  }

 private:
  int64_t steps_;
  int64_t interval_;
  int64_t step_ = 0;
  int64_t losses_ = 0;
  Tensor loss_sum_ = tenon::zeros({});
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Autocast covers the forward pass only. Backward follows the dtypes that forward chose.
Tensor loss_of(const Model& model, const Batch& batch, const Options& options) {
  const tenon::AutocastGuard autocast(tenon::kBFloat16, options.autocast);
  return cross_entropy(model(batch.images), batch.labels);
}

void train(const Model& model, const Dataset& data, const Options& options) {
  const int64_t steps_per_epoch = (data.size() + options.batch_size - 1) / options.batch_size;
  const int64_t steps = std::min(options.epochs * steps_per_epoch, options.max_steps);
  Adam optimizer(model.parameters());
  Progress progress(steps);
  Tensor order;
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t first = step % steps_per_epoch * options.batch_size;
    if (first == 0) {
      order = tenon::randperm(data.size(), tenon::host_device());
    }
    const Batch batch = data.batch(order.slice(0, first, first + options.batch_size));
    const Tensor loss = loss_of(model, batch, options);
    loss.backward();
    // The rate falls to zero at the last step, which is worth about a point of accuracy.
    optimizer.step(kLearningRate * static_cast<double>(steps - step) / static_cast<double>(steps));
    progress.add(step / steps_per_epoch, loss);
  }
}

/// The share of the examples whose label has the highest score.
double accuracy(const Model& model, const Dataset& data, const Options& options) {
  const tenon::InferenceMode inference;
  const tenon::AutocastGuard autocast(tenon::kBFloat16, options.autocast);
  const Tensor order = tenon::arange(data.size(), tenon::host_device());
  int64_t correct = 0;
  for (int64_t first = 0; first < data.size(); first += options.batch_size) {
    const Batch batch = data.batch(order.slice(0, first, first + options.batch_size));
    correct += (model(batch.images).argmax(1) == batch.labels).sum().item<int64_t>();
  }
  return static_cast<double>(correct) / static_cast<double>(data.size());
}

void report_fallbacks() {
  int64_t calls = 0;
  std::vector<std::string> ops;
  for (const auto& [op, count] : tenon::fallback_counts()) {
    calls += count;
    ops.push_back(fmt::format("{} {}", op, count));
  }
  fmt::print("Calls that fell back to the host: {}{}\n", calls,
             ops.empty() ? "" : fmt::format(" ({})", fmt::join(ops, ", ")));
}

void run(const Options& options) {
  const tenon::Device device = tenon::default_device();
  const Dataset training_set(options.folder, "train", options.max_examples);
  const Dataset test_set(options.folder, "t10k", options.max_examples);
  fmt::print("Training on {} ({}) in {}, with {} examples\n", device.str(), device.name(),
             options.autocast ? "bfloat16 autocast" : "float32", training_set.size());
  std::fflush(stdout);

  tenon::manual_seed(options.seed);
  const Model model;
  train(model, training_set, options);
  fmt::print("Test accuracy: {:.2f}% of {} examples\n", 100 * accuracy(model, test_set, options),
             test_set.size());
  report_fallbacks();
}

int report(const std::exception& error, int status) {
  fmt::print(stderr, "fashion_mnist: {}\n", error.what());
  return status;
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  try {
    fashion::run(fashion::parse_options(argc, argv));
    return 0;
  } catch (const fashion::DataError& error) {
    return fashion::report(error, 2);
  } catch (const tenon::SetupError& error) {
    return fashion::report(error, 2);
  } catch (const std::exception& error) {
    return fashion::report(error, 1);
  }
}
