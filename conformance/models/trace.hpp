// One run of a model: where its values come from, and the tensors that it shows for comparison.
#pragma once

#include <string>
#include <tenon/tensor.hpp>
#include <vector>

#include "cases/case.hpp"
#include "cases/random.hpp"

namespace tenon::conformance {

struct Observation {
  int step;
  std::string name;
  Tensor tensor;
  /// For what the steps change bit by bit: its value before the first.
  Tensor initial;
};

class Trace {
 public:
  /// On the device under test, in the case's dtype.
  explicit Trace(const Case& c);
  /// On the oracle, in float64, from the same values.
  Trace(const Case& c, const Trace& on_device);

  bool is_training() const { return case_.mode != Mode::inference; }
  void begin_step(int step) { step_ = step; }

  /// Made on first use, uniform within `spread` of `centre`.
  Tensor parameter(const std::string& name, const Shape& shape, double spread, double centre = 0);
  /// The same for running statistics.
  Tensor buffer(const std::string& name, const Shape& shape, double spread, double centre = 0);
  std::vector<Tensor> parameters() const;

  /// This step's data.
  Tensor inputs(const Shape& shape) const;
  Tensor labels(std::string_view name, const Shape& shape, int64_t count) const;

  /// Keeps the tensor, which must not be written again, and returns it.
  Tensor show(std::string name, const Tensor& tensor);
  void show_gradients();
  void show_state();
  const std::vector<Observation>& observations() const { return observations_; }

  /// A rounding error can move an element across a kink, which changes the gradient by far more
  /// than that error. So the oracle's values are its own, and its gradient takes the device's side.
  Tensor relu(const Tensor& x);
  Tensor max_pool(const Tensor& x, int64_t size);

 private:
  struct State {
    std::string name;
    Tensor tensor;
    Tensor initial;
  };

  Tensor uniform(const Shape& shape, double spread, double centre, Random random) const;
  Tensor state(const std::string& name, const Shape& shape, double spread, double centre);
  Tensor next_choice();

  const Case& case_;
  const Trace* const leader_ = nullptr;
  const Device device_;
  int step_ = 0;
  std::vector<State> states_;
  std::vector<Observation> observations_;
  /// The device's results of relu, and positions of maxima.
  std::vector<Tensor> choices_;
  size_t choices_followed_ = 0;
};

}  // namespace tenon::conformance
