// A call that TENON_COMPARE saved from a program, as a case of the op tier.
#pragma once

#include "cases/case.hpp"
#include "io/header.hpp"

namespace tenon::conformance {

/// For the selected backend, with what that declares now. Throws Error if the file is damaged.
Case recorded_case(const io::detail::InputFile& file, const io::detail::Header& header);

/// Makes the settings that lead core to the kernel entry which took that call.
void choose_entries_as_recorded(const io::detail::InputFile& file,
                                const io::detail::Header& header);

}  // namespace tenon::conformance
