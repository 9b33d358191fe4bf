#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

/// Declares an option: `name(value)` sets it and can be chained, and `name()` reads it.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a name
#define TENON_ARG(Type, name, ...)             \
 public:                                       \
  auto& name(Type value) {                     \
    name##_ = std::move(value);                \
    return *this;                              \
  }                                            \
  const Type& name() const { return name##_; } \
                                               \
 private:                                      \
  Type name##_ { __VA_ARGS__ }
// NOLINTEND(bugprone-macro-parentheses)

namespace tenon::nn {

/// An option that is one number, or a list of them.
struct Sizes : std::vector<int64_t> {
  Sizes() = default;
  Sizes(int64_t one) : vector{one} {}
  Sizes(std::initializer_list<int64_t> list) : vector(list) {}
  Sizes(std::vector<int64_t> list) : vector(std::move(list)) {}
};

}  // namespace tenon::nn
