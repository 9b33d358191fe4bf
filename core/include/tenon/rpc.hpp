// Calls between the ranks of a job: see docs/rpc.md.
#pragma once

#include <tenon/distributed.hpp>

namespace tenon {
namespace detail {
struct Reference;
}

namespace distributed::rpc {

/// What the called function threw, by its message.
class RemoteError : public Error {
 public:
  using Error::Error;
};

/// Naming a worker that does not exist throws ValueError.
struct WorkerInfo {
  WorkerInfo(std::string_view worker);
  WorkerInfo(const char* worker) : WorkerInfo(std::string_view(worker)) {}
  WorkerInfo(const std::string& worker) : WorkerInfo(std::string_view(worker)) {}
  WorkerInfo(int rank);

  std::string name;
  int id;
};

class Value;

/// A reference to a value that stays with its owner. It can be passed in calls, and the value is
/// freed when no worker has a reference left.
class RRef {
 public:
  /// Owned by this worker.
  explicit RRef(Value value);
  /// Internal.
  explicit RRef(std::shared_ptr<detail::Reference> state) : state_(std::move(state)) {}

  WorkerInfo owner() const;
  bool is_owner() const;
  /// On the owner: the value itself, once it is made.
  Value local_value() const;
  /// A copy, or on the owner the value itself. It throws what making the value has thrown.
  Value to_here(std::optional<Timeout> timeout = {}) const;

  /// Internal.
  const std::shared_ptr<detail::Reference>& state() const { return state_; }

 private:
  std::shared_ptr<detail::Reference> state_;
};

/// All that can travel: tensors, references and plain data.
class Value {
 public:
  using List = std::vector<Value>;
  using Dict = std::vector<std::pair<Value, Value>>;
  struct Tuple {
    List items;
  };
  struct Bytes {
    std::string data;
  };
  /// Anything at all, for an RRef to hold. It travels only as what `to_data` returns, if it has
  /// one.
  struct Object {
    std::any held;
    std::function<Value()> to_data;
  };
  /// Internal.
  using Variant = std::variant<std::monostate, bool, int64_t, double, std::string, Bytes, DType,
                               Tensor, RRef, List, Tuple, Dict, Object>;

  Value() = default;
  Value(bool flag) : variant_(flag) {}
  Value(int number) : variant_(int64_t{number}) {}
  Value(int64_t number) : variant_(number) {}
  Value(double number) : variant_(number) {}
  Value(const char* text) : variant_(std::string(text)) {}
  Value(std::string text) : variant_(std::move(text)) {}
  Value(Bytes bytes) : variant_(std::move(bytes)) {}
  Value(DType dtype) : variant_(dtype) {}
  /// An undefined tensor is None.
  Value(const Tensor& tensor) : variant_(tensor.defined() ? Variant(tensor) : Variant()) {}
  Value(RRef reference) : variant_(std::move(reference)) {}
  Value(List list) : variant_(std::move(list)) {}
  Value(Tuple tuple) : variant_(std::move(tuple)) {}
  Value(Dict dict) : variant_(std::move(dict)) {}
  Value(Object object) : variant_(std::move(object)) {}

  bool is_none() const { return variant_.index() == 0; }
  /// Whether it holds a T: bool, int64_t, double, std::string, DType, Tensor, RRef, or one of the
  /// types above.
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(variant_);
  }
  /// Throws TypeError if it holds another type.
  template <class T>
  const T& as() const {
    if (!is<T>()) {
      throw_other_type(index_of<T>());
    }
    return std::get<T>(variant_);
  }
  /// Internal.
  const Variant& variant() const { return variant_; }

 private:
  template <class T, size_t kIndex = 0>
  static constexpr size_t index_of() {
    if constexpr (std::is_same_v<T, std::variant_alternative_t<kIndex, Variant>>) {
      return kIndex;
    } else {
      return index_of<T, kIndex + 1>();
    }
  }
  [[noreturn]] void throw_other_type(size_t wanted) const;

  Variant variant_;
};

struct Arguments {
  Arguments(std::initializer_list<Value> values = {}) : positional(values) {}
  /// Throws IndexError if there are too few.
  const Value& operator[](size_t index) const;

  Value::List positional;
  std::map<std::string, Value> keywords;
};

/// Lets other workers call a function. Do it before init_rpc, or they may call too early. A name
/// that is taken, or that starts with "tenon.", throws ValueError.
void register_function(const std::string& name, std::function<Value(const Arguments&)> function);

struct RpcBackendOptions {
  /// How many calls a worker serves at once, not counting those that wait for a future.
  int num_worker_threads = 16;
  Timeout rpc_timeout = std::chrono::seconds(60);
};

/// Every rank of the job calls it, each with a name of its own. It needs no process group.
void init_rpc(const std::string& name, const RpcBackendOptions& options = {});
/// If `graceful`, it serves until every worker has called this and every call has ended. It throws
/// if one of them is silent for `rpc_timeout`, or after `timeout`.
void shutdown(bool graceful = true, std::optional<Timeout> timeout = {});
/// This worker.
WorkerInfo get_worker_info();
int get_worker_count();

/// The result, a RemoteError, or a DistTimeoutError. The arguments are copied before it returns.
Future<Value> rpc_async(const WorkerInfo& to, const std::string& function,
                        const Arguments& arguments = {}, std::optional<Timeout> timeout = {});
Value rpc_sync(const WorkerInfo& to, const std::string& function, const Arguments& arguments = {},
               std::optional<Timeout> timeout = {});
/// Leaves the result with `to`. `timeout` is the default of to_here.
RRef remote(const WorkerInfo& to, const std::string& function, const Arguments& arguments = {},
            std::optional<Timeout> timeout = {});

/// What this worker holds, for finding leaks.
struct DebugInfo {
  int64_t owned_references;
  int64_t autograd_contexts;
};
DebugInfo get_debug_info();

}  // namespace distributed::rpc
}  // namespace tenon
