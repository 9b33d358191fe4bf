#include "reports/profiles.hpp"

#include "cases/op_labels.hpp"
#include "graphs/subgraphs.hpp"

namespace tenon::conformance {
namespace {

/// Version 1 has the ops with kernels up to this TENON_OP_* number.
constexpr uint32_t kLastOp = 102;

bool only_trains(const Op& op) {
  return op.name.find("backward") != std::string_view::npos || op.name.ends_with("_step");
}

}  // namespace

std::span<const std::string_view> names_of(Profile) {
  static constexpr std::string_view names[] = {"runtime", "inference", "training"};
  return names;
}

std::optional<Membership> membership_of(const Case& c) {
  const bool required = c.level != Level::full;
  if (c.tier == Tier::runtime) {
    return Membership{Profile::runtime, required};
  }
  if (c.subject == kSubgraphs) {
    return std::nullopt;  // No profile asks for an extension.
  }
  if (!c.is_of_op()) {
    return Membership{c.mode == Mode::inference ? Profile::inference : Profile::training, required};
  }
  const Op& op = op_labelled(c.subject);
  if (!op.has_kernels() || op.optional || op.id > kLastOp) {
    return std::nullopt;
  }
  return Membership{c.is_derivative() || only_trains(op) ? Profile::training : Profile::inference,
                    required};
}

}  // namespace tenon::conformance
