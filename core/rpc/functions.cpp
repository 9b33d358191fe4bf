#include "rpc/functions.hpp"

#include "runtime/fail.hpp"

namespace tenon {
namespace detail {
namespace {

/// Never destroyed, and no entry is ever removed.
struct FunctionTable {
  std::mutex mutex;
  std::map<std::string, RemoteFunction> by_name;
};

FunctionTable& function_table() {
  static auto* const table = new FunctionTable;
  return *table;
}

}  // namespace

void add_function(const std::string& name, RemoteFunction function) {
  const std::scoped_lock lock(function_table().mutex);
  if (function_table().by_name.contains(name)) {
    fail<ValueError>("a function is registered as \"{}\" already", name);
  }
  function_table().by_name[name] = std::move(function);
}

const RemoteFunction& find_function(const std::string& name) {
  const std::scoped_lock lock(function_table().mutex);
  const auto found = function_table().by_name.find(name);
  if (found == function_table().by_name.end()) {
    fail<ValueError>("no function is registered under that name");
  }
  return found->second;
}

}  // namespace detail

namespace distributed::rpc {

using detail::fail;

void register_function(const std::string& name, std::function<Value(const Arguments&)> function) {
  if (name.empty() || name.starts_with("tenon.") || !function) {
    fail<ValueError>("cannot register \"{}\": it needs a function, and a name outside \"tenon.\"",
                     name);
  }
  detail::add_function(name, std::move(function));
}

void Value::throw_other_type(size_t wanted) const {
  constexpr std::array kKinds = {"None",    "a bool",  "an int",   "a float", "a string",
                                 "bytes",   "a dtype", "a tensor", "an RRef", "a list",
                                 "a tuple", "a dict",  "an object"};
  static_assert(kKinds.size() == std::variant_size_v<Variant>);
  fail<TypeError>("expected {}, not {}", kKinds[wanted], kKinds[variant_.index()]);
}

const Value& Arguments::operator[](size_t index) const {
  if (index >= positional.size()) {
    fail<IndexError>("expected at least {} arguments, not {}", index + 1, positional.size());
  }
  return positional[index];
}

}  // namespace distributed::rpc
}  // namespace tenon
