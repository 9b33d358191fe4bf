// One collective on guarded operands, and what plain loops say that it gives.
#pragma once

#include "collectives/rank_case.hpp"

namespace tenon::conformance {

enum class Exchange : uint8_t {
  all_reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  send
};

enum class Payload : uint8_t {
  exact,     ///< no order of combining rounds; integers use all of their bits
  with_nan,  ///< each rank has some NaNs
  inexact,   ///< sums round, and only have to be close, and the same on all ranks
};

struct ExchangeSpec {
  Exchange kind;
  DType dtype = kFloat32;
  Layout layout = Layout::contiguous;
  distributed::ReduceOp op = distributed::ReduceOp::SUM;
  /// Of one rank's part. Those of an all-to-all have from 0 to twice as many rows.
  int64_t rows = 5;
  int64_t columns = 7;
  Payload payload = Payload::exact;
};

class ExchangeTrial {
 public:
  ExchangeTrial(const Company& company, const ExchangeSpec& spec);

  /// Queues what gives the input its values. Until then it holds others.
  void queue_input() const;
  void start();
  void wait() const;
  /// Rejects the case unless all memory holds what it should.
  void judge() const;
  /// The output's bytes, in its own layout.
  std::string output_bytes() const;

 private:
  /// A matrix in a buffer with guards around it, and in its gaps.
  struct Placed {
    Placed(const Company& company, const ExchangeSpec& spec, int64_t row_count);
    int64_t position(int64_t index) const;

    int64_t rows;
    int64_t columns;
    int64_t offset;
    std::array<int64_t, 2> strides;
    /// On the host: what the buffer holds when the collective starts.
    Tensor image;
    Tensor buffer;
    Tensor view;
  };

  int64_t rows_between(int from, int to) const;
  int64_t input_rows(int rank) const;
  Scalar input_of(int rank, int64_t index) const;
  Scalar reduced(int64_t index) const;
  Scalar expected(int64_t index) const;
  void judge(const Placed& placed, bool is_output) const;

  const Company company_;
  const ExchangeSpec spec_;
  const int rank_;
  const int size_;
  const bool in_place_;
  std::vector<int64_t> sent_;
  std::vector<int64_t> received_;
  std::optional<Placed> input_;
  std::optional<Placed> output_;
  Tensor true_input_;
  std::vector<distributed::Work> works_;
};

}  // namespace tenon::conformance
