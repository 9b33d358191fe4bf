// The functions that can be called.
#pragma once

#include <tenon/rpc.hpp>

namespace tenon::detail {

namespace rpc = distributed::rpc;

using RemoteFunction = std::function<rpc::Value(const rpc::Arguments&)>;

/// It also takes the names that start with "tenon.".
void add_function(const std::string& name, RemoteFunction function);
/// Throws ValueError if there is none.
const RemoteFunction& find_function(const std::string& name);

/// Defining one at namespace scope adds one of Tenon's own.
struct BuiltInFunction {
  BuiltInFunction(const std::string& name, RemoteFunction function) {
    add_function(name, std::move(function));
  }
};

}  // namespace tenon::detail
