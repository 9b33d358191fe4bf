#include "compile/source.hpp"

#include "base/dtypes.hpp"
#include "compile/prelude.hpp"
#include "compile/writer.hpp"

namespace tenon_cpu {
namespace {

// Each part of the prelude costs the compiler a few milliseconds.
std::string prelude_for(std::span<const Nest> nests) {
  bool has_narrow = false;
  bool has_wide = false;
  for (const Nest& nest : nests) {
    for (const Nest::Step& step : nest.steps) {
      if (step.is_value()) {
        has_narrow |= size_of(step.dtype) < 4;
        has_wide |= size_of(step.dtype) == 8;
      }
    }
  }
  return join("#define LANES ", nests[0].lanes, "\n", prelude::lanes,
              has_narrow ? prelude::narrow : "", has_wide ? prelude::wide : "", prelude::functions);
}

}  // namespace

std::string function_name(size_t index) { return "kernel_" + std::to_string(index); }

std::string source_of(std::span<const Nest> nests) {
  std::string text = prelude_for(nests);
  for (size_t i = 0; i < nests.size(); ++i) {
    text += "\n";
    FunctionWriter(nests[i], text).write(function_name(i));
  }
  return text;
}

}  // namespace tenon_cpu
