#include "reports/report.hpp"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "cases/wire.hpp"
#include "checks/operands.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

/// FNV-1a.
std::string digest_of(std::istream&& bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char block[65536]; bytes.read(block, sizeof block).gcount() > 0;) {
    for (const char *byte = block, *end = block + bytes.gcount(); byte != end; ++byte) {
      hash = (hash ^ static_cast<uint8_t>(*byte)) * 0x100000001b3;
    }
  }
  return fmt::format("{:016x}", hash);
}

/// One build can describe itself in several ways: by its settings, or the driver that it finds.
std::string description_digest(BackendInfo backend) {
  backend.devices = {backend.device()};
  backend.selected = 0;
  backend.path.clear();
  return digest_of(std::istringstream(serialise(backend)));
}

std::string listed(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

Grade grade_of(const Case& c, const Result& result) {
  switch (result.outcome) {
    case Outcome::passed:
      return Grade::passed;
    case Outcome::failed:
      return Grade::failed;
    case Outcome::inapplicable:
      return Grade::inapplicable;
    case Outcome::barred:
      return Grade::barred;
    case Outcome::skipped:
      break;
  }
  if (c.tier == Tier::kernel && result.message.starts_with("the kernel declined")) {
    return Grade::declined;
  }
  return result.route == Route::host ? Grade::host : Grade::skipped;
}

void waive(const std::vector<Waiver>& waivers, const std::string& name, Record& record) {
  if (record.failure) {
    const auto found =
        std::ranges::find_if(waivers, [&](const Waiver& w) { return w.matches(name); });
    record.grade = found != waivers.end() ? Grade::waived : Grade::failed;
    record.waiver = found != waivers.end() ? found->reason : "";
  }
}

bool alike(const auto& a, const auto& b) {
  return std::set(a.begin(), a.end()) == std::set(b.begin(), b.end());
}

}  // namespace

std::span<const std::string_view> names_of(Grade) {
  static constexpr std::array<std::string_view, kGradeCount> names = {
      "passed", "failed", "waived", "declined", "host", "skipped", "barred", "inapplicable"};
  return names;
}

std::span<const std::string_view> names_of(Ending) {
  static constexpr std::string_view names[] = {
      "finished", "budget", "first_failure", "hangs", "parts_missing", "interrupted", "checkpoint"};
  return names;
}

std::string_view phrase_of(Grade grade) {
  return grade == Grade::host ? "on the host" : name_of(grade);
}

bool Plan::is_filtered() const {
  return !selection.subjects.empty() || !selection.dtypes.empty() || !selection.tiers.empty() ||
         !selection.names.empty() || profile || fuzz > 0;
}

bool Candidate::is_emulated() const {
  const auto lower = [](char c) {
    return static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  };
  return !std::ranges::search(device, std::string_view("emulated"), {}, lower).empty();
}

std::string Candidate::title() const { return fmt::format("{}:{} ({})", plugin, index, device); }

const Record& Report::add(const std::string& name, Record record) {
  waive(waivers, name, record);
  const auto [place, is_new] = records.try_emplace(name, record);
  Record& old = place->second;
  if (!is_new && plan.fuzz > 0 && !record.failure) {
    old.count += record.count;
    old.checked_device |= record.checked_device;
  } else if (old.grade == Grade::barred ||
             (!old.failure && record.grade != Grade::passed && record.grade != Grade::barred)) {
    old = std::move(record);
  }
  return old;
}

int64_t Report::unreached() const {
  const auto done = static_cast<int64_t>(records.size() - records.count(kExitRecord));
  return std::max<int64_t>(planned - done, 0);
}

int64_t Report::missing() const {
  int64_t barred = 0;
  for (const auto& [name, record] : records) {
    barred += record.grade == Grade::barred ? record.count : 0;
  }
  return unreached() + barred;
}

void Report::set_waivers(std::vector<Waiver> list) {
  waivers = std::move(list);
  for (auto& [name, record] : records) {
    waive(waivers, name, record);
  }
}

