#include "graph/plan.hpp"

#include "dispatch/determinism.hpp"
#include "dispatch/dispatch.hpp"
#include "dispatch/launch.hpp"
#include "graph/memory_plan.hpp"
#include "graph/usage.hpp"
#include "ops/generator.hpp"

namespace tenon::detail {

/// What a call of an op needs in every run.
struct PreparedCall {
  std::array<Tensor, kMaxInputs> numbers;
  std::vector<Attr> attrs;
  bool in_place = false;
  /// The kernel that takes it wherever its operands lie, once the first run has found one.
  mutable std::atomic<const TenonKernel*> kernel = nullptr;
};

namespace {

/// The memory of one run.
class Frame {
 public:
  Frame(const Graph& graph, const MemoryPlan& memory, TensorList inputs)
      : graph_(graph), memory_(memory), bases_(graph.buffers.size() + memory.arenas.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const View& view = graph.inputs[i];
      const TensorImpl& input = impl(inputs[i]);
      bases_[view.buffer] = {input.storage,
                             (input.offset - view.offset) * element_size(view.dtype)};
    }
  }

  Tensor tensor(const View& view) {
    Base& base = bases_[view.buffer];
    if (base.storage.get() == nullptr) {
      base = find_memory(view.buffer);
    }
    return make_tensor(
        base.storage, view.dtype, view.sizes, view.strides,
        view.offset + (base.offset == 0 ? 0 : base.offset / element_size(view.dtype)));
  }

  void note_write(BufferId buffer) { bases_[buffer].storage->note_write(); }
  void release(BufferId buffer) { bases_[buffer] = {}; }

 private:
  struct Base {
    StorageRef storage;
    int64_t offset = 0;  ///< in bytes
  };

  Base find_memory(BufferId id) {
    const Buffer& buffer = graph_.buffers[id];
    if (buffer.role == Buffer::Role::constant) {
      return {impl(buffer.value).storage};
    }
    DeviceState& device = *buffer.device;
    const MemoryPlan::Place place = memory_.places[id];
    if (place.arena < 0) {
      return {impl(allocate(device, buffer.dtype, buffer.shape)).storage};
    }
    StorageRef& arena = bases_[graph_.buffers.size() + place.arena].storage;
    if (arena.get() == nullptr) {
      arena = device.allocator.allocate(memory_.arenas[place.arena].bytes, device.current_stream());
    }
    return {arena, place.offset};
  }

  const Graph& graph_;
  const MemoryPlan& memory_;
  /// Of the buffers, and then of the arenas.
  std::vector<Base> bases_;
};

void route_as_planned(const PreparedCall& prepared, const Job& job) {
  const TenonKernel* kernel = prepared.kernel.load(std::memory_order_relaxed);
  if (kernel == nullptr) {
    const auto kernels = job.device.kernels(job.call.op.id, job.dtype);
    kernel = kernels.empty() ? nullptr : kernels[0];
    if (kernel == nullptr || kernel->alignment != 1 || kernel->layout == TENON_LAYOUT_WHOLE ||
        (kernel->flags & kNeedsConsent) != 0 || !takes(*kernel, job)) {
      route(job);
      return;
    }
    prepared.kernel.store(kernel, std::memory_order_relaxed);
  }
  if (!launch(*kernel, job)) {
    route({job.call, job.device, job.dtype, job.in_place, kernel});
  }
}

void run_op(const GraphCall& node, const PreparedCall& prepared, Frame& frame,
            std::span<const RandomPosition> draws) {
  std::array<Tensor, kMaxInputs> tensors;
  std::array<TensorRef, kMaxInputs> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto* view = std::get_if<View>(&node.inputs[i]);
    inputs[i] = view != nullptr ? (tensors[i] = frame.tensor(*view)) : prepared.numbers[i];
  }
  std::array<Tensor, kMaxOutputs> results;
  std::array<Tensor*, kMaxOutputs> outputs{};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    outputs[i] = &(results[i] = frame.tensor(node.outputs[i]));
  }
  std::array<Attr, 2> position;
  if (node.draw >= 0) {
    position = {draws[node.draw].seed, draws[node.draw].offset};
  }
  const Call call{*node.op,
                  {inputs.data(), node.inputs.size()},
                  node.draw >= 0 ? Attrs(position) : Attrs(prepared.attrs),
                  {outputs.data(), node.outputs.size()}};
  const ScopedValue blame(thread_state.blamed, node.blamed);
  if (!node.op->has_kernels() || observer() != nullptr) [[unlikely]] {
    execute(call);
  } else {
    route_as_planned(prepared, {call, *impl(results[0]).device, node.dtype, prepared.in_place});
  }
}

