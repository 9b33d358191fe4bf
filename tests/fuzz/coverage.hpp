// Which branches the code that was compiled with -fsanitize-coverage=trace-pc has taken.
#pragma once

#include <cstddef>

namespace tenon::fuzz {

/// Whether a branch was taken since the last call that no run had taken about as often.
bool take_new_coverage();

/// How many branches were ever taken: 0 in a program without that flag.
size_t covered_branches();

}  // namespace tenon::fuzz