Report start_report(const BackendInfo& backend, const Plan& plan) {
  Candidate candidate{.plugin = backend.name,
                      .version = backend.version,
                      .path = printable(backend.path),
                      .digest = digest_of(std::ifstream(backend.path, std::ios::binary)),
                      .abi = fmt::format("{}.{}", TENON_ABI_MAJOR, backend.abi_minor),
                      .index = backend.selected,
                      .device = backend.device().name,
                      .asynchronous = backend.asynchronous,
                      .declarations = declarations(backend, backend.selected),
                      .description_digest = description_digest(backend),
                      .disabled_kernels = backend.disabled_kernels,
                      .validated = backend.validated};
  for (const OptionDescription& option : backend.options) {
    candidate.options.push_back(option.name + '=' + option.value);
  }
  for (const DType dtype : detail::kAllDTypes) {
    if (detail::contains(backend.device().dtypes, dtype)) {
      candidate.dtypes.emplace_back(to_string(dtype));
    }
  }
  return {.tenon_version = TENON_VERSION,
          .candidate = std::move(candidate),
          .plan = plan,
          .started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))};
}

Record make_record(const Case& c, const Result& result) {
  Record record{.tier = c.tier,
                .subject = c.subject,
                .dtype = c.tier == Tier::runtime ? "" : std::string(to_string(c.dtype)),
                .grade = grade_of(c, result),
                .route = result.route,
                .typical = c.typical,
                .checked_device = result.checked_device,
                .membership = membership_of(c)};
  if (record.grade != Grade::inapplicable) {
    record.message = result.message;
  }
  if (record.grade == Grade::failed) {
    const bool undescribed = c.is_of_op() && result.operands.empty();
    record.failure = std::make_shared<Failure>(
        Failure{.operands = undescribed ? describe(op_labelled(c.subject), c) : result.operands,
                .elements = c.largest_operand(),
                .fatal = result.crashed || result.timed_out,
                .intermittent = result.intermittent,
                .kernels = result.kernels});
  }
  return record;
}

std::optional<std::string> mismatch(const Report& a, const Report& b) {
  const Selection& first = a.plan.selection;
  const Selection& second = b.plan.selection;
  const std::tuple<const char*, std::string, std::string> facts[] = {
      {"releases of Tenon", a.tenon_version, b.tenon_version},
      {"plugins", a.candidate.plugin, b.candidate.plugin},
      {"builds of the plugin", a.candidate.digest, b.candidate.digest},
      {"options", listed(a.candidate.options), listed(b.candidate.options)},
      {"sets of kernels switched off", listed(a.candidate.disabled_kernels),
       listed(b.candidate.disabled_kernels)},
      {"settings of TENON_VALIDATE", a.candidate.validated ? "on" : "off",
       b.candidate.validated ? "on" : "off"},
      {"devices", a.candidate.device, b.candidate.device},
      {"dtypes", listed(a.candidate.dtypes), listed(b.candidate.dtypes)},
      {"declarations", listed(a.candidate.declarations), listed(b.candidate.declarations)},
      {"kernel tables or limits of the device", a.candidate.description_digest,
       b.candidate.description_digest},
      {"levels", std::string(name_of(first.level)), std::string(name_of(second.level))},
      {"seeds", std::to_string(first.seed), std::to_string(second.seed)}};
  for (const auto& [what, one, other] : facts) {
    if (one != other) {
      return fmt::format("they are of different {}: {} and {}", what, one, other);
    }
  }
  if (a.plan.fuzz > 0 || b.plan.fuzz > 0) {
    return "a run of --fuzz stands alone";
  }
  if (!alike(first.subjects, second.subjects) || !alike(first.dtypes, second.dtypes) ||
      !alike(first.tiers, second.tiers) || !alike(first.names, second.names) ||
      a.plan.profile != b.plan.profile) {
    return "they have different filters";
  }
  if (a.planned != b.planned) {
    return fmt::format("they plan {} and {} cases", a.planned, b.planned);
  }
  return std::nullopt;
}

void merge(Report& whole, const Report& part) {
  std::vector<Waiver> waivers = whole.waivers;
  for (const Waiver& waiver : part.waivers) {
    if (std::ranges::count(waivers, waiver.pattern, &Waiver::pattern) == 0) {
      waivers.push_back(waiver);
    }
  }
  whole.set_waivers(std::move(waivers));
  for (const auto& [name, record] : part.records) {
    whole.add(name, record);
  }
  whole.started = std::min(whole.started, part.started);
  whole.seconds += part.seconds;
  whole.plan.shard = whole.plan.shards = 1;
  whole.running.clear();
  whole.missing_shards.clear();
  whole.ending = whole.unreached() == 0 ? Ending::finished : Ending::parts_missing;
}

}  // namespace tenon::conformance
