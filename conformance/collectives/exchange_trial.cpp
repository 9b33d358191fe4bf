#include "collectives/exchange_trial.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <tenon/functions.hpp>

#include "checks/placement.hpp"
#include "dispatch/transfer.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {
namespace {

using distributed::ReduceOp;

/// Odd, so that operands start at no round address.
constexpr int64_t kGuardElements = 67;

char* element_at(const Tensor& image, int64_t position) {
  return static_cast<char*>(image.data_ptr()) + position * image.element_size();
}

std::string shown(Scalar value, DType dtype) {
  return is_floating_point(dtype) ? fmt::format("{}", value.to<double>())
                                  : fmt::format("{}", value.to<int64_t>());
}

template <class Number, class Wrapping>
Number combined(ReduceOp op, Number a, Number b) {
  switch (op) {
    case ReduceOp::PRODUCT:
      return static_cast<Number>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
    case ReduceOp::MIN:
      return std::isnan(b) || b < a ? b : a;
    case ReduceOp::MAX:
      return std::isnan(b) || b > a ? b : a;
    default:
      return static_cast<Number>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  }
}

}  // namespace

ExchangeTrial::Placed::Placed(const Company& company, const ExchangeSpec& spec, int64_t row_count)
    : rows(row_count), columns(spec.columns), offset(kGuardElements), strides{columns, 1} {
  if (spec.layout == Layout::transposed) {
    strides = {1, rows};
  } else if (spec.layout == Layout::stepped) {
    strides = {2 * columns + 3, 2};
  } else if (spec.layout == Layout::reversed) {
    strides = {-columns, -1};
    offset += rows * columns;
  }
  const int64_t extent = spec.layout == Layout::stepped ? rows * strides[0] : rows * columns;
  image = full({extent + 2 * kGuardElements}, 101, dtype(spec.dtype).device(host_device()));
  buffer = image.to(company.device, spec.dtype, false, /*copy=*/true);
  view = detail::make_alias(buffer, {rows, columns}, {strides[0], strides[1]}, offset);
}

int64_t ExchangeTrial::Placed::position(int64_t index) const {
  return offset + index / columns * strides[0] + index % columns * strides[1];
}

ExchangeTrial::ExchangeTrial(const Company& company, const ExchangeSpec& spec)
    : company_(company),
      spec_(spec),
      rank_(company.group.rank()),
      size_(company.group.size()),
      in_place_(spec.kind == Exchange::all_reduce || spec.kind == Exchange::broadcast) {
  for (int other = 0; other < size_; ++other) {
    sent_.push_back(rows_between(rank_, other));
    received_.push_back(rows_between(other, rank_));
  }
  const Placed& input = input_.emplace(company, spec, input_rows(rank_));
  for (int64_t i = 0; i < input.rows * input.columns; ++i) {
    detail::store_element(input_of(rank_, i), spec.dtype,
                          element_at(input.image, input.position(i)));
  }
  true_input_ = input.image.to(company.device, spec.dtype, false, /*copy=*/true);
  if (!in_place_) {
    const bool joins = spec.kind == Exchange::all_gather || spec.kind == Exchange::all_to_all;
    output_.emplace(
        company, spec,
        joins ? std::accumulate(received_.begin(), received_.end(), int64_t{0}) : spec.rows);
  }
}

int64_t ExchangeTrial::rows_between(int from, int to) const {
  return spec_.rows * (spec_.kind == Exchange::all_to_all ? (from + 2 * to + 2) % 3 : 1);
}

int64_t ExchangeTrial::input_rows(int rank) const {
  int64_t rows = 0;
  for (int to = 0; to < size_; ++to) {
    rows += rows_between(rank, to);
  }
  const bool splits = spec_.kind == Exchange::reduce_scatter || spec_.kind == Exchange::all_to_all;
  return splits ? rows : spec_.rows;
}

Scalar ExchangeTrial::input_of(int rank, int64_t index) const {
  const uint64_t bits = Random(company_.seed * 4099 + rank, "", index).bits();
  const bool reduces = spec_.kind == Exchange::all_reduce || spec_.kind == Exchange::reduce_scatter;
  const bool multiplies = reduces && spec_.op == ReduceOp::PRODUCT;
  // On many ranks, only a few at a time have more than a neutral value.
  const bool takes_part = (index + rank) % size_ < 4;
  if (spec_.dtype == kBool) {
    return bits % 2 == 0;
  }
  if (spec_.dtype == kInt64 &&
      (company_.backend.device().numerics & TENON_NUMERICS_NARROW_INT64) != 0) {
    return takes_part ? static_cast<int64_t>(bits % 201) - 100 : 1;
  }
  if (!is_floating_point(spec_.dtype)) {
    return detail::rounded_to(static_cast<int64_t>(bits), spec_.dtype);
  }
  if (spec_.payload == Payload::with_nan && index % (size_ + 1) == rank) {
    return std::nan("");
  }
  if (!reduces || spec_.payload == Payload::inexact) {
    return detail::rounded_to(std::ldexp(static_cast<int64_t>(bits), -63), spec_.dtype);
  }
  const auto small = static_cast<double>(bits % (multiplies ? 3 : 30) + 1);
  return takes_part ? (bits >> 63 != 0 ? -small : small) : (multiplies ? 1.0 : 0.0);
}

