#include "bench/results.hpp"

#include <nlohmann/json.hpp>
#include <tenon/error.hpp>

#include "reports/files.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::cli {
namespace {

using conformance::printable;
using detail::fail;
using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "tenon.bench";
constexpr int kVersion = 1;

Json json_of(const Identity& side) {
  return {{"label", side.label},
          {"device", side.device},
          {"version", side.version},
          {"path", side.path},
          {"threads", side.threads}};
}

Json json_of(const Timing& timing) {
  return {{"route", timing.route},
          {"clock", timing.clock},
          {"checked", timing.checked},
          {"batches", timing.batches},
          {"seconds", timing.median},
          {"lower_quartile", timing.lower_quartile},
          {"upper_quartile", timing.upper_quartile}};
}

std::string text_at(const Json& object, const char* key) {
  return printable(object.at(key).get<std::string>());
}

Timing timing_from(const Json& timing) {
  return {text_at(timing, "route"),
          text_at(timing, "clock"),
          timing.at("checked").get<bool>(),
          timing.at("batches").get<int64_t>(),
          timing.at("seconds").get<double>(),
          timing.at("lower_quartile").get<double>(),
          timing.at("upper_quartile").get<double>()};
}

}  // namespace

std::string to_json(const Results& results) {
  Json all = {{"format", kFormat},
              {"version", kVersion},
              {"tenon_version", TENON_VERSION},
              {"backend", json_of(results.own)}};
  if (results.other) {
    all["other"] = json_of(*results.other);
  }
  Json& rows = all["rows"] = Json::array();
  for (const Row& row : results.rows) {
    Json& entry = rows.emplace_back(Json{{"name", row.problem.name()},
                                         {"call", row.problem.call},
                                         {"bytes", row.bytes},
                                         {"flops", row.problem.flops}});
    if (row.own) {
      entry["timing"] = json_of(*row.own);
    } else {
      entry["error"] = row.error;
    }
    if (row.other) {
      entry["other"] = json_of(*row.other);
    }
  }
  return all.dump(2) + '\n';
}

Results read_results(const std::string& path) try {
  const Json all = Json::parse(conformance::read_json_text(path));
  if (!all.is_object() || all.value("format", "") != kFormat) {
    fail<SetupError>("{} was not written by `tenon bench --json`", path);
  }
  if (const int version = all.at("version").get<int>(); version < 1 || version > kVersion) {
    fail<SetupError>("{} has version {}, and this release reads up to version {}", path, version,
                     kVersion);
  }
  const Json& backend = all.at("backend");
  Results results{.own = {text_at(backend, "label"), text_at(backend, "device"),
                          text_at(backend, "version"), text_at(backend, "path"),
                          backend.at("threads").get<int>()}};
  for (const Json& row : all.at("rows")) {
    const std::optional<Problem> problem = find_problem(text_at(row, "name"));
    if (!problem || problem->call != text_at(row, "call") || row.contains("error")) {
      continue;
    }
    const Timing timing = timing_from(row.at("timing"));
    if (timing.median <= 0 || timing.lower_quartile > timing.median ||
        timing.upper_quartile < timing.median) {
      fail<SetupError>("{} is damaged: the times of {} make no sense", path, problem->name());
    }
    results.rows.push_back({.problem = *problem, .own = timing});
  }
  return results;
} catch (const Json::exception& error) {
  fail<SetupError>("{} is damaged, or was not written by `tenon bench --json`: {}", path,
                   error.what());
}

}  // namespace tenon::cli
