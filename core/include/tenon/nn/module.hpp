#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tenon/error.hpp>
#include <tenon/tensor.hpp>
#include <tuple>
#include <vector>

namespace tenon::nn {

template <class T>
using Named = std::vector<std::pair<std::string, T>>;
using StateDict = std::map<std::string, Tensor>;

struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

template <class Impl>
class ModuleHolder;

/// A tree of parameters, buffers and modules. A subclass registers them in its constructor, and
/// has a `forward` of any signature.
class Module {
 public:
  /// Hooks see the arguments and results that are tensors, and replace one by assigning to it.
  using PreHook = std::function<void(Module&, std::span<Tensor> inputs)>;
  using Hook = std::function<void(Module&, TensorList inputs, std::span<Tensor> outputs)>;

  Module() = default;
  virtual ~Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Each returns what it was given. A name must be new, and have no dot.
  Tensor register_parameter(std::string name, Tensor tensor, bool requires_grad = true);
  Tensor register_buffer(std::string name, Tensor tensor);
  template <class Impl>
  std::shared_ptr<Impl> register_module(std::string name, std::shared_ptr<Impl> module) {
    add_child(std::move(name), module);
    return module;
  }
  template <class Impl>
  ModuleHolder<Impl> register_module(std::string name, ModuleHolder<Impl> module) {
    add_child(std::move(name), module.ptr());
    return module;
  }

  /// What is registered under several names comes once, under the first.
  std::vector<Tensor> parameters(bool recurse = true) const;
  Named<Tensor> named_parameters(bool recurse = true) const;
  std::vector<Tensor> buffers(bool recurse = true) const;
  Named<Tensor> named_buffers(bool recurse = true) const;
  const Named<std::shared_ptr<Module>>& named_children() const { return children_; }
  /// Calls `function` on each module of the tree, children first.
  void apply(const std::function<void(Module&)>& function);

  virtual void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const { return training_; }
  void zero_grad(bool set_to_none = true);

  /// Every handle to a parameter or buffer sees the change, so ties and optimizers survive. Only
  /// floating-point tensors take the dtype.
  void to(Device device, std::optional<DType> dtype = {}) { convert(device, dtype); }
  void to(DType dtype) { convert({}, dtype); }

  /// Parameters and buffers under all of their names: detached, but not copied.
  StateDict state_dict() const;
  /// Copies the values in. If a shape differs, or with `strict` a key, it throws an Error that
  /// names every mismatch, and has changed nothing.
  IncompatibleKeys load_state_dict(const StateDict& state, bool strict = true);

  /// Hooks run when a module is called through its holder, as `layer(x)`, or by a Sequential.
  HookHandle register_forward_pre_hook(PreHook hook);
  HookHandle register_forward_hook(Hook hook);

  /// `module.forward(args...)`, between its hooks.
  template <class Impl, class... Args>
  static auto call(Impl& module, Args... args) {
    Module& base = module;
    if (!base.hooks_) {
      return module.forward(std::move(args)...);
    }
    std::vector<Tensor*> inputs;
    (find_tensors(args, inputs), ...);
    base.run_pre_hooks(inputs);
    auto result = module.forward(args...);
    std::vector<Tensor*> outputs;
    find_tensors(result, outputs);
    base.run_hooks(inputs, outputs);
    return result;
  }

 private:
  struct Hooks;

  template <class T>
  static void find_tensors(T& value, std::vector<Tensor*>& found) {
    if constexpr (std::is_same_v<T, Tensor>) {
      found.push_back(&value);
    } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
      for (Tensor& tensor : value) {
        found.push_back(&tensor);
      }
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      std::apply([&](auto&... parts) { (find_tensors(parts, found), ...); }, value);
    }
  }

  void check_name(const std::string& name) const;
  void add_child(std::string name, std::shared_ptr<Module> module);
  void gather(Named<Tensor> Module::* kind, const std::string& prefix, bool recurse,
              Named<Tensor>& found) const;
  Named<Tensor> distinct(Named<Tensor> Module::* kind, bool recurse) const;
  Named<Tensor> state() const;
  void convert(std::optional<Device> device, std::optional<DType> dtype);
  Hooks& hooks();
  void run_pre_hooks(std::span<Tensor* const> inputs);
  void run_hooks(std::span<Tensor* const> inputs, std::span<Tensor* const> outputs);

  Named<Tensor> parameters_;
  Named<Tensor> buffers_;
  Named<std::shared_ptr<Module>> children_;
  std::shared_ptr<Hooks> hooks_;
  bool training_ = true;
};

/// A shared handle to a module, which its constructor makes. One made from nullptr is empty.
template <class Impl>
class ModuleHolder {
 public:
  ModuleHolder() : impl_(std::make_shared<Impl>()) {}
  ModuleHolder(std::nullptr_t) {}
  ModuleHolder(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  template <class First, class... Rest>
    requires(sizeof...(Rest) > 0 || !(std::is_same_v<First, ModuleHolder> ||
                                      std::is_convertible_v<First, std::shared_ptr<Impl>>))
  explicit ModuleHolder(First first, Rest... rest)  // NOLINT(performance-unnecessary-value-param)
      : impl_(std::make_shared<Impl>(std::move(first), std::move(rest)...)) {}

  bool is_empty() const { return impl_ == nullptr; }
  const std::shared_ptr<Impl>& ptr() const {
    if (is_empty()) {
      throw Error("this module holder is empty. Assign a module to it first.");
    }
    return impl_;
  }
  Impl* operator->() const { return ptr().get(); }
  Impl& operator*() const { return *ptr(); }

  template <class... Args>
  auto operator()(Args&&... args) const {
    return Module::call(**this, std::forward<Args>(args)...);
  }

 private:
  std::shared_ptr<Impl> impl_;
};

/// Declares `Name` as the holder of `NameImpl`.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define TENON_MODULE(Name) using Name = ::tenon::nn::ModuleHolder<Name##Impl>

/// Modules of any type, named "0", "1" and so on.
class ModuleListImpl : public Module {
 public:
  template <class... Modules>
  explicit ModuleListImpl(Modules... modules) {
    (push_back(std::move(modules)), ...);
  }

  template <class Handle>
  void push_back(Handle module) {
    register_module(std::to_string(size()), std::move(module));
  }
  size_t size() const { return named_children().size(); }
  /// Throws std::out_of_range, or std::bad_cast for another type.
  template <class Impl>
  Impl& at(size_t index) const {
    return dynamic_cast<Impl&>(*named_children().at(index).second);
  }
};
TENON_MODULE(ModuleList);

/// Modules that take one tensor and return one, applied in order.
class SequentialImpl : public ModuleListImpl {
 public:
  template <class... Modules>
  explicit SequentialImpl(const Modules&... modules) {
    (push_back(modules), ...);
  }

  template <class Handle>
  void push_back(const Handle& module) {
    push_back(std::to_string(size()), module);
  }
  template <class Handle>
  void push_back(std::string name, const Handle& module) {
    register_module(std::move(name), module);
    steps_.emplace_back([module](const Tensor& input) { return call(*module, input); });
  }
  Tensor forward(Tensor input);

 private:
  std::vector<std::function<Tensor(const Tensor&)>> steps_;
};
TENON_MODULE(Sequential);

}  // namespace tenon::nn
