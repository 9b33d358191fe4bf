#pragma once

#include <tenon/extensions/compile.h>

namespace tenon::gpu {

extern const TenonCompileTable kCompileTable;

}  // namespace tenon::gpu
