#pragma once

#include "dispatch/dispatch.hpp"
#include "dispatch/outputs.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {

/// Copies each result to the output that the caller supplied for it. Checks all before it writes.
inline void deliver_all(std::string_view op, TensorList results, TensorList outputs) {
  for (size_t i = 0; i < results.size(); ++i) {
    check_output(op, outputs[i], *impl(results[i]).device, results[i].dtype(), results[i].sizes(),
                 true);
    for (size_t j = 0; j < i; ++j) {
      if (outputs[j].is_same(outputs[i]) || overlap(outputs[j], outputs[i]) != Overlap::none) {
        fail("{}: the outputs {} and {} overlap", op, j, i);
      }
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    deliver(op, results[i], into(outputs[i]));
  }
}

}  // namespace tenon::detail
