#include "table/rows.hpp"

namespace tenon::bridge {

std::vector<Row> table() {
  std::vector<Row> all;
  for (const auto& part : {elementwise_rows(), structural_rows(), network_rows()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace tenon::bridge
