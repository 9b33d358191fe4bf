// TENON_DISABLE_KERNELS: entries that leave a plugin's table as it is loaded.
#include <fmt/ranges.h>
#include <fnmatch.h>

#include "dispatch/declared_op.hpp"
#include "runtime/backend_lists.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

bool matches(const std::string& pattern, std::string_view name) {
  return fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
}

/// OP[:DTYPE][@FIRST[-LAST]], of which any part may be left out.
struct Pattern {
  explicit Pattern(const ListItem& item) {
    const auto refuse = [&](std::string_view why) {
      fail("{}: {}: {}", kDisableVariable, item.written, why);
    };
    const std::vector<std::string> parts = split(item.text, '@');
    const std::vector<std::string> names = split(parts[0], ':');
    if (item.text.empty() || parts.size() > 2 || names.size() > 2) {
      refuse("expected OP, OP:DTYPE, @ENTRY or @FIRST-LAST");
    }
    op = names[0].empty() ? "*" : names[0];
    for (const DType dtype : kAllDTypes) {
      dtypes |= names.size() == 1 || matches(names[1], to_string(dtype)) ? set_of(dtype) : 0;
    }
    if (dtypes == 0) {
      refuse("it names no dtype. There are " + dtype_names(dtypes::all) + '.');
    }
    if (parts.size() == 2) {
      const std::vector<std::string> ends = split(parts[1], '-');
      first = parse_count(ends.front()).value_or(-1);
      last = parse_count(ends.back()).value_or(-1);
      if (ends.size() > 2 || first < 0 || last < first) {
        refuse("expected an entry's number after the @, or a range such as 10-20");
      }
    }
  }

  std::string op;
  TenonDTypes dtypes = 0;
  int first = 0;
  int last = INT32_MAX;
};

struct Entry {
  std::string_view op;  ///< without a plugin's name
  int index;
  TenonDTypes dtypes;  ///< those in which it can be called
  TenonDTypes off = 0;
};

std::vector<Entry> entries_of(const Plugin& plugin) {
  std::vector<Entry> entries;
  for (int index = 0; index < std::ssize(plugin.kernels); ++index) {
    const TenonKernel& kernel = plugin.kernels[index];
    if (const Op* op = find_op(plugin, kernel.op)) {
      entries.push_back(
          {op->name.substr(op->name.find('.') + 1), index, kernel.dtypes & op->dtypes});
    }
  }
  return entries;
}

std::string what_there_is(const Plugin& plugin, const std::vector<Entry>& entries,
                          const Pattern& pattern) {
  std::vector<std::string> near;
  for (const Entry& entry : entries) {
    if (entry.op == pattern.op) {
      near.push_back(fmt::format("{}@{} ({})", entry.op, entry.index, dtype_names(entry.dtypes)));
    }
  }
  return near.empty() ? fmt::format("It has {} entries; `tenon ops` shows which ops are native.",
                                    plugin.kernels.size())
                      : fmt::format("It has {}.", fmt::join(near, " and "));
}

/// An entry that is left without dtypes keeps its place, as the names of cases count entries.
void switch_off(Plugin& plugin, const std::vector<Entry>& entries) {
  for (const Entry& entry : entries) {
    TenonDTypes& kept = plugin.kernels[entry.index].dtypes;
    if (entry.off == entry.dtypes && entry.off != 0) {
      kept = 0;
      plugin.disabled_kernels.push_back(fmt::format("{}@{}", entry.op, entry.index));
      continue;
    }
    kept &= ~entry.off;
    for (const DType dtype : kAllDTypes) {
      if (contains(entry.off, dtype)) {
        plugin.disabled_kernels.push_back(fmt::format("{}:{}@{}", entry.op, dtype, entry.index));
      }
    }
  }
}

void disable_kernels(Plugin& plugin) {
  const std::vector<ListItem> items = items_for(plugin, kDisableVariable);
  if (items.empty()) {
    return;
  }
  std::vector<Entry> entries = entries_of(plugin);
  for (Entry& entry : entries) {
    entry.off = items[0].negated ? entry.dtypes : 0;
  }
  for (const ListItem& item : items) {
    const Pattern pattern(item);
    TenonDTypes found = 0;
    for (Entry& entry : entries) {
      if (entry.index >= pattern.first && entry.index <= pattern.last &&
          matches(pattern.op, entry.op)) {
        const TenonDTypes named = entry.dtypes & pattern.dtypes;
        entry.off = item.negated ? entry.off & ~named : entry.off | named;
        found |= named;
      }
    }
    if (found == 0) {
      fail("{}: {} matches no kernel of {}. {}", kDisableVariable, item.written, plugin.name,
           what_there_is(plugin, entries, pattern));
    }
  }
  switch_off(plugin, entries);
  log_line(TENON_LOG_INFO, fmt::format("{} switches off in {}: {}", kDisableVariable, plugin.name,
                                       fmt::join(plugin.disabled_kernels, ",")));
}

const LoadStep disabling_kernels(LoadStage::disable_kernels, disable_kernels);

}  // namespace
}  // namespace tenon::detail
