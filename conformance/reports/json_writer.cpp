// Within a version, fields are only ever added, and a reader passes over those it does not know.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "reports/formats.hpp"

namespace tenon::conformance {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Strings = std::vector<std::string>;

template <class Enum>
Strings names(const std::vector<Enum>& values) {
  Strings all;
  for (const Enum value : values) {
    all.emplace_back(name_of(value));
  }
  return all;
}

OrderedJson write(const Counts& counts) {
  OrderedJson json = OrderedJson::object();
  for (size_t grade = 0; grade < kGradeCount; ++grade) {
    json[std::string(names_of(Grade{})[grade])] = counts.by_grade[grade];
  }
  return json;
}

OrderedJson write(const Plan& plan) {
  const Selection& selection = plan.selection;
  return {{"level", name_of(selection.level)},
          {"seed", selection.seed},
          {"ops", selection.subjects},
          {"dtypes", names(selection.dtypes)},
          {"tiers", names(selection.tiers)},
          {"cases", selection.names},
          {"profile", plan.profile ? OrderedJson(name_of(*plan.profile)) : OrderedJson()},
          {"shard", plan.shard},
          {"shards", plan.shards},
          {"fuzz_seconds", plan.fuzz}};
}

OrderedJson write(const Failure& failure) {
  OrderedJson json = {{"operands", failure.operands},
                      {"elements", failure.elements},
                      {"fatal", failure.fatal},
                      {"intermittent", failure.intermittent},
                      {"kernels", failure.kernels}};
  if (const std::optional<Diagnosis>& found = failure.diagnosis) {
    json["diagnosis"] = {{"rerun", found->rerun},       {"note", found->note},
                         {"smallest", found->smallest}, {"depends_on", found->depends_on},
                         {"file", found->file},         {"replay", found->replay},
                         {"after", found->after}};
  }
  return json;
}

/// Leaves out what is as in a Record{}.
OrderedJson write(const Record& record) {
  OrderedJson json = OrderedJson::object();
  json["tier"] = name_of(record.tier);
  json["op"] = record.subject;
  json["dtype"] = record.dtype;
  json["outcome"] = name_of(record.grade);
  const auto set_if = [&](bool unusual, const char* key, const auto& value) {
    if (unusual) {
      json[key] = value;
    }
  };
  set_if(record.route != Route::native, "route", name_of(record.route));
  set_if(record.typical, "typical", true);
  set_if(!record.checked_device, "idle", true);
  if (record.membership) {
    json["profile"] = name_of(record.membership->profile);
    set_if(record.membership->required, "required", true);
  }
  set_if(record.count != 1, "count", record.count);
  set_if(!record.message.empty(), "message", record.message);
  set_if(!record.waiver.empty(), "waiver", record.waiver);
  if (record.failure) {
    json["failure"] = write(*record.failure);
  }
  return json;
}

std::string dumped(const OrderedJson& json, int indent = -1) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

bool fares_alike(const Record& a, const Record& b) {
  const auto fields = [](const Record& r) {
    return std::tie(r.grade, r.route, r.typical, r.checked_device, r.membership, r.count, r.message,
                    r.failure);
  };
  return fields(a) == fields(b);
}

/// One line for the cases of one op and dtype that fared alike, which keeps the file small.
std::string case_rows(const Report& report) {
  Strings lines;
  for (auto next = report.records.begin(); next != report.records.end();) {
    const std::string prefix = next->first.substr(0, next->first.rfind('.') + 1);
    std::vector<std::pair<const Record*, Strings>> rows;
    for (; next != report.records.end() && next->first.starts_with(prefix); ++next) {
      const auto row = std::ranges::find_if(
          rows, [&](const auto& other) { return fares_alike(*other.first, next->second); });
      (row != rows.end() ? *row : rows.emplace_back(&next->second, Strings()))
          .second.push_back(next->first.substr(prefix.size()));
    }
    for (const auto& [record, endings] : rows) {
      OrderedJson row = write(*record);
      row["prefix"] = prefix;
      row["names"] = endings;
      lines.push_back("\n    " + dumped(row));
    }
  }
  return fmt::to_string(fmt::join(lines, ","));
}

/// What follows from the rest, and so is never read.
void add_findings(const Assessment& assessment, OrderedJson& json) {
  json["counts"] = write(assessment.counts);
  json["tiers"] = OrderedJson::object();
  for (const auto& [tier, counts] : assessment.tiers) {
    json["tiers"][std::string(name_of(tier))] = write(counts);
  }
  json["causes"] = OrderedJson::array();
  for (const Cause& cause : assessment.causes) {
    Strings cases;
    for (const NamedRecord* named : cause.failures) {
      cases.push_back(named->first);
    }
    json["causes"].push_back({{"op", cause.subject}, {"symptom", cause.symptom}, {"cases", cases}});
  }
  json["unused_waivers"] = OrderedJson::array();
  for (const auto& [waiver, stale] : assessment.unused_waivers) {
    json["unused_waivers"].push_back(
        {{"pattern", waiver->pattern}, {"line", waiver->line}, {"stale", stale}});
  }
  if (assessment.comparison) {
    json["regressions"] = OrderedJson::array();
    for (const auto& [name, before, now] : assessment.comparison->regressions) {
      json["regressions"].push_back(
          {{"case", name},
           {"was", before ? OrderedJson(name_of(*before)) : OrderedJson()},
           {"now", now ? OrderedJson(name_of(*now)) : OrderedJson()}});
    }
  }
}

}  // namespace

