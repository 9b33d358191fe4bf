// Tenon's exceptions as PyTorch's.
#pragma once

#include <string_view>
#include <tenon/error.hpp>

namespace tenon::bridge {

/// Throws the exception in flight as PyTorch's type for it, with `op` before its text.
[[noreturn]] void rethrow_for_pytorch(std::string_view op);

/// Every way in from PyTorch goes through this.
template <class Work>
decltype(auto) guarded(std::string_view op, const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    rethrow_for_pytorch(op);
  }
}

}  // namespace tenon::bridge
