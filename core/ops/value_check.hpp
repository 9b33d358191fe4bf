// A check on the values of an argument, which does not make the host wait for another device.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// Every element of `holds` must be true. On the host, this throws `message` at once. On another
/// device it queues a bad index, which is an IndexError by the next synchronisation.
inline void check_values(const Tensor& holds, std::string_view message) {
  const Tensor all_hold = all(holds);
  if (holds.device() != host_device()) {
    all_hold.gather(0, all_hold.to(kInt64) - 1);
  } else if (!all_hold.item<bool>()) {
    fail("{}", message);
  }
}

}  // namespace tenon::detail