std::string to_json_text(const Assessment& assessment) {
  const Report& report = assessment.report;
  const Candidate& candidate = report.candidate;
  OrderedJson json = {{"format", kReportFormat},
                      {"version", kReportVersion},
                      {"tenon_version", report.tenon_version}};
  json["verdict"] = {{"success", assessment.is_success()},
                     {"partial", !assessment.partial.empty()},
                     {"emulated", candidate.is_emulated()},
                     {"text", assessment.verdict()}};
  json["plugin"] = {{"name", candidate.plugin},
                    {"version", candidate.version},
                    {"abi", candidate.abi},
                    {"path", candidate.path},
                    {"digest", candidate.digest},
                    {"options", candidate.options},
                    {"disabled_kernels", candidate.disabled_kernels},
                    {"validated", candidate.validated}};
  json["device"] = {{"index", candidate.index},
                    {"name", candidate.device},
                    {"asynchronous", candidate.asynchronous},
                    {"dtypes", candidate.dtypes},
                    {"declarations", candidate.declarations},
                    {"digest", candidate.description_digest}};
  json["plan"] = write(report.plan);
  json["run"] = {{"command", report.command}, {"started", report.started},
                 {"seconds", report.seconds}, {"ending", name_of(report.ending)},
                 {"planned", report.planned}, {"missing", report.missing()}};
  json["run"]["running"] = report.running;
  json["run"]["missing_shards"] = report.missing_shards;
  json["profile_version"] = report.profile_version;
  for (const ProfileVerdict& found : assessment.profiles) {
    const auto required = report.required.find(found.profile);
    json["profiles"][std::string(name_of(found.profile))] = {
        {"standing", name_of(found.standing)},
        {"detail", found.detail},
        {"required",
         required != report.required.end() ? OrderedJson(required->second) : OrderedJson()},
        {"counts", write(found.counts)}};
  }
  json["waivers"] = OrderedJson::array();
  for (const Waiver& waiver : report.waivers) {
    json["waivers"].push_back(
        {{"pattern", waiver.pattern}, {"reason", waiver.reason}, {"line", waiver.line}});
  }
  add_findings(assessment, json);
  std::string head = dumped(json, 2);
  head.erase(head.rfind('\n'));
  return fmt::format("{},\n  \"cases\": [{}\n  ]\n}}\n", head, case_rows(report));
}

}  // namespace tenon::conformance
