// A check on the values of an argument, which does not make the host wait for another device.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// Every element of `holds` must be true. If not, the host throws `Exception` at once, with
/// `message`. Another device throws IndexError by the next synchronisation, through a bad index.
template <class Exception = IndexError>
void check_values(const Tensor& holds, std::string_view message) {
  const Tensor all_hold = all(holds);
  if (holds.device() != host_device()) {
    all_hold.gather(0, all_hold.to(kInt64) - 1);
  } else if (!all_hold.item<bool>()) {
    fail<Exception>("{}", message);
  }
}

}  // namespace tenon::detail
