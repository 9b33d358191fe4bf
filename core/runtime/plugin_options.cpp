#include "runtime/plugin_options.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>
#include <tenon/backend_options.hpp>

#include "runtime/backend_lists.hpp"
#include "runtime/discovery.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/tables.hpp"

namespace tenon {
namespace detail {
namespace {

/// Each is 1024 times the one before.
constexpr std::string_view kUnits = "KMGT";

bool has_range(const TenonOption& option) { return option.least != 0 || option.most != 0; }

std::string in_units(int64_t bytes) {
  size_t unit = 0;
  for (; unit < kUnits.size() && bytes != 0 && bytes % 1024 == 0; ++unit) {
    bytes /= 1024;
  }
  return fmt::format("{}{}", bytes, unit == 0 ? "" : kUnits.substr(unit - 1, 1));
}

std::string expectation(const TenonOption& option) {
  switch (option.kind) {
    case TENON_OPTION_FLAG:
      return "0 or 1";
    case TENON_OPTION_INT:
      if (option.most == INT64_MAX) {
        return fmt::format("a whole number of {} or more", option.least);
      }
      return has_range(option)
                 ? fmt::format("a whole number from {} to {}", option.least, option.most)
                 : "a whole number";
    case TENON_OPTION_BYTES:
      return fmt::format("a size{}, such as 512K or 4G",
                         has_range(option) ? fmt::format(" from {} to {}", in_units(option.least),
                                                         in_units(option.most))
                                           : "");
    case TENON_OPTION_CHOICE:
      return fmt::format("one of {}", fmt::join(split(option.choices, '|'), ", "));
    default:
      return "text";
  }
}

std::optional<int64_t> position(const std::vector<std::string>& words, std::string_view word) {
  const auto found = std::ranges::find(words, word);
  return found != words.end() ? std::optional(found - words.begin()) : std::nullopt;
}

std::optional<int64_t> parse_amount(const TenonOption& option, std::string_view text) {
  const bool is_size = option.kind == TENON_OPTION_BYTES;
  int64_t unit = 1;
  if (is_size && !text.empty() && kUnits.find(text.back()) != std::string_view::npos) {
    unit <<= 10 * (kUnits.find(text.back()) + 1);
    text.remove_suffix(1);
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || (is_size && number < 0) ||
      __builtin_mul_overflow(number, unit, &number) ||
      (has_range(option) && (number < option.least || number > option.most))) {
    return std::nullopt;
  }
  return number;
}

std::optional<int64_t> parse(const TenonOption& option, std::string_view text) {
  switch (option.kind) {
    case TENON_OPTION_FLAG: {
      const std::optional<int64_t> found = position({"0", "1", "false", "true"}, text);
      return found ? std::optional(*found % 2) : std::nullopt;
    }
    case TENON_OPTION_INT:
    case TENON_OPTION_BYTES:
      return parse_amount(option, text);
    case TENON_OPTION_CHOICE:
      return position(split(option.choices, '|'), text);
    default:
      return text.find('\0') == std::string_view::npos ? std::optional<int64_t>(0) : std::nullopt;
  }
}

/// What is wrong with a declaration, or null.
const char* flaw_of(const TenonOption& option) {
  if (option.kind > TENON_OPTION_CHOICE) {
    return "has a kind that is no TENON_OPTION_*";
  }
  if (option.default_value == nullptr || option.help == nullptr) {
    return "lacks `default_value` or `help`, which are required";
  }
  if (option.number == nullptr && option.text == nullptr) {
    return "has neither `number` nor `text`, so its value would go nowhere";
  }
  if (option.kind == TENON_OPTION_CHOICE && option.choices == nullptr) {
    return "is a choice without `choices`";
  }
  return option.least > option.most ? "has a `least` above its `most`" : nullptr;
}

}  // namespace

PluginOptions::PluginOptions(const Plugin& plugin) : plugin_(plugin.name) {
  const TenonOptionTable table =
      read_extension<TenonOptionTable>(plugin, TENON_OPTIONS_NAME,
                                       offsetof(TenonOptionTable, options) + sizeof(void*))
          .value_or(TenonOptionTable{});
  for (const TenonOption& option :
       read_entries(table.options, table.option_count, table.option_stride, "option",
                    offsetof(TenonOption, text))) {
    if (option.kind > TENON_OPTION_CHOICE && plugin.abi_minor > TENON_ABI_MINOR) {
      continue;
    }
    if (option.name == nullptr || !is_plugin_name(option.name)) {
      fail("its option {} needs a name of lower-case letters, digits and _, with a letter first",
           options_.size());
    }
    if (const char* flaw = flaw_of(option)) {
      fail("its option {} {}", option.name, flaw);
    }
    for (const Option& earlier : options_) {
      if (std::string_view(earlier.declared.name) == option.name) {
        fail("it has two options named {}", option.name);
      }
    }
    try {
      store(options_.emplace_back(Option{option}), option.default_value);
    } catch (const SetupError& error) {
      fail("its own default is refused: {}", error.what());
    }
  }
}

void PluginOptions::store(Option& option, std::string_view value) {
  const TenonOption& declared = option.declared;
  const auto refuse = [&](std::string_view why) {
    fail<SetupError>("{}.{}={}: {}", plugin_, declared.name, value, why);
  };
  const std::optional<int64_t> number = parse(declared, value);
  if (!number) {
    refuse("expected " + expectation(declared));
  }
  if (frozen_) {
    if (declared.kind == TENON_OPTION_TEXT ? value != option.value : number != option.number) {
      refuse(fmt::format("it stays {}, as {} is in use. Set options before you name its devices.",
                         option.value, plugin_));
    }
    return;
  }
  const std::string text(value);
  if (declared.check != nullptr) {
    if (const TenonStatus status = declared.check(text.c_str(), *number); status != TENON_OK) {
      refuse(take_failure(status));
    }
  }
  option.value = text;
  option.number = *number;
  if (declared.number != nullptr) {
    *declared.number = *number;
  }
  if (declared.text != nullptr) {
    *declared.text = texts_.emplace_back(text).c_str();
  }
}

void PluginOptions::set(std::string_view name, std::string_view value) {
  const std::scoped_lock lock(mutex_);
  const auto name_of = [](const Option& option) { return std::string_view(option.declared.name); };
  const auto found = std::ranges::find(options_, name, name_of);
  if (found == options_.end()) {
    fail<SetupError>("{} has no option \"{}\". It has {}.", plugin_, name,
                     options_.empty() ? "none"
                                      : fmt::to_string(fmt::join(
                                            options_ | std::views::transform(name_of), ", ")));
  }
  store(*found, value);
}

void PluginOptions::freeze() {
  const std::scoped_lock lock(mutex_);
  // Only a plugin that was accepted comes here, and so lasts.
  if (!std::exchange(frozen_, true)) {
    hold_across_fork(mutex_);
  }
}

std::vector<OptionInfo> PluginOptions::list() {
  const std::scoped_lock lock(mutex_);
  std::vector<OptionInfo> all;
  all.reserve(options_.size());
  for (const auto& [declared, number, value] : options_) {
    all.push_back(
        {declared.name, value, declared.default_value, expectation(declared), declared.help});
  }
  return all;
}

void load_options(Plugin& plugin) {
  plugin.options = std::make_shared<PluginOptions>(plugin);
  for (const ListItem& item : items_for(plugin, kOptionsVariable)) {
    const size_t equals = item.text.find('=');
    if (item.negated || equals == std::string::npos) {
      fail("{}: {}: expected NAME=VALUE or PLUGIN.NAME=VALUE", kOptionsVariable, item.written);
    }
    try {
      plugin.options->set(item.text.substr(0, equals), item.text.substr(equals + 1));
    } catch (const SetupError& error) {
      fail("{}: {}", kOptionsVariable, error.what());
    }
  }
}

}  // namespace detail

std::map<std::string, std::string> backend_options(std::string_view backend) {
  std::map<std::string, std::string> values;
  for (const detail::OptionInfo& option : detail::find_plugin(backend).options->list()) {
    values.emplace(option.name, option.value);
  }
  return values;
}

void set_backend_option(std::string_view backend, std::string_view name, std::string_view value) {
  detail::find_plugin(backend).options->set(name, value);
}

}  // namespace tenon
