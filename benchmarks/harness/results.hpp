#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench {

/// A tensor's value, apart from the library that computed it.
struct Values {
  std::vector<int64_t> sizes;
  std::vector<float> elements;  ///< in row-major order
};

/// Throws unless the shapes are equal, and no two elements differ by more than `tolerance` times
/// the largest of the peer's.
void check_agreement(const std::string& row, const Values& tenon, const Values& peer,
                     double tolerance);

/// The ratios of a table's rows, in which higher is better for Tenon.
class Summary {
 public:
  struct Row {
    std::string name;
    double ratio;
  };

  void add(const std::string& name, double ratio) { rows_.push_back({name, ratio}); }
  /// Each of these throws if no row was added.
  double geometric_mean() const;
  const Row& worst() const;

  const std::vector<Row>& rows() const { return rows_; }

 private:
  void expect_rows() const;

  std::vector<Row> rows_;
};

}  // namespace bench
