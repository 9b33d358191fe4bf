#pragma once

#include <tenon/plugin.h>

namespace tenon_cpu {

// The table of <tenon/extensions/compile.h>, for `isa`.
const TenonExtension* compile_extension();

}  // namespace tenon_cpu
