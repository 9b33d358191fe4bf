// Cases that all ranks of a job run together.
#pragma once

#include <functional>
#include <tenon/distributed.hpp>

#include "cases/backend_info.hpp"
#include "checks/verdict.hpp"

namespace tenon::conformance {

inline constexpr std::string_view kWentThroughHost =
    "it went through the host: the plugin's `supports` said no, or its `connect` declined";

struct Company {
  distributed::ProcessGroup group;
  Device device;
  const BackendInfo& backend;
  uint64_t seed;
};

struct RankCase {
  /// "COLL-2", and "all_reduce.sum.float32.transposed"
  std::string rule;
  std::string aspect;
  std::optional<DType> dtype;
  /// It judges only after its last collective, so that the ranks stay in step.
  std::function<void(const Company&)> check;
  /// False for what core never hands to a plugin: sends, and operands without elements.
  bool is_for_plugin = true;

  /// "runtime.COLL_2.all_reduce.sum.float32.transposed"
  std::string name() const;
};

std::vector<RankCase> rank_cases(const BackendInfo& backend);

}  // namespace tenon::conformance
