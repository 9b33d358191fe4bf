// The host's side of <tenon/extensions/options.h>.
#pragma once

#include <tenon/extensions/options.h>

#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/plugin.hpp"

namespace tenon::detail {

struct OptionInfo {
  std::string name;
  std::string value;
  std::string default_value;
  std::string expected;  ///< "a whole number from 1 to 32"
  std::string help;
};

class PluginOptions {
 public:
  /// Reads the plugin's table, if it has one, and stores the defaults. Throws Error if it is
  /// malformed.
  explicit PluginOptions(const Plugin& plugin);

  /// Throws SetupError, having changed nothing.
  void set(std::string_view name, std::string_view value);
  /// From now on the plugin may rely on the values (OPTION-1).
  void freeze();
  std::vector<OptionInfo> list();

 private:
  struct Option {
    TenonOption declared;
    int64_t number = 0;
    std::string value;
  };

  void store(Option& option, std::string_view value);

  const std::string plugin_;
  std::mutex mutex_;
  std::vector<Option> options_;
  /// All that the plugin was ever pointed at.
  std::list<std::string> texts_;
  bool frozen_ = false;
};

/// Gives the plugin its options, and their values from TENON_OPTIONS.
void load_options(Plugin& plugin);

}  // namespace tenon::detail
