#include "compile/capture.hpp"

#include <map>
#include <mutex>

#include "autograd/boundary.hpp"
#include "autograd/checkpoint.hpp"
#include "autograd/history.hpp"
#include "autograd/tangents.hpp"
#include "compile/input_buffers.hpp"
#include "compile/modes.hpp"
#include "dispatch/observer.hpp"
#include "graph/recording.hpp"
#include "runtime/device_failure.hpp"
#include "runtime/forking.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {
namespace {

/// All graphs together count as one owner of a tensor, so they can tell when it has no other.
std::shared_ptr<const Tensor> held_once(const Tensor& tensor) {
  static ProcessMutex mutex;
  static auto* const held = new std::map<const TensorImpl*, std::weak_ptr<const Tensor>>;
  static size_t sweep_at = 0;
  const std::scoped_lock lock(mutex);
  if (held->size() >= sweep_at) {
    std::erase_if(*held, [](const auto& entry) { return entry.second.expired(); });
    sweep_at = 2 * held->size() + 64;
  }
  std::weak_ptr<const Tensor>& entry = (*held)[&impl(tensor)];
  std::shared_ptr<const Tensor> shared = entry.lock();
  if (!shared) {
    entry = shared = std::make_shared<const Tensor>(tensor);
  }
  return shared;
}

TensorFacts facts_of(const Tensor& tensor) {
  if (!tensor.defined()) {
    return {};
  }
  return {impl(tensor).device, tensor.dtype(),         tensor.sizes(),
          tensor.strides(),    tensor.requires_grad(), tensor.is_inference()};
}

/// Completes a Captured from a recording. Each step throws its reason to give up.
class Finisher {
 public:
  Finisher(Captured& captured, Recording& recording)
      : captured_(captured), graph_(captured.graph), recording_(recording) {}

  void finish(TensorList inputs, TensorList results, const std::vector<Edge>& targets) {
    for (const Tensor& input : inputs) {
      if (input.defined() && impl(input).recording == thread_state.recording) {
        fail("it keeps a tensor that it has made where it found an input");
      }
      recording_.meet(input);
      add_source(input, {.same_as = input.defined() ? source_of(input) : -1});
    }
    std::ranges::for_each(results, show_to_recorder);
    recording_.check_streams();
    add_reached_sources();
    for (size_t i = 0; i < results.size(); ++i) {
      add_result(results, i);
    }
    captured_.forward_nodes = recording_.nodes.size();
    captured_.forward_outputs = graph_.outputs.size();
    const std::vector<View> cotangents = record_backward();
    add_reached_sources();
    guard_targets(targets);
    captured_.forward_inputs = graph_.inputs.size();
    graph_.inputs.insert(graph_.inputs.end(), cotangents.begin(), cotangents.end());
    graph_.nodes = std::move(recording_.nodes);
    narrow_input_buffers(graph_, recording_.pinned);
    for (Source& source : captured_.sources) {
      if (source.input >= 0 && recording_.pinned.contains(graph_.inputs[source.input].buffer)) {
        source.facts.offset = graph_.inputs[source.input].offset;
      }
    }
  }

 private:
  void check() const {
    if (!recording_.failure.empty()) {
      throw Error(recording_.failure);
    }
  }

  View view_of(const Tensor& tensor) {
    View view = recording_.view_of(tensor);
    check();
    return view;
  }

  int32_t source_of(const Tensor& tensor) const {
    const auto found = source_of_.find(&impl(tensor));
    return found == source_of_.end() ? -1 : found->second;
  }

  void add_source(const Tensor& tensor, Source source) {
    check();
    if (tensor.defined()) {
      source_of_.emplace(&impl(tensor), tensors_.size());
      source.input = static_cast<int32_t>(graph_.inputs.size());
      graph_.inputs.push_back(view_of(tensor));
    }
    source.facts = facts_of(tensor);
    tensors_.push_back(tensor);
    captured_.sources.push_back(std::move(source));
  }

  void add_reached_sources() {
    check();
    for (; reached_ < recording_.reached.size(); ++reached_) {
      const auto [tensor, owner] = recording_.reached[reached_];
      if (owner.defined()) {
        add_source(tensor, {.grad_of = source_of(owner)});
      } else if (source_of(tensor) < 0) {
        add_source(tensor, {.held = held_once(tensor)});
      }
    }
  }

