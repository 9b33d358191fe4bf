#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "reports/files.hpp"
#include "reports/formats.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

// Not ordered_json, which copies values recursively while it parses: deep nesting would crash it.
using Json = nlohmann::json;
using Strings = std::vector<std::string>;

constexpr uint64_t kMostMebibytesOfCases = 1024;

// The file may come from anyone, so its text is made printable again.
std::string text(const Json& json) { return printable(json.get_ref<const std::string&>()); }
std::string lines(const Json& json) { return printable_lines(json.get_ref<const std::string&>()); }

Strings texts(const Json& json) {
  Strings all;
  for (const Json& item : json.get_ref<const Json::array_t&>()) {
    all.push_back(text(item));
  }
  return all;
}

template <class Enum>
Enum named(const std::string& name) {
  const std::optional<Enum> value = from_name<Enum>(name);
  if (!value) {
    detail::fail("\"{}\" is none of {}", name, fmt::to_string(fmt::join(names_of(Enum{}), ", ")));
  }
  return *value;
}

template <class Enum>
std::vector<Enum> all_named(const Json& json) {
  std::vector<Enum> values;
  for (const std::string& name : texts(json)) {
    values.push_back(named<Enum>(name));
  }
  return values;
}

int64_t count_in(const Json& json, int64_t lowest = 0, int64_t highest = int64_t{1} << 40) {
  if (!json.is_number_integer() || json < lowest || json > highest) {
    detail::fail("expected a number from {} to {}", lowest, highest);
  }
  return json.get<int64_t>();
}

int small_count_in(const Json& json, int lowest = 0, int highest = INT32_MAX) {
  return static_cast<int>(count_in(json, lowest, highest));
}

Plan read_plan(const Json& json) {
  Plan plan{.selection = {.subjects = texts(json.at("ops")),
                          .dtypes = all_named<DType>(json.at("dtypes")),
                          .tiers = all_named<Tier>(json.at("tiers")),
                          .names = texts(json.at("cases")),
                          .seed = json.at("seed").get<uint64_t>(),
                          .level = named<Level>(text(json.at("level")))},
            .shards = small_count_in(json.at("shards"), 1),
            .fuzz = json.at("fuzz_seconds").get<double>()};
  plan.shard = small_count_in(json.at("shard"), 1, plan.shards);
  if (!json.at("profile").is_null()) {
    plan.profile = named<Profile>(text(json.at("profile")));
  }
  return plan;
}

Failure read_failure(const Json& json) {
  Failure failure{.operands = lines(json.at("operands")),
                  .elements = count_in(json.at("elements")),
                  .fatal = json.at("fatal").get<bool>(),
                  .intermittent = json.at("intermittent").get<bool>(),
                  .kernels = texts(json.at("kernels"))};
  if (json.contains("diagnosis")) {
    const Json& found = json.at("diagnosis");
    failure.diagnosis = {text(found.at("rerun")),     text(found.at("note")),
                         lines(found.at("smallest")), texts(found.at("depends_on")),
                         text(found.at("file")),      text(found.at("replay")),
                         texts(found.at("after"))};
  }
  return failure;
}

Record read_record(const Json& json) {
  Record record{.tier = named<Tier>(text(json.at("tier"))),
                .subject = text(json.at("op")),
                .dtype = text(json.at("dtype")),
                .grade = named<Grade>(text(json.at("outcome"))),
                .route = named<Route>(json.value("route", "native")),
                .typical = json.value("typical", false),
                .checked_device = !json.value("idle", false),
                .count = json.contains("count") ? count_in(json.at("count"), 1) : 1,
                .message = printable(json.value("message", ""))};
  if (json.contains("profile")) {
    record.membership = {named<Profile>(text(json.at("profile"))), json.value("required", false)};
  }
  if (record.grade == Grade::failed || record.grade == Grade::waived) {
    record.failure = std::make_shared<Failure>(read_failure(json.at("failure")));
  }
  return record;
}

Report read(const Json& json) {
  if (!json.is_object() || !json.contains("format") || json.at("format") != kReportFormat) {
    detail::fail("it is no report of `tenon conform --json`");
  }
  if (const int version = small_count_in(json.at("version"), 1); version > kReportVersion) {
    detail::fail("it has version {}, and this release reads up to version {}", version,
                 kReportVersion);
  }
  const Json& plugin = json.at("plugin");
  const Json& device = json.at("device");
  const Json& run = json.at("run");
  Report report{.tenon_version = text(json.at("tenon_version")),
                .profile_version = small_count_in(json.at("profile_version")),
                .candidate = {.plugin = text(plugin.at("name")),
                              .version = text(plugin.at("version")),
                              .path = text(plugin.at("path")),
                              .digest = text(plugin.at("digest")),
                              .abi = text(plugin.at("abi")),
                              .index = small_count_in(device.at("index")),
                              .device = text(device.at("name")),
                              .asynchronous = device.at("asynchronous").get<bool>(),
                              .dtypes = texts(device.at("dtypes")),
                              .declarations = texts(device.at("declarations")),
                              .description_digest = text(device.at("digest")),
                              .options = texts(plugin.at("options")),
                              .disabled_kernels = texts(plugin.at("disabled_kernels")),
                              .validated = plugin.at("validated").get<bool>()},
                .plan = read_plan(json.at("plan")),
                .command = text(run.at("command")),
                .started = text(run.at("started")),
                .seconds = run.at("seconds").get<double>(),
                .ending = named<Ending>(text(run.at("ending"))),
                .running = texts(run.at("running")),
                .planned = count_in(run.at("planned"))};
  for (const Json& shard : run.at("missing_shards").get_ref<const Json::array_t&>()) {
    report.missing_shards.push_back(small_count_in(shard, 1));
  }
  for (const Profile profile : kProfiles) {
    const Json& required = json.at("profiles").at(std::string(name_of(profile))).at("required");
    if (!required.is_null()) {
      report.required[profile] = count_in(required);
    }
  }
  for (const Json& waiver : json.at("waivers")) {
    report.waivers.push_back(
        {text(waiver.at("pattern")), text(waiver.at("reason")), small_count_in(waiver.at("line"))});
  }
  uint64_t spelled_out = 0;
  for (const Json& row : json.at("cases")) {
    const Record record = read_record(row);
    const std::string prefix = text(row.at("prefix"));
    const Strings endings = texts(row.at("names"));
    // Each name gets a copy of what its row says once.
    spelled_out += endings.size() * (sizeof record + prefix.size() + record.subject.size() +
                                     record.dtype.size() + record.message.size());
    if (spelled_out > kMostMebibytesOfCases << 20) {
      detail::fail("its cases would take more than {} MiB", kMostMebibytesOfCases);
    }
    for (const std::string& ending : endings) {
      report.add(prefix + ending, record);
    }
  }
  return report;
}

}  // namespace

Report read_report(const std::string& path) {
  const std::string contents = read_json_text(path);
  try {
    return read(Json::parse(contents));
  } catch (const Json::parse_error& error) {
    detail::fail<SetupError>("cannot read {}: it is not JSON, or is cut off, at byte {}", path,
                             error.byte);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    detail::fail<SetupError>("cannot read {}: it is damaged:{}", path,
                             cause.substr(cause.find(']') + 1));
  } catch (const Error& error) {
    detail::fail<SetupError>("cannot read {}: {}", path, error.what());
  }
}

}  // namespace tenon::conformance
