#include "faults/trial.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dispatch/op.hpp"

namespace tenon::faults {

bool Trial::is_shown_by(std::string_view output) const {
  const size_t start = output.find("\nFAILED ");
  if (start == output.npos) {
    return false;
  }
  const std::string_view failures = output.substr(start, output.find("\nTier ", start) - start);
  return std::ranges::any_of(symptoms, [&](const std::string& symptom) {
    return !symptom.empty() && failures.find(symptom) != failures.npos;
  });
}

Trial trial_of(const Fault& fault) {
  return {.name = std::string(fault.name),
          .control = std::string(fault.control),
          .flags = std::string(fault.flags),
          .symptoms = {std::string(fault.message)},
          .base = std::string(fault.base),
          .kind = fault.kind};
}

Trial trial_of(const Mutant& mutant) {
  Mutant control = mutant;
  control.mistake = Mistake::none;
  std::string dtypes(to_string(static_cast<DType>(mutant.dtype)));
  if (mutant.branch == Branch::cached_dtype) {
    dtypes += fmt::format(",{}", to_string(static_cast<DType>(mutant.number)));
  }
  return {.name = mutant.name(),
          .control = control.name(),
          .flags = fmt::format("--op {} --dtype {} --tier kernel", detail::find_op(mutant.op)->name,
                               dtypes),
          .symptoms = mutant.symptoms(),
          .base = "reference",
          .kind = Kind::mistake};
}

}  // namespace tenon::faults
