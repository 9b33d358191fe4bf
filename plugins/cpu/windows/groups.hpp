// Divides a pooling op among threads. A group of planes is copied to channels-last scratch memory,
// and the results are copied back. Images that are channels-last already are used where they lie.
#pragma once

#include <initializer_list>

#include "windows/windows.hpp"

namespace tenon_cpu {

// A group of planes. Each array, the inputs' and then the outputs', is [position, plane].
struct Group {
  const TenonCall& call;
  const Windows& windows;
  Windows::Rows rows;  // all of them, for a backward op
  int64_t planes;
  void* arrays[3];
};

inline bool is_forward_pooling(const TenonCall& call) {
  return call.op == TENON_OP_MAX_POOL || call.op == TENON_OP_AVG_POOL;
}

// Runs `pool` on groups of `most` planes, or on whole images, with the operands in `dtypes`.
void for_each_group(const TenonCall& call, const Windows& windows, void (*pool)(const Group&),
                    int64_t most, std::initializer_list<uint32_t> dtypes);

}  // namespace tenon_cpu
