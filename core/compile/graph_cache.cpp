// tenon::compile: which graph serves a call, and when to capture another.
#include <mutex>
#include <tenon/compile.hpp>
#include <typeindex>

#include "autograd/history.hpp"
#include "compile/specialization.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {

struct CachedGraph {
  std::type_index signature;
  /// Those of the arguments, and then the training flags.
  std::vector<Scalar> numbers;
  size_t own_numbers;
  std::any shell;
  std::string cause;
  std::shared_ptr<const Specialization> graph;
};
using CachedGraphs = std::vector<CachedGraph>;

namespace {

bool is_same_number(Scalar a, Scalar b) {
  const auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  return a.type() == b.type() && (is_continuous(a.type()) ? bits(a.real()) == bits(b.real()) &&
                                                                bits(a.imag()) == bits(b.imag())
                                                          : a.to<int64_t>() == b.to<int64_t>());
}

void add_training_flags(const nn::Module& module, std::vector<Scalar>& flags) {
  flags.emplace_back(module.is_training());
  for (const auto& [name, child] : module.named_children()) {
    add_training_flags(*child, flags);
  }
}

/// Empty if they are the same.
std::string compare_numbers(const CachedGraph& cached, std::span<const Scalar> numbers) {
  const auto [now, then] = std::ranges::mismatch(numbers, cached.numbers, is_same_number);
  if (now == numbers.end() && then == cached.numbers.end()) {
    return {};
  }
  if (now == numbers.end() || then == cached.numbers.end() ||
      std::cmp_greater_equal(now - numbers.begin(), cached.own_numbers)) {
    return "a module's training flag has changed";
  }
  return fmt::format("a number among the arguments is {}, not {}", now->real(), then->real());
}

/// A second handle to all that the tensor is. The function gets these, so that a tensor which it
/// also reaches by itself is not mistaken for its argument.
class Twins {
 public:
  explicit Twins(TensorList originals) : originals_(originals) {
    for (size_t i = 0; i < originals.size(); ++i) {
      const auto is_it = [&](const Tensor& other) { return other.is_same(originals[i]); };
      const size_t first = std::ranges::find_if(originals, is_it) - originals.begin();
      twins_.push_back(first < i ? twins_[first] : twin_of(originals[i]));
    }
  }

  TensorList get() const { return twins_; }

  /// Passes on to the originals what the function has done to the twins, but for their elements.
  void hand_back(std::vector<Tensor>& results) const {
    for (size_t i = 0; i < twins_.size(); ++i) {
      const Tensor& original = originals_[i];
      const Tensor& twin = twins_[i];
      for (Tensor& result : results) {
        if (result.is_same(twin)) {
          result = original;
        } else if (twin.defined() && result.defined() && impl(result).base.is_same(twin)) {
          impl(result).base = original;
        }
      }
      const auto is_it = [&](const Tensor& other) { return other.is_same(twin); };
      if (!twin.is_same(original) && std::ranges::none_of(get().first(i), is_it) &&
          differs(impl(twin), impl(original))) {
        trade_places(original, twin);
      }
    }
  }

 private:
  static Tensor twin_of(const Tensor& original) {
    if (!original.defined() || !is_strided(original)) {
      return original;
    }
    gradient_edge(original);  // brings a view up to date
    const TensorImpl& model = impl(original);
    Tensor twin = make_alias(original);
    TensorImpl& made = impl(twin);
    made.layers = model.layers;
    made.base = model.base;
    made.tracks_base = model.tracks_base;
    made.node = NodeRef::share(model.node).leak();
    made.node_output = model.node_output;
    made.history = model.history.load();
    return twin;
  }

  static bool differs(const TensorImpl& a, const TensorImpl& b) {
    return a.node != b.node || a.layers != b.layers || a.storage.get() != b.storage.get() ||
           a.offset != b.offset || a.shape() != b.shape() || a.steps() != b.steps();
  }

  TensorList originals_;
  std::vector<Tensor> twins_;
};

}  // namespace

struct GraphCache::State {
  /// Throws under fullgraph.
  void fall_back(std::string_view reason) {
    if (options.fullgraph) {
      fail("compile: the function cannot be captured, as {}", reason);
    }
    const std::scoped_lock lock(mutex);
    if (std::ranges::count(fallbacks, reason) == 0) {
      fallbacks.emplace_back(reason);
      log_line(TENON_LOG_WARNING, fmt::format("compile: the function runs eagerly, as {}", reason));
    }
  }