  /// What a view has to stay a view of, so that autograd can follow a later write through either:
  /// an input, or a tensor that another result shows too. Otherwise undefined.
  Tensor viewed_by(const Tensor& result, TensorList results) const {
    const Tensor& base = impl(result).base;
    if (!impl(result).tracks_base) {
      return {};
    }
    const auto shows_base = [&](const Tensor& other) {
      return other.defined() && !other.is_same(result) &&
             (other.is_same(base) || (impl(other).tracks_base && impl(other).base.is_same(base)));
    };
    Tensor found;
    if (impl(base).recording == thread_state.recording) {
      const auto overlaps = [&](const Tensor& other) {
        return shows_base(other) && overlap(result, other) != Overlap::none;
      };
      found = std::ranges::any_of(results, overlaps) ? base : found;
    } else if (const auto first = std::ranges::find_if(tensors_, shows_base);
               std::all_of(first, tensors_.end(), [&](const Tensor& other) {
                 return !shows_base(other) || other.is_same(*first);
               })) {
      found = first == tensors_.end() ? found : *first;
    }
    const bool serves = found.defined() && found.dtype() == result.dtype() &&
                        !self_overlap(found) && lies_within(result, found);
    return serves ? found : Tensor();
  }

  Returned returned(const Tensor& result, size_t index) {
    if (!result.defined() || source_of(result) >= 0) {
      return {.source = result.defined() ? source_of(result) : -1};
    }
    if (const auto known = returned_.find(&impl(result)); known != returned_.end()) {
      return known->second;
    }
    if (!is_strided(result) || is_batched(result) || result.is_quantized()) {
      fail("result {} is sparse, quantized or batched", index);
    }
    const View view = view_of(result);
    if (result.requires_grad()) {
      // Each output gets a history of its own, which a write through another would not reach.
      const auto overlaps = [&](const Tensor& other) {
        return overlap(result, other) != Overlap::none;
      };
      if (result.is_leaf()) {
        fail("result {} is a new leaf that requires grad", index);
      }
      if (graph_.buffers[view.buffer].role == Buffer::Role::input ||
          std::ranges::any_of(differentiable_, overlaps)) {
        fail("result {} requires grad, and shares memory in a way that autograd cannot follow",
             index);
      }
      differentiable_.push_back(result);
    }
    graph_.outputs.push_back(view);
    return returned_[&impl(result)] = {.output = static_cast<int32_t>(graph_.outputs.size() - 1),
                                       .requires_grad = result.requires_grad(),
                                       .inference = result.is_inference()};
  }

  void add_result(TensorList results, size_t index) {
    const Tensor& result = results[index];
    const bool is_own = result.defined() && source_of(result) < 0 && is_strided(result);
    const Tensor whole = is_own ? viewed_by(result, results) : Tensor();
    Returned& made =
        captured_.results.emplace_back(returned(whole.defined() ? whole : result, index));
    if (whole.defined()) {
      made.part = View{0, result.dtype(), result.sizes(), result.strides(),
                       result.storage_offset() - whole.storage_offset()};
    }
  }

  /// The edge of each source that has one of its own, and those sources.
  std::vector<Edge> find_boundary(std::vector<int32_t>& sources) {
    std::vector<Edge> edges;
    std::map<std::pair<const Node*, uint32_t>, int32_t> first_with;
    for (int32_t i = 0; i < std::ssize(tensors_); ++i) {
      if (!captured_.sources[i].facts.requires_grad) {
        continue;
      }
      Edge edge = gradient_edge(tensors_[i]);
      const auto [first, is_new] = first_with.try_emplace({edge.node.get(), edge.output}, i);
      if (is_new) {
        edges.push_back(std::move(edge));
        sources.push_back(i);
      } else {
        captured_.sources[i].shares_history_with = first->second;
      }
    }
    return edges;
  }

  /// A gradient that the function takes itself also flows through the histories of its sources.
  void guard_targets(const std::vector<Edge>& targets) {
    if (targets.empty()) {
      return;
    }
    std::set<const Node*> asked;
    for (const Edge& target : targets) {
      asked.insert(target.node.get());
    }
    std::vector<int32_t> sources;
    const std::vector<Edge> edges = find_boundary(sources);
    const auto is_asked = [&](const Edge& edge) { return asked.contains(edge.node.get()); };
    const auto count = std::ranges::count_if(edges, is_asked);
    for (size_t i = 0; i < edges.size(); ++i) {
      Source& source = captured_.sources[sources[i]];
      source.is_target = is_asked(edges[i]);
      source.must_be_leaf = count > (source.is_target ? 1 : 0);
      if (source.must_be_leaf && !edges[i].node->is_accumulator) {
        fail("it takes a gradient that may flow through the history of a tensor from outside");
      }
      if (source.is_target && edges[i].node->outputs[edges[i].output].hooks) {
        fail("it takes the gradient of a tensor that has a hook");
      }
    }
  }

