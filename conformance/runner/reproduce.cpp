#include "runner/reproduce.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "runner/text.hpp"
#include "runner/worker_pool.hpp"

namespace tenon::conformance {
namespace {

using Cases = std::vector<const Case*>;

constexpr size_t kNamesInACommand = 20;

bool fails_after(const Cases& earlier, const Case& c, Seconds timeout) {
  WorkerPool pool(1, timeout);
  for (const Case* before : earlier) {
    pool.submit(*before);
  }
  pool.submit(c);
  const bool failed = pool.wait_for(c).outcome == Outcome::failed;
  pool.finish();
  return failed;
}

/// Drops ever smaller runs of cases, for as long as `c` still fails after the rest.
Cases shrink(Cases earlier, const Case& c, Seconds timeout, Clock::time_point deadline) {
  for (size_t run = earlier.size(); run > 1;) {
    run = (std::min(run, earlier.size()) + 1) / 2;
    for (size_t start = 0; start < earlier.size() && run < earlier.size();) {
      if (Clock::now() > deadline) {
        return earlier;
      }
      Cases rest = earlier;
      const auto first = rest.begin() + static_cast<ptrdiff_t>(start);
      rest.erase(first, first + static_cast<ptrdiff_t>(std::min(run, rest.size() - start)));
      if (fails_after(rest, c, timeout)) {
        earlier = std::move(rest);
      } else {
        start += run;
      }
    }
  }
  return earlier;
}

/// A long list goes into a temporary file, which is left for the command to read.
std::string case_list(const Cases& cases) {
  std::vector<std::string_view> names;
  for (const Case* c : cases) {
    names.push_back(c->name);
  }
  std::error_code none;
  std::string path = std::filesystem::temp_directory_path(none) / "tenon_cases_XXXXXX";
  const int file = names.size() > kNamesInACommand ? mkstemp(path.data()) : -1;
  if (file < 0) {
    return fmt::to_string(fmt::join(names, ","));
  }
  close(file);
  std::ofstream(path) << fmt::format("{}\n", fmt::join(names, "\n"));
  return fmt::format("$(cat {})", shell_quoted(path));
}

}  // namespace

Reproduction reproduce(const Case& c, const Result& result, Cases earlier, Seconds timeout,
                       Clock::time_point deadline) {
  const std::string alone = "--case " + c.name;
  Reproduction by_chance{"--gtest_repeat=100 " + alone,
                         "It depends on timing, so one run may pass."};
  if (result.intermittent) {
    return by_chance;
  }
  if (c.tier == Tier::runtime || result.timed_out || fails_after({}, c, timeout)) {
    return {alone, ""};
  }
  // A command runs each case once, in the catalog's order.
  std::erase_if(earlier, [&](const Case* before) { return before >= &c; });
  std::ranges::sort(earlier);
  earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());

  Cases alike = earlier;
  std::erase_if(alike, [&](const Case* before) { return before->subject != c.subject; });
  if (!alike.empty() && fails_after(alike, c, timeout)) {
    earlier = std::move(alike);
  } else if (alike.size() == earlier.size() || !fails_after(earlier, c, timeout)) {
    return by_chance;
  }
  earlier = shrink(std::move(earlier), c, timeout, deadline);
  earlier.push_back(&c);
  return {"--jobs 1 --case " + case_list(earlier),
          "It passes alone, so it depends on earlier cases: look for a stale plan (KERNEL-8), "
          "other state that outlives a call, or an ignored offset."};
}

}  // namespace tenon::conformance
