// For tests of bad values, which a device that runs behind the host finds only when it gets there.
#pragma once

#include "testing.hpp"

namespace tenon {

/// `compute`, followed by a wait for the default device.
template <class Compute>
auto awaited(Compute compute) {
  return [compute] {
    compute();
    default_device().synchronize();
  };
}

/// Only then does a bad value stop an op before its later steps have been queued.
inline bool fails_at_once() { return default_device() == host_device(); }

}  // namespace tenon
