#pragma once

#include <cstdint>
#include <memory>
#include <tenon/tensor.hpp>

namespace tenon {

namespace detail {
struct GeneratorState;
}

/// A stream of random numbers, for any device and any thread. Copies of a handle are the same
/// stream. Each random function has an overload that takes one, as in `randn({2, 3}, generator)`.
class Generator {
 public:
  explicit Generator(uint64_t seed);

  /// Restarts it.
  void set_current_seed(uint64_t seed) const;
  uint64_t current_seed() const;
  /// Restarts it from a seed below 2^63 that the system picks, and returns that.
  uint64_t seed() const;
  /// Where it stands: 16 bytes, on the host.
  Tensor get_state() const;
  void set_state(const Tensor& state) const;

  /// Internal.
  detail::GeneratorState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::GeneratorState> state_;
};

/// The one that serves calls without a generator, and that manual_seed restarts.
const Generator& default_generator();

}  // namespace tenon
