#pragma once

#include <tenon/extensions/compile.h>

namespace tenon::sim {

extern const TenonCompileTable compile_table;

}  // namespace tenon::sim
