// What another backend says of a kernel's call.
#pragma once

#include <string>
#include <vector>

#include "observe/snapshot.hpp"

namespace tenon::detail {

struct Opinion {
  enum class Kind : uint8_t { agrees, differs, none };

  Kind kind = Kind::agrees;
  /// What differs, or why there is no opinion.
  std::string text;
  std::vector<Expectation> expected;
};

/// Repeats the call, whose outputs the snapshot has, on `other`. Call it inside an Aside.
Opinion second_opinion(const Snapshot& snapshot, const TenonKernel& kernel, DeviceState& other);

}  // namespace tenon::detail
