// The routes that ops took on a backend.
#pragma once

#include <array>
#include <map>
#include <string>

#include "cases/op_labels.hpp"
#include "reports/report.hpp"

namespace tenon::conformance {

class Routes {
 public:
  /// The dtypes that took each Route.
  using DTypesByRoute = std::array<TenonDTypes, 4>;

  /// Keeps the worst route of the typical cases of each op and dtype, and which failed.
  void note(const Record& record);

  DTypesByRoute of(const std::string& label) const;

  /// The ops with kernels by route and dtypes, those that failed, and then how many other ops
  /// stayed on the device. Empty if no route was noted.
  std::string table() const;

 private:
  std::map<std::string, std::map<DType, Route>> worst_;
  std::map<std::string, TenonDTypes> failed_;
};

}  // namespace tenon::conformance
