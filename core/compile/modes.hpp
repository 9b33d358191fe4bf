// The settings of a thread that decide which ops a function calls.
#pragma once

#include <optional>
#include <string>
#include <tenon/autocast.hpp>
#include <tenon/determinism.hpp>

#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// As they are when it is made.
struct Modes {
  bool grad = is_on(kAutogradLayer);
  bool inference = thread_state.inference;
  std::optional<DType> autocast = is_on(kAutocastLayer) ? autocast_dtype() : std::nullopt;
  DType default_dtype = get_default_dtype();
  const DeviceState* device = &default_device().state();
  /// A plugin's executable has chosen its kernels by these two.
  bool deterministic = are_deterministic_algorithms_enabled();
  bool exact_products = get_float32_matmul_precision() == "highest";

  bool operator==(const Modes&) const = default;

  /// As in "grad mode is off, not on". The two differ.
  std::string difference_from(const Modes& expected) const {
    const auto state = [](bool on) { return on ? "on, not off" : "off, not on"; };
    const auto name = [](std::optional<DType> dtype) { return dtype ? to_string(*dtype) : "off"; };
    if (inference != expected.inference) {
      return fmt::format("inference mode is {}", state(inference));
    }
    if (grad != expected.grad) {
      return fmt::format("grad mode is {}", state(grad));
    }
    if (autocast != expected.autocast) {
      return fmt::format("autocast is {}, not {}", name(autocast), name(expected.autocast));
    }
    if (default_dtype != expected.default_dtype) {
      return fmt::format("the default dtype is {}, not {}", default_dtype, expected.default_dtype);
    }
    if (deterministic != expected.deterministic) {
      return fmt::format("the demand for determinism is {}", state(deterministic));
    }
    if (exact_products != expected.exact_products) {
      return fmt::format("reduced matmul precision is {}", state(!exact_products));
    }
    return fmt::format("the default device is {}, not {}", device->label, expected.device->label);
  }
};

}  // namespace tenon::detail
