#include "device/generators.hpp"

#include <ATen/EmptyTensor.h>

#include "device/devices.hpp"
#include "errors.hpp"
#include "ops/generator.hpp"
#include "tensor/recorder.hpp"

namespace tenon::bridge {
namespace {

class Numbers final : public c10::GeneratorImpl {
 public:
  explicit Numbers(c10::Device device)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(uint64_t seed) override { numbers.set_current_seed(seed); }
  uint64_t current_seed() const override { return numbers.current_seed(); }
  uint64_t seed() override { return numbers.seed(); }
  uint64_t get_offset() const override { return take(0).offset; }
  void set_offset(uint64_t offset) override {
    set_current_seed(current_seed());
    take(offset);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const detail::RandomPosition position = take(0);
    const at::TensorBase state = at::detail::empty_cpu({sizeof(position)}, c10::kByte);
    std::memcpy(state.mutable_data_ptr(), &position, sizeof(position));
    return state.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    detail::RandomPosition position;
    TORCH_CHECK(state.numel() == sizeof(position), "a tenon generator's state has ",
                sizeof(position), " bytes, and this one has ", state.numel());
    std::memcpy(&position, state.data(), sizeof(position));
    set_current_seed(position.seed);
    take(position.offset);
  }

  const Generator numbers{c10::default_rng_seed_val};

 private:
  detail::RandomPosition take(uint64_t count) const {
    const detail::DrawingFrom drawing(&numbers);
    return detail::take_counters(count);
  }

  GeneratorImpl* clone_impl() const override {
    auto* const copy = new Numbers(device());
    copy->set_current_seed(current_seed());
    copy->take(get_offset());
    return copy;
  }
};

}  // namespace

at::Generator new_generator(Device device) {
  return at::make_generator<Numbers>(torch_device(device));
}

const at::Generator& generator_of(Device device) {
  static const auto* const all = [&] {
    const detail::Unrecorded no_part_of_a_graph;
    auto* const made = new std::vector<at::Generator>;
    for (int index = 0; index < device.device_count(); ++index) {
      made->push_back(at::make_generator<Numbers>(
          c10::Device(kDeviceType, static_cast<c10::DeviceIndex>(index))));
      made->back().seed();
    }
    return made;
  }();
  return (*all)[device.index()];
}

const Generator& numbers_of(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == kDeviceType,
              "expected a generator of the device type tenon, and this one is for ",
              generator.device());
  return generator.get<Numbers>()->numbers;
}

}  // namespace tenon::bridge