void run_task(const GraphCall& node, Frame& frame, std::vector<Tensor>& operands) {
  operands.reserve(node.inputs.size() + node.outputs.size());
  for_each_view(node, [&](const View& view) { operands.push_back(frame.tensor(view)); });
  if (Observer* const watching = observer()) [[unlikely]] {
    watching->compiled(node.task->name(), [&] { node.task->run(operands); });
  } else {
    node.task->run(operands);
  }
  operands.clear();
}

}  // namespace

struct Plan::Prepared {
  explicit Prepared(const Graph& graph) : memory(graph), calls(graph.nodes.size()) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const GraphCall& node = graph.nodes[i];
      first_after_checks = node.outputs.empty() ? i + 1 : first_after_checks;
      for (size_t j = 0; j < node.inputs.size(); ++j) {
        if (const auto* number = std::get_if<Scalar>(&node.inputs[j])) {
          calls[i].numbers[j] = make_number(*number);
        }
      }
      calls[i].attrs = borrowed(node.attrs);
      calls[i].in_place = works_in_place(node);
    }
    const Usage usage(graph);
    for (BufferId id = 0; id < graph.buffers.size(); ++id) {
      if (graph.buffers[id].role == Buffer::Role::input && !usage.writers[id].empty()) {
        written_inputs.push_back(id);
      }
    }
  }

  MemoryPlan memory;
  std::vector<PreparedCall> calls;
  std::vector<BufferId> written_inputs;
  /// Nothing is drawn or changed before this node.
  size_t first_after_checks = 0;
};

Plan::Plan(Graph graph) : graph_(std::move(graph)), prepared_(std::make_unique<Prepared>(graph_)) {}

Plan::~Plan() = default;

int64_t Plan::scratch_bytes() const { return prepared_->memory.scratch_bytes; }

std::vector<Tensor> Plan::run(TensorList inputs, std::vector<Tensor>* owner) const {
  const WithoutLayers below_all;
  spoil_recording("it runs a saved program");
  const Unrecorded unseen;
  Frame frame(graph_, prepared_->memory, inputs);
  if (owner != nullptr) {
    owner->clear();
  }
  std::vector<RandomPosition> draws;
  std::vector<Tensor> operands;
  const auto run_nodes = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      const GraphCall& node = graph_.nodes[i];
      if (node.op != nullptr) {
        run_op(node, prepared_->calls[i], frame, draws);
      } else {
        run_task(node, frame, operands);
      }
      for (const BufferId id : prepared_->memory.released[i]) {
        frame.release(id);
      }
    }
  };
  run_nodes(0, prepared_->first_after_checks);
  for (const Draw& draw : graph_.draws) {
    const DrawingFrom source(&draw.generator);
    draws.push_back(take_counters(draw.count));
  }
  for (const BufferId id : prepared_->written_inputs) {
    frame.note_write(id);
  }
  run_nodes(prepared_->first_after_checks, graph_.nodes.size());
  operands.reserve(graph_.outputs.size());
  for (const View& view : graph_.outputs) {
    operands.push_back(frame.tensor(view));
  }
  return operands;
}

}  // namespace tenon::detail