Scalar ExchangeTrial::reduced(int64_t index) const {
  if (is_floating_point(spec_.dtype)) {
    auto total = input_of(0, index).to<double>();
    for (int rank = 1; rank < size_; ++rank) {
      total = combined<double, double>(spec_.op, total, input_of(rank, index).to<double>());
    }
    return spec_.op == ReduceOp::AVG ? total / size_ : total;
  }
  auto total = input_of(0, index).to<int64_t>();
  for (int rank = 1; rank < size_; ++rank) {
    total = combined<int64_t, uint64_t>(spec_.op, total, input_of(rank, index).to<int64_t>());
  }
  return spec_.dtype == kBool ? Scalar(total != 0) : Scalar(total);
}

Scalar ExchangeTrial::expected(int64_t index) const {
  const int64_t part = spec_.rows * spec_.columns;
  switch (spec_.kind) {
    case Exchange::all_reduce:
      return reduced(index);
    case Exchange::reduce_scatter:
      return reduced(rank_ * part + index);
    case Exchange::broadcast:
      return input_of(size_ - 1, index);
    case Exchange::all_gather:
      return input_of(static_cast<int>(index / part), index % part);
    case Exchange::send:
      return input_of((rank_ + size_ - 1) % size_, index);
    case Exchange::all_to_all:
      break;
  }
  int from = 0;
  for (; index >= received_[from] * spec_.columns; ++from) {
    index -= received_[from] * spec_.columns;
  }
  for (int to = 0; to < rank_; ++to) {
    index += rows_between(from, to) * spec_.columns;
  }
  return input_of(from, index);
}

void ExchangeTrial::queue_input() const { detail::try_copying_bytes(input_->buffer, true_input_); }

void ExchangeTrial::start() {
  const distributed::ProcessGroup& group = company_.group;
  const Tensor& input = input_->view;
  const Tensor& output = (in_place_ ? input_ : output_)->view;
  // clang-format off
  switch (spec_.kind) {
    case Exchange::all_reduce:
      works_ = {group.all_reduce(input, spec_.op, true)}; break;
    case Exchange::broadcast:
      works_ = {group.broadcast(input, size_ - 1, true)}; break;
    case Exchange::all_gather:
      works_ = {group.all_gather_into_tensor(output, input, true)}; break;
    case Exchange::reduce_scatter:
      works_ = {group.reduce_scatter_tensor(output, input, spec_.op, true)}; break;
    case Exchange::all_to_all:
      works_ = {group.all_to_all_single(output, input, received_, sent_, true)}; break;
    case Exchange::send:
      works_ = {group.isend(input, (rank_ + 1) % size_),
                group.irecv(output, (rank_ + size_ - 1) % size_)}; break;
  }
  // clang-format on
}

void ExchangeTrial::wait() const {
  for (const distributed::Work& work : works_) {
    work.wait();
  }
}

void ExchangeTrial::judge(const Placed& placed, bool is_output) const {
  const DType dtype = spec_.dtype;
  const Tensor found = placed.buffer.to(host_device());
  const Tensor wanted = placed.image.clone();
  const bool reduces = spec_.kind == Exchange::all_reduce || spec_.kind == Exchange::reduce_scatter;
  const bool rounds = reduces && (spec_.op == ReduceOp::AVG || spec_.payload == Payload::inexact);
  const double bound = rounds ? detail::format_of(dtype).epsilon() *
                                    (spec_.payload == Payload::inexact ? size_ : 30) * size_
                              : 0;
  const auto width = static_cast<size_t>(element_size(dtype));
  for (int64_t i = 0; is_output && i < placed.rows * placed.columns; ++i) {
    const char* const have = element_at(found, placed.position(i));
    char* const want = element_at(wanted, placed.position(i));
    const Scalar value = detail::load_element(dtype, have);
    const Scalar right = expected(i);
    detail::store_element(right, dtype, want);
    const bool is_close = reduces && is_floating_point(dtype) &&
                          (std::abs(value.to<double>() - right.to<double>()) <= bound ||
                           (std::isnan(value.to<double>()) && std::isnan(right.to<double>())));
    if (std::memcmp(have, want, width) != 0 && !is_close) {
      reject("{}: element {} of the output is {}, and should be {}", reduces ? "COLL-2" : "COLL-1",
             i, shown(value, dtype), shown(detail::load_element(dtype, want), dtype));
    }
    std::memcpy(want, have, width);
  }
  for (int64_t i = 0; i < found.numel(); ++i) {
    if (std::memcmp(element_at(found, i), element_at(wanted, i), width) != 0) {
      reject("COLL-3: it changed {}, {} elements from the first",
             is_output ? "memory outside its output" : "its input's buffer", i - placed.offset);
    }
  }
}

void ExchangeTrial::judge() const {
  if (output_) {
    judge(*output_, true);
  }
  judge(*input_, in_place_);
}

std::string ExchangeTrial::output_bytes() const {
  const Tensor found = (in_place_ ? input_ : output_)->buffer.to(host_device());
  return {element_at(found, 0), static_cast<size_t>(found.numel() * found.element_size())};
}

}  // namespace tenon::conformance
