// Reading a plugin's structs, whatever their version (ABI-1).
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "runtime/fail.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {

/// Copies as much of a struct as both sides know, and leaves the rest zero. `required_bytes` is
/// where its last required field ends.
template <class Table>
Table read_table(const Table* table, std::string_view what, size_t required_bytes) {
  if (table == nullptr) {
    fail("it gave no {}", what);
  }
  uint32_t size = 0;
  std::memcpy(&size, table, sizeof size);
  if (size < required_bytes) {
    fail("its {} is too short: struct_size is {}, and the required fields end at {} (ABI-1)", what,
         size, required_bytes);
  }
  Table copy{};
  // Whole words only: half of a pointer is worse than none.
  std::memcpy(&copy, table, std::min<size_t>(size / 8 * 8, sizeof copy));
  return copy;
}

/// The plugin's extension table of this name. `required_bytes` is where its version 1 ends.
template <class Table>
std::optional<Table> read_extension(const Plugin& plugin, std::string_view name,
                                    size_t required_bytes) {
  std::optional<Table> found;
  for (const TenonExtension* header : plugin.extensions) {
    if (header->name != name) {
      continue;
    }
    if (found || header->version == 0) {
      fail("it has {} {}", found ? "two tables named" : "version 0 of", name);
    }
    found = read_table(reinterpret_cast<const Table*>(header), fmt::format("{} table", name),
                       required_bytes);
  }
  return found;
}

/// An array that travels with its stride. `what` names one entry.
template <class Entry>
std::vector<Entry> read_entries(const Entry* first, uint32_t count, uint32_t stride,
                                std::string_view what, size_t required_bytes) {
  if (count != 0 && (first == nullptr || stride % alignof(Entry) != 0)) {
    fail("its table of {} {}s has no array, or a stride of {}", count, what, stride);
  }
  std::vector<Entry> entries;
  for (size_t index = 0; index < count; ++index) {
    const auto* entry =
        reinterpret_cast<const Entry*>(reinterpret_cast<const char*>(first) + index * stride);
    if (entry->struct_size > stride) {
      fail("its {} {} has a struct_size of {}, but the stride is {}", what, index,
           entry->struct_size, stride);
    }
    entries.push_back(read_table(entry, fmt::format("{} {}", what, index), required_bytes));
  }
  return entries;
}

}  // namespace tenon::detail
