// Compiled code on disk, for later processes. It takes no lock: an entry appears whole, by a
// rename, and is checked whenever it is read. Without a usable folder it finds and keeps nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compile/files.hpp"

namespace tenon_cpu {

class Cache {
 public:
  // Reads TENON_CPU_CACHE_DIR and TENON_CPU_CACHE_MB. Throws for a bad size.
  Cache();

  std::optional<std::string> find(const std::string& key) const;
  // Then removes the entries that were used longest ago, until the rest fit.
  void keep(const std::string& key, const std::string& binary) const;

 private:
  void trim() const;
  void warn(const std::string& problem) const;

  uint64_t limit_bytes_;
  std::string path_;
  File folder_;
};

}  // namespace tenon_cpu
