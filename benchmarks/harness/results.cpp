#include "harness/results.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace bench {

void check_agreement(const std::string& row, const Values& tenon, const Values& peer,
                     double tolerance) {
  if (tenon.sizes != peer.sizes) {
    throw std::runtime_error(
        fmt::format("{}: Tenon's shape is {}, and the peer's {}", row, tenon.sizes, peer.sizes));
  }
  float largest = 0;
  for (const float element : peer.elements) {
    largest = std::max(largest, std::abs(element));
  }
  for (size_t i = 0; i < peer.elements.size(); ++i) {
    const double difference = std::abs(tenon.elements[i] - peer.elements[i]);
    if (!std::isfinite(difference) || difference > tolerance * largest) {
      throw std::runtime_error(fmt::format("{}: element {} is {} in Tenon, and {} in the peer", row,
                                           i, tenon.elements[i], peer.elements[i]));
    }
  }
}

void Summary::expect_rows() const {
  if (rows_.empty()) {
    throw std::invalid_argument("no row's name holds the text given to --filter");
  }
}

double Summary::geometric_mean() const {
  expect_rows();
  double log_sum = 0;
  for (const Row& row : rows_) {
    log_sum += std::log(row.ratio);
  }
  return std::exp(log_sum / static_cast<double>(rows_.size()));
}

const Summary::Row& Summary::worst() const {
  expect_rows();
  return *std::ranges::min_element(rows_, {}, &Row::ratio);
}

}  // namespace bench
