// All that a run found, as a value. docs/reports.md describes its stored form.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cases/catalog.hpp"
#include "reports/profiles.hpp"
#include "reports/waivers.hpp"

namespace tenon::conformance {

/// How a case counts.
enum class Grade : uint8_t {
  passed,
  failed,
  waived,    ///< it failed, and a waiver matches it
  declined,  ///< by a kernel that was called directly
  host,      ///< right, but it fell back to the host
  skipped,
  barred,  ///< it did not run, as it needs a kernel that keeps hanging
  inapplicable,
};
inline constexpr size_t kGradeCount = 8;

/// Why a run ended. A later one is worse.
enum class Ending : uint8_t {
  finished,
  budget,
  first_failure,
  hangs,
  parts_missing,  ///< of a merged report
  interrupted,
  checkpoint,  ///< it had not ended when the report was written
};

std::span<const std::string_view> names_of(Grade);
std::span<const std::string_view> names_of(Ending);

/// "passed", "on the host"
std::string_view phrase_of(Grade grade);

/// What more runs of a failed case have shown.
struct Diagnosis {
  /// A command that runs the case again.
  std::string rerun;
  /// Set if it does not fail alone, or not every time.
  std::string note;
  /// The message and operands of the smallest case that fails alike, if that is another one.
  std::string smallest;
  /// Phrases that follow "only when".
  std::vector<std::string> depends_on;
  /// The file with the smallest case's operands, and the command that makes the call from it.
  std::string file;
  std::string replay;
  /// If it passes alone: the cases after which it fails, in order.
  std::vector<std::string> after;
};

struct Failure {
  /// One line for each.
  std::string operands;
  /// In the largest operand.
  int64_t elements = 0;
  /// Whether it crashed or hung.
  bool fatal = false;
  bool intermittent = false;
  /// The ops whose kernels it called.
  std::vector<std::string> kernels;
  std::optional<Diagnosis> diagnosis;
};

struct Record {
  Tier tier = Tier::op;
  std::string subject;
  /// Empty in the runtime tier.
  std::string dtype;
  Grade grade = Grade::passed;
  Route route = Route::native;
  /// As in Case and Result.
  bool typical = false;
  bool checked_device = true;
  std::optional<Membership> membership;
  /// Above 1 only for drawn cases that did not fail, which are not named one by one.
  int64_t count = 1;
  std::string message;
  /// The reason, if it is waived.
  std::string waiver;
  /// Set if it failed or is waived.
  std::shared_ptr<Failure> failure;
};

/// What was asked for.
struct Plan {
  Selection selection;
  std::optional<Profile> profile;
  /// From 1.
  int shard = 1;
  int shards = 1;
  /// Above 0: draw cases for so many seconds, instead of running the catalogue.
  double fuzz = 0;

  bool is_filtered() const;
};

/// The backend that was checked.
struct Candidate {
  std::string plugin;
  std::string version;
  std::string path;
  /// Of the plugin's file. It tells builds apart, and is no proof against forgery.
  std::string digest;
  std::string abi;
  int index = 0;
  std::string device;
  bool asynchronous = false;
  std::vector<std::string> dtypes;
  std::vector<std::string> declarations;
  /// Of all that the plugin says of this device and of its kernels.
  std::string description_digest;
  /// NAME=VALUE, for all that the plugin has.
  std::vector<std::string> options;
  std::vector<std::string> disabled_kernels;
  /// Whether TENON_VALIDATE was on.
  bool validated = false;

  bool is_emulated() const;
  /// "acme:0 (Acme X1)"
  std::string title() const;
};

/// The name of a failure after a worker's last case.
inline constexpr const char* kExitRecord = "runtime.exit.status";

struct Report {
  std::string tenon_version;
  int profile_version = kProfileVersion;
  Candidate candidate;
  Plan plan;
  /// What reruns a case, but for its `--case`.
  std::string command;
  /// In UTC, as ISO 8601 writes it.
  std::string started;
  double seconds = 0;
  Ending ending = Ending::checkpoint;
  /// The cases that an interrupt found running.
  std::vector<std::string> running;
  /// Of a merged report: the shards that it was not given.
  std::vector<int> missing_shards;
  /// How many cases the plan has, in all its shards.
  int64_t planned = 0;
  /// How many cases each profile requires. One that the plan does not cover is left out.
  std::map<Profile, int64_t> required;
  std::vector<Waiver> waivers;
  /// By the name of the case.
  std::map<std::string, Record> records;

  /// If the name has a record already, a failure outweighs all else, and all else a bar.
  const Record& add(const std::string& name, Record record);
  /// How many planned cases have no record.
  int64_t unreached() const;
  /// Those, and the barred ones.
  int64_t missing() const;
  void set_waivers(std::vector<Waiver> list);
};

/// A report without records, of a run that starts now.
Report start_report(const BackendInfo& backend, const Plan& plan);

Record make_record(const Case& c, const Result& result);

/// Why the records of the two cannot stand in one report, or nothing.
std::optional<std::string> mismatch(const Report& a, const Report& b);

/// Adds a report that has no mismatch.
void merge(Report& whole, const Report& part);

}  // namespace tenon::conformance
