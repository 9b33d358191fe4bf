// The terminal's form of a run of `tenon bench`, a row at a time.
#pragma once

#include <string>

#include "bench/results.hpp"

namespace tenon::cli {

/// Who is timed, and the columns' titles. `other_origin` follows the other side's name.
std::string table_heading(const Results& results, const std::string& other_origin);

std::string table_row(const Results& results, const Row& row);

/// The totals, and what the rows' clocks and checks were.
std::string table_summary(const Results& results);

}  // namespace tenon::cli
