// Which generator a thread's random functions draw from.
#pragma once

#include <tenon/generator.hpp>
#include <vector>

namespace tenon::detail {

/// For a scope, draws come from `generator`, which must outlive it. Null changes nothing.
class DrawingFrom {
 public:
  explicit DrawingFrom(const Generator* generator);
  ~DrawingFrom();
  DrawingFrom(const DrawingFrom&) = delete;
  DrawingFrom& operator=(const DrawingFrom&) = delete;

 private:
  const Generator* outer_;
};

struct RandomPosition {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

/// For its life, this thread's draws are noted, from whichever generator. After `rewind` they come
/// again in the same order.
class RepeatedDraws {
 public:
  RepeatedDraws();
  ~RepeatedDraws();
  RepeatedDraws(const RepeatedDraws&) = delete;
  RepeatedDraws& operator=(const RepeatedDraws&) = delete;

  void rewind() { next_ = 0; }
  RandomPosition take(uint64_t count);

 private:
  RepeatedDraws* outer_;
  std::vector<RandomPosition> taken_;
  size_t next_ = 0;
};

/// Takes `count` values of the counter from this thread's generator, and returns the first.
RandomPosition take_counters(uint64_t count);

}  // namespace tenon::detail
