#pragma once

namespace tenon::cli {

/// Of the source that `tenon new` and `tenon ops --describe` write.
enum class Language : bool { c, cpp };

}  // namespace tenon::cli
