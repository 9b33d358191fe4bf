#pragma once

#include <random>
#include <string>
#include <vector>

namespace tenon::fuzz {

/// Changes bytes, and also whole words, numbers and bracketed values, so that much of what it makes
/// gets past a format's syntax.
class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  /// One of the inputs, with a few changes that may borrow from the others.
  std::string next(const std::vector<std::string>& corpus);

 private:
  size_t below(size_t count) { return random_() % count; }
  void change(std::string& text, const std::string& donor);

  std::mt19937_64 random_;
};

}  // namespace tenon::fuzz
