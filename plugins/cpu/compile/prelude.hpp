// The texts of the files in prelude/, which generated code starts with.
#pragma once

namespace tenon_cpu::prelude {

extern const char lanes[];
extern const char narrow[];
extern const char wide[];
extern const char functions[];

}  // namespace tenon_cpu::prelude
