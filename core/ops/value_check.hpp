// A check on the values of an argument, which does not make the host wait for another device.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// Every element of `holds` must be true. If not, that is an IndexError: on the host at once, with
/// `message`, and on another device by the next synchronisation, through a bad index.
inline void check_values(const Tensor& holds, std::string_view message) {
  const Tensor all_hold = all(holds);
  if (holds.device() != host_device()) {
    all_hold.gather(0, all_hold.to(kInt64) - 1);
  } else if (!all_hold.item<bool>()) {
    fail<IndexError>("{}", message);
  }
}

}  // namespace tenon::detail