  FlatValues capture(CachedGraph made, TensorList inputs,
                     const std::function<FlatValues(TensorList)>& body) {
    const Twins twins(inputs);
    FlatValues results;
    std::optional<Captured> captured;
    std::string reason;
    {
      Capture recording;
      results = body(twins.get());
      try {
        captured = recording.finish(twins.get(), results.tensors);
      } catch (const NotCapturable& error) {
        reason = error.what();
      }
    }
    twins.hand_back(results.tensors);
    if (!captured) {
      {
        const std::scoped_lock lock(mutex);
        refusal = reason;
      }
      fall_back(reason);
      return results;
    }
    made.shell = results.shell;
    made.graph = std::make_shared<Specialization>(std::move(*captured));
    log_line(TENON_LOG_INFO, fmt::format("compile: captured a graph, as {}", made.cause));
    const std::scoped_lock lock(mutex);
    auto longer = std::make_shared<CachedGraphs>(*graphs);
    longer->push_back(std::move(made));
    graphs = std::move(longer);
    return results;
  }

  const CompileOptions options;
  mutable std::mutex mutex;
  /// Replaced and never changed, so that calls run without the lock.
  std::shared_ptr<const CachedGraphs> graphs = std::make_shared<CachedGraphs>();
  /// Why nothing more is captured.
  std::string refusal;
  std::vector<std::string> fallbacks;
};

GraphCache::GraphCache(CompileOptions options) {
  if (options.recompile_limit < 1) {
    fail<ValueError>("compile: recompile_limit is {}; expected 1 or more", options.recompile_limit);
  }
  if (std::ranges::count(options.modules, nullptr) != 0) {
    fail<ValueError>("compile: one of the modules is null");
  }
  state_ = std::make_unique<State>(std::move(options));
}

GraphCache::~GraphCache() = default;

FlatValues GraphCache::call(const std::type_info& signature, FlatValues arguments,
                            const std::function<FlatValues(TensorList)>& body) {
  State& state = *state_;
  if (const std::string_view obstacle = Capture::obstacle(); !obstacle.empty()) {
    if (!Capture::is_running()) {
      state.fall_back(obstacle);
    }
    return body(arguments.tensors);
  }
  const size_t own_numbers = arguments.numbers.size();
  for (const auto& module : state.options.modules) {
    add_training_flags(*module, arguments.numbers);
  }
  std::unique_lock lock(state.mutex);
  const std::shared_ptr<const CachedGraphs> graphs = state.graphs;
  lock.unlock();

  // The newest graph gives the cause of a miss.
  Mismatch cause{.text = graphs->empty() ? "it is new" : ""};
  for (auto cached = graphs->rbegin(); cached != graphs->rend(); ++cached) {
    Mismatch why{.text = cached->signature == signature
                             ? compare_numbers(*cached, arguments.numbers)
                             : "the arguments have other types"};
    if (why.text.empty()) {
      if (auto results =
              cached->graph->run(arguments.tensors, cause.text.empty() ? &why : nullptr)) {
        return {.tensors = std::move(*results), .shell = cached->shell};
      }
    }
    cause = cause.text.empty() ? std::move(why) : cause;
  }
  if (cause.input >= 0) {
    cause.text = fmt::format("tensor {} {}", cause.input, cause.text);
  }

  lock.lock();
  if (state.refusal.empty() && std::ssize(*graphs) >= state.options.recompile_limit) {
    state.refusal = fmt::format("it has reached its limit of {} graphs, and now {}", graphs->size(),
                                cause.text);
  }
  const std::string refusal = state.refusal;
  lock.unlock();
  if (!refusal.empty()) {
    state.fall_back(refusal);
    return body(arguments.tensors);
  }
  return state.capture({signature, std::move(arguments.numbers), own_numbers, {}, cause.text},
                       arguments.tensors, body);
}

std::string GraphCache::explain() const {
  const std::scoped_lock lock(state_->mutex);
  std::string text;
  size_t number = 0;
  for (const CachedGraph& cached : *state_->graphs) {
    text += fmt::format("graph {}, as {}\n{}", ++number, cached.cause, cached.graph->describe());
  }
  for (const std::string& reason : state_->fallbacks) {
    text += fmt::format("ran eagerly, as {}\n", reason);
  }
  return text;
}

}  // namespace tenon::detail
