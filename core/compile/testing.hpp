// What the tests of compiled functions share.
#pragma once

#include "../testing.hpp"

namespace tenon {

inline int64_t count_in(const std::string& text, const std::string& part) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

/// The same dtype, layout and values, NaN included.
inline void expect_same(const Tensor& found, const Tensor& expected, double tolerance = 1e-5) {
  ASSERT_EQ(found.defined(), expected.defined());
  if (!expected.defined()) {
    return;
  }
  ASSERT_EQ(found.dtype(), expected.dtype());
  ASSERT_EQ(to_string(found.sizes()), to_string(expected.sizes()));
  EXPECT_EQ(found.requires_grad(), expected.requires_grad());
  const auto numbers = [](const Tensor& x) { return values(x.is_complex() ? view_as_real(x) : x); };
  const Values a = numbers(found.detach());
  const Values b = numbers(expected.detach());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) {
      ASSERT_NEAR(a[i], b[i], tolerance * (1 + std::abs(b[i]))) << "element " << i;
    }
  }
}

/// A compiled function that counts the times that its body has run.
template <class Callable>
struct Counted {
  explicit Counted(Callable callable, CompileOptions options = {})
      : eager(callable), compiled(Body{std::move(callable), runs}, std::move(options)) {}

  struct Body {
    template <class... Args>
    auto operator()(const Args&... args) const {
      ++*runs;
      return callable(args...);
    }
    Callable callable;
    std::shared_ptr<std::atomic<int>> runs;
  };

  template <class... Args>
  auto operator()(const Args&... args) const {
    return compiled(args...);
  }
  int traces() const { return *runs; }
  std::string explain() const { return compiled.explain(); }

  std::shared_ptr<std::atomic<int>> runs = std::make_shared<std::atomic<int>>(0);
  Callable eager;
  Compiled<Body> compiled;
};

}  // namespace tenon
