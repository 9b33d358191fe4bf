#include "reports/routes.hpp"

#include <algorithm>

#include "runner/text.hpp"

namespace tenon::conformance {

void Routes::note(const Record& record) {
  const std::optional<DType> dtype = from_name<DType>(record.dtype);
  if (!record.typical || !dtype) {
    return;
  }
  // A call that failed may not have come to the end of its route.
  if (record.grade == Grade::failed || record.grade == Grade::waived) {
    failed_[record.subject] |= detail::set_of(*dtype);
  } else if (record.grade == Grade::passed || record.grade == Grade::host) {
    Route& worst = worst_[record.subject][*dtype];
    worst = std::max(worst, record.route);
  }
}

Routes::DTypesByRoute Routes::of(const std::string& label) const {
  DTypesByRoute dtypes{};
  if (const auto found = worst_.find(label); found != worst_.end()) {
    for (const auto& [dtype, route] : found->second) {
      dtypes[static_cast<size_t>(route)] |= detail::set_of(dtype);
    }
  }
  return dtypes;
}

std::string Routes::table() const {
  constexpr size_t kColumn = 12;
  constexpr size_t kFailedRow = std::tuple_size_v<DTypesByRoute>;
  // By route, then by dtypes: none stands for all in which the op ran.
  std::array<std::map<TenonDTypes, std::vector<std::string>>, kFailedRow + 1> ops;
  int others = 0;
  int others_on_host = 0;
  for (const LabelledOp& op : labelled_ops()) {
    const DTypesByRoute dtypes = of(op.label);
    const auto routes = std::ranges::count_if(dtypes, [](TenonDTypes set) { return set != 0; });
    if (!op.op.has_kernels()) {
      others += routes > 0 ? 1 : 0;
      others_on_host += dtypes.back() != 0 ? 1 : 0;
      continue;
    }
    const auto failed = failed_.find(op.label);
    if (failed != failed_.end()) {
      ops[kFailedRow][routes == 0 ? 0 : failed->second].push_back(op.label);
    }
    for (size_t route = 0; route < dtypes.size(); ++route) {
      if (dtypes[route] != 0) {
        ops[route][routes == 1 && failed == failed_.end() ? 0 : dtypes[route]].push_back(op.label);
      }
    }
  }
  if (worst_.empty()) {
    return "";
  }
  std::string text = fmt::format("{:<{}}Ops\n", "Route", kColumn);
  for (size_t route = 0; route < ops.size(); ++route) {
    std::string_view heading = route == kFailedRow ? "failed" : names_of(Route{})[route];
    if (ops[route].empty() && route != kFailedRow) {
      text += fmt::format("{:<{}}none\n", heading, kColumn);
    }
    for (auto& [dtypes, words] : ops[route]) {
      if (dtypes != 0) {
        words.insert(words.begin(), fmt::format("in {}:", dtype_summary(dtypes)));
      }
      text +=
          fmt::format("{:<{}}{}\n", std::exchange(heading, ""), kColumn, wrapped(words, kColumn));
    }
  }
  if (others > 0) {
    text += fmt::format("Views and composites: {} stay on the device, {} use the host\n",
                        others - others_on_host, others_on_host);
  }
  return text;
}

}  // namespace tenon::conformance
