// Checks of options and of saved state. They throw ValueError: ValueError in Python.
#pragma once

#include <cmath>
#include <tenon/flat_state.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {

inline void expect(bool holds, std::string_view owner, std::string_view name, double value,
                   std::string_view expected) {
  if (!holds) {
    fail<ValueError>("{}: {} is {}; expected {}", owner, name, value, expected);
  }
}

inline void expect_not_negative(std::string_view owner, std::string_view name, double value) {
  expect(value >= 0, owner, name, value, "0 or more");
}

inline double saved_number(const FlatState& saved, const std::string& name) {
  const auto found = saved.numbers.find(name);
  if (found == saved.numbers.end()) {
    fail<ValueError>("load_state_dict: the state has no {}", name);
  }
  return found->second;
}

inline int64_t saved_count(const FlatState& saved, const std::string& name) {
  const double value = saved_number(saved, name);
  expect(value >= 0 && value <= 0x1p53 && value == std::floor(value), "load_state_dict", name,
         value, "a whole number, 0 or more");
  return static_cast<int64_t>(value);
}

}  // namespace tenon::detail
