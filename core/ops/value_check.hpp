// A check on the values of an argument, which does not make the host wait for another device.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// Makes the next synchronisation throw an IndexError with `message`, unless `holds` is true.
void check_later(const Tensor& holds, std::string_view message);

/// Set while this thread exports a program, which must make its checks without the host's help.
inline thread_local bool defers_value_checks = false;

/// Every element of `holds` must be true. If not, the host throws `Exception` at once, with
/// `message`, and another device fails as in check_later.
template <class Exception = IndexError>
void check_values(const Tensor& holds, std::string_view message) {
  const Tensor all_hold = all(all_exposed(holds));
  if (holds.device() != host_device() || defers_value_checks) {
    check_later(all_hold, message);
  } else if (!all_hold.item<bool>()) {
    fail<Exception>("{}", message);
  }
}

}  // namespace tenon::detail
