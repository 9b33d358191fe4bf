// Seeds and states of the streams of random numbers.
#include "ops/generator.hpp"

#include <cstring>
#include <mutex>
#include <random>

#include "ops/define.hpp"
#include "runtime/forking.hpp"

namespace tenon {
namespace detail {

struct GeneratorState {
  RandomPosition get() {
    spoil_recording("it reads the seed or the state of a generator");
    const std::scoped_lock lock(mutex);
    return position;
  }
  void set(RandomPosition to) {
    spoil_recording("it sets the seed or the state of a generator");
    const std::scoped_lock lock(mutex);
    position = to;
  }

  std::mutex mutex;
  RandomPosition position;
};

namespace {

thread_local const Generator* chosen = nullptr;
thread_local RepeatedDraws* repeated = nullptr;

}  // namespace

RepeatedDraws::RepeatedDraws() : outer_(std::exchange(repeated, this)) {}

RepeatedDraws::~RepeatedDraws() { repeated = outer_; }

RandomPosition RepeatedDraws::take(uint64_t count) {
  if (next_ == taken_.size()) {
    const ScopedValue fresh(repeated, outer_);
    taken_.push_back(take_counters(count));
  }
  return taken_[next_++];
}

DrawingFrom::DrawingFrom(const Generator* generator)
    : outer_(std::exchange(chosen, generator != nullptr ? generator : chosen)) {}

DrawingFrom::~DrawingFrom() { chosen = outer_; }

RandomPosition take_counters(uint64_t count) {
  if (repeated != nullptr) [[unlikely]] {
    return repeated->take(count);
  }
  const Generator& generator = chosen != nullptr ? *chosen : default_generator();
  GeneratorState& state = generator.state();
  const std::scoped_lock lock(state.mutex);
  const RandomPosition first = state.position;
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->drew(generator, count, first.seed, first.offset);
  }
  state.position.offset += count;
  return first;
}

}  // namespace detail

Generator::Generator(uint64_t seed) : state_(std::make_shared<GeneratorState>()) {
  set_current_seed(seed);
}

void Generator::set_current_seed(uint64_t seed) const { state_->set({seed, 0}); }

uint64_t Generator::current_seed() const { return state_->get().seed; }

uint64_t Generator::seed() const {
  std::random_device source;
  const uint64_t picked = std::uniform_int_distribution<uint64_t>(0, INT64_MAX)(source);
  set_current_seed(picked);
  return picked;
}

Tensor Generator::get_state() const {
  const RandomPosition position = state_->get();
  return tensor_from(&position, kUInt8, sizeof(position),
                     TensorOptions(kUInt8).device(host_device()));
}

void Generator::set_state(const Tensor& state) const {
  std::array<uint64_t, 2> words{};
  if (state.dtype() != kUInt8 || state.numel() != sizeof(words)) {
    fail("set_rng_state: the state is {} {}; expected the {} bytes of get_rng_state", state.dtype(),
         state.sizes(), sizeof(words));
  }
  std::memcpy(words.data(), state.to_vector<uint8_t>().data(), sizeof(words));
  state_->set({words[0], words[1]});
}

const Generator& default_generator() {
  // Never destroyed, so that ops work until the process is gone.
  static const auto* const instance = [] {
    const Unrecorded not_the_programs;
    const auto* made = new Generator(0);
    detail::hold_across_fork(made->state().mutex);
    return made;
  }();
  return *instance;
}

/// Restarts the default generator. Before the first call the seed is 0.
/// @op
void manual_seed(uint64_t seed) { default_generator().set_current_seed(seed); }

/// Restarts the default generator from a seed that the system picks, and returns that.
/// @op
int64_t seed() { return static_cast<int64_t>(default_generator().seed()); }

/// The last seed. One of 2^63 or more appears as negative, which manual_seed takes as the same.
/// @op
int64_t initial_seed() { return static_cast<int64_t>(default_generator().current_seed()); }

/// Where the default generator, which serves all devices, stands: 16 bytes, on the host.
/// @op
Tensor get_rng_state() { return default_generator().get_state(); }

/// Continues the random numbers from where get_rng_state found them.
/// @op
void set_rng_state(const Tensor& new_state) { default_generator().set_state(new_state); }

}  // namespace tenon