  /// Goes through the backward pass without running an op. Returns its inputs.
  std::vector<View> record_backward() {
    if (differentiable_.empty()) {
      return {};
    }
    std::vector<int32_t> sources;
    const std::vector<Edge> boundary = find_boundary(sources);
    captured_.is_used = find_used(differentiable_, boundary);
    const ScopedValue unseen(is_unobserved, true);
    const ScopedValue ordinary(thread_state.inference, false);
    const size_t forward_buffers = graph_.buffers.size();
    recording_.run_dry();
    std::vector<Tensor> seeds;
    std::vector<View> cotangents;
    for (const Tensor& result : differentiable_) {
      cotangents.push_back(view_of(seeds.emplace_back(allocate_like(result, result.dtype()))));
      graph_.buffers[cotangents.back().buffer].role = Buffer::Role::input;
    }
    std::vector<Tensor> gradients;
    try {
      gradients = gradients_at_boundary(differentiable_, seeds, boundary);
      recording_.check_streams();
    } catch (const std::exception& error) {
      if (is_device_failure(error)) {
        throw;
      }
      fail("in its backward pass, {}",
           recording_.failure.empty() ? error.what() : recording_.failure);
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) {
        graph_.outputs.push_back(view_of(gradients[i]));
        captured_.differentiated.push_back(sources[i]);
      }
    }
    check();
    for (size_t i = captured_.forward_nodes; i < recording_.nodes.size(); ++i) {
      for (const View& view : recording_.nodes[i].outputs) {
        if (view.buffer < forward_buffers ||
            graph_.buffers[view.buffer].role == Buffer::Role::input) {
          fail("its backward pass changes a tensor that it has not made");
        }
      }
    }
    return cotangents;
  }

  Captured& captured_;
  Graph& graph_;
  Recording& recording_;
  /// Those of the sources.
  std::vector<Tensor> tensors_;
  std::map<const TensorImpl*, int32_t> source_of_;
  std::map<const TensorImpl*, Returned> returned_;
  std::vector<Tensor> differentiable_;
  size_t reached_ = 0;
};

}  // namespace

struct Capture::State {
  Modes modes;
  Captured captured;
  Recording recording{captured.graph};
  std::vector<Edge> targets;
  const ScopedValue<std::vector<Edge>*> watching{watched_targets, &targets};
};

Capture::Capture() {
  if (const std::string_view reason = obstacle(); !reason.empty()) {
    throw NotCapturable(std::string(reason));
  }
  state_ = std::make_unique<State>();
}

Capture::~Capture() = default;

std::string_view Capture::obstacle() {
  if (is_running()) {
    return "it is called while another function is captured";
  }
  if (RunningVmap::innermost() != nullptr) {
    return "it is called inside vmap";
  }
  if (in_forward_mode || thread_state.pullbacks != 0) {
    return "it is called inside grad, vjp or jvp";
  }
  if (is_on(kPerSampleLayer)) {
    return "it is called for per-sample gradients";
  }
  // The run that recomputes has to save what the first one did.
  return current_checkpoint != nullptr ? "it is called inside an activation checkpoint" : "";
}

bool Capture::is_running() { return recorder() != nullptr; }

void Capture::give_up(std::string_view reason) { spoil_recording(reason); }

Captured Capture::finish(TensorList inputs, TensorList results) {
  const std::unique_ptr<State> state = std::move(state_);
  if (!state) {
    fail("a capture can be finished only once");
  }
  try {
    if (const Modes now; now != state->modes) {
      fail("it changes a mode for good: afterwards {}", now.difference_from(state->modes));
    }
    Finisher(state->captured, state->recording).finish(inputs, results, state->targets);
  } catch (const Error& error) {
    if (is_device_failure(error)) {
      throw;
    }
    throw NotCapturable(error.what());
  }
  return std::move(state->captured);
}

}  // namespace tenon::detail
