#include "program/program.hpp"

#include <set>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>

#include "compile/capture.hpp"
#include "fusion/optimize.hpp"
#include "graph/passes.hpp"
#include "ops/value_check.hpp"
#include "program/checks.hpp"
#include "program/generalize.hpp"
#include "program/instantiate.hpp"

namespace tenon {
namespace detail {
namespace {

StoredTensors moved_to(StoredTensors tensors, Device device) {
  for (auto& [key, tensor] : tensors) {
    if (!device.supports(carrier_of(tensor.dtype()))) {
      fail<TypeError>("the program's tensor \"{}\" is {}, which {} does not have", key,
                      tensor.dtype(), device.str());
    }
    tensor = tensor.to(device);
  }
  return tensors;
}

TensorSignature signature_of(const Blueprint& blueprint, const std::string& name, DType dtype,
                             const Terms& shape) {
  TensorSignature signature{name, dtype};
  for (const Term& size : shape) {
    signature.shape.push_back(formula_text(blueprint, size));
  }
  return signature;
}

[[noreturn]] void refuse_input(const Blueprint& blueprint, size_t i, const Tensor& input,
                               const std::string& more = "") {
  std::string wanted;
  for (const Term& size : blueprint.buffers[i].shape) {
    wanted += (wanted.empty() ? "" : ", ") + formula_text(blueprint, size);
  }
  fail<ValueError>("the program's input \"{}\" has the shape {}; expected [{}]{}",
                   blueprint.inputs[i], input.sizes(), wanted, more);
}

/// Checks the inputs against the signature.
DimSizes sizes_of(const Blueprint& blueprint, TensorList inputs) {
  if (inputs.size() != blueprint.inputs.size()) {
    fail<ValueError>("the program takes {} inputs, not {}", blueprint.inputs.size(), inputs.size());
  }
  DimSizes sizes(blueprint.dims.size(), 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    const SymbolicBuffer& wanted = blueprint.buffers[i];
    const std::string& name = blueprint.inputs[i];
    if (!input.defined() || !is_strided(input)) {
      fail<TypeError>("the program's input \"{}\" is {}", name,
                      input.defined() ? "sparse" : "an undefined tensor");
    }
    if (input.dtype() != wanted.dtype) {
      fail<TypeError>("the program's input \"{}\" is {}; expected {}", name, input.dtype(),
                      wanted.dtype);
    }
    if (input.requires_grad() && is_on(kAutogradLayer)) {
      fail<ValueError>(
          "the program's input \"{}\" requires a gradient, and a program gives none. Detach it, or "
          "turn gradients off.",
          name);
    }
    if (input.sizes().size() != wanted.shape.size()) {
      refuse_input(blueprint, i, input);
    }
    for (size_t axis = 0; axis < wanted.shape.size(); ++axis) {
      const auto [d, scale, offset] = input_size(blueprint, wanted.shape[axis]);
      const int64_t size = input.sizes()[axis];
      if (d < 0 ? size != offset : (size - offset) % scale != 0) {
        refuse_input(blueprint, i, input);
      }
      if (d < 0) {
        continue;
      }
      const Dim& dim = blueprint.dims[d];
      const int64_t value = (size - offset) / scale;
      if (value < dim.min || value > dim.max) {
        refuse_input(blueprint, i, input,
                     fmt::format(" with {} from {} to {}", dim.name, dim.min, dim.max));
      }
      if (sizes[d] != 0 && sizes[d] != value) {
        refuse_input(blueprint, i, input, fmt::format(" with {} = {}", dim.name, sizes[d]));
      }
      sizes[d] = value;
    }
  }
  return sizes;
}

NamedTensors tensors_of(const ProgramState& program, const std::vector<NamedView>& named) {
  DimSizes lowest;
  for (const Dim& dim : program.blueprint.dims) {
    lowest.push_back(dim.min);
  }
  const Variables variables(program.blueprint, lowest);
  NamedTensors all;
  for (const auto& [name, symbolic] : named) {
    const View view = with_usual_strides(variables.view(symbolic));
    const Tensor& whole = program.tensors.at(program.blueprint.buffers[view.buffer].tensor);
    const int64_t start = impl(whole).offset * whole.element_size() / element_size(view.dtype);
    all.emplace_back(name, make_tensor(impl(whole).storage, view.dtype, view.sizes, view.strides,
                                       start + view.offset));
  }
  return all;
}

/// Refuses what cannot be an input, a parameter or a buffer.
void check_given(const std::string& what, const Tensor& tensor) {
  if (!tensor.defined() || !is_strided(tensor) || tensor.is_quantized()) {
    fail<ExportError>("export: {} is {}", what,
                      tensor.defined() ? "sparse or quantized" : "an undefined tensor");
  }
}

/// Nobody could tell that the program depends on them.
void copy_unnamed_tensors(Trace& trace) {
  std::set<std::string_view> named;
  for (const auto* list : {&trace.blueprint.parameters, &trace.blueprint.module_buffers}) {
    for (const NamedView& tensor : *list) {
      named.insert(trace.blueprint.buffers[tensor.view.buffer].tensor);
    }
  }
  for (auto& [key, tensor] : trace.tensors) {
    tensor = named.contains(key) ? tensor : tensor.clone();
  }
}

/// Undoes what a run that is then refused has done to a module's buffers.
class BufferKeeper {
 public:
  explicit BufferKeeper(const NamedTensors& buffers) {
    for (const auto& [name, buffer] : buffers) {
      kept_.push_back({buffer, buffer.clone(), impl(buffer).storage->version});
    }
  }

  void restore() const {
    for (const auto& [buffer, copy, version] : kept_) {
      if (impl(buffer).storage->version != version) {
        buffer.copy_(copy);
      }
    }
  }

 private:
  std::vector<std::tuple<Tensor, Tensor, uint32_t>> kept_;
};

}  // namespace

ProgramState::ProgramState(Blueprint made, StoredTensors stored, Device target)
    : blueprint(std::move(made)), tensors(moved_to(std::move(stored), target)), device(target) {
  for (const SymbolicBuffer& buffer : blueprint.buffers) {
    if (!buffer.tensor.empty()) {
      held_.push_back(tensors.at(buffer.tensor));
    }
  }
}

size_t ProgramState::cached_plans() const {
  const std::scoped_lock lock(mutex_);
  return plans_.size();
}

Graph ProgramState::graph_for(const DimSizes& sizes) const {
  Graph graph = instantiate(blueprint, sizes);
  place_on(graph, device.state());
  clean_up(graph);
  return graph;
}

std::shared_ptr<const Plan> ProgramState::plan_for(const DimSizes& sizes) const {
  const auto find = [&] {
    return std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first == sizes; });
  };
  std::unique_lock lock(mutex_);
  if (find() == plans_.end()) {
    lock.unlock();
    std::vector<std::string> declined;
    auto plan = std::make_shared<const Plan>(optimize(graph_for(sizes), declined));
    lock.lock();
    if (find() == plans_.end()) {
      plans_.emplace_front(sizes, std::move(plan));
      plans_.resize(std::min(plans_.size(), kMostCachedPlans));
    }
  }
  plans_.splice(plans_.begin(), plans_, find());
  return plans_.front().second;
}

std::vector<Tensor> ProgramState::run(TensorList inputs) const {
  Capture::give_up("it runs an exported program");
  const Unrecorded unseen;
  if (const std::string_view obstacle = Capture::obstacle(); !obstacle.empty()) {
    fail("the program cannot run: {}", obstacle);
  }
  return run_by(*plan_for(sizes_of(blueprint, inputs)), inputs);
}

std::vector<Tensor> ProgramState::run_unfused(TensorList inputs) const {
  return run_by(Plan(graph_for(sizes_of(blueprint, inputs))), inputs);
}

std::vector<Tensor> ProgramState::run_by(const Plan& plan, TensorList inputs) const {
  const WithoutLayers below_all;
  const bool has_complex_output = std::ranges::any_of(
      blueprint.outputs, [](const NamedView& output) { return is_complex(output.view.dtype); });
  std::vector<Tensor> operands;
  for (const Tensor& input : inputs) {
    refuse_batched("an exported program", input);
    operands.push_back(input.to(device).contiguous());
    // A result may show an input's pairs as complex numbers, which start at even offsets.
    if (has_complex_output && impl(operands.back()).offset % 2 != 0) {
      operands.back() = operands.back().clone();
    }
  }
  operands.insert(operands.end(), held_.begin(), held_.end());
  std::vector<Tensor> results = plan.run(operands);
  for (size_t i = 0; i < results.size(); ++i) {
    const Graph& graph = plan.graph();
    if (graph.buffers[graph.outputs[i].buffer].role != Buffer::Role::temporary) {
      results[i] = results[i].clone();
    }
  }
  return results;
}

}  // namespace detail

using namespace detail;

std::vector<Tensor> ExportedProgram::run(TensorList inputs) const { return state_->run(inputs); }

Device ExportedProgram::device() const { return state_->device; }

ExportedProgram ExportedProgram::to(Device device) const {
  return ExportedProgram(
      device == state_->device
          ? state_
          : std::make_shared<ProgramState>(state_->blueprint, state_->tensors, device));
}

std::vector<Dim> ExportedProgram::dims() const { return state_->blueprint.dims; }

std::vector<TensorSignature> ExportedProgram::inputs() const {
  const Blueprint& blueprint = state_->blueprint;
  std::vector<TensorSignature> all;
  for (const std::string& name : blueprint.inputs) {
    const SymbolicBuffer& buffer = blueprint.buffers[all.size()];
    all.push_back(signature_of(blueprint, name, buffer.dtype, buffer.shape));
  }
  return all;
}

std::vector<TensorSignature> ExportedProgram::outputs() const {
  std::vector<TensorSignature> all;
  for (const auto& [name, view] : state_->blueprint.outputs) {
    all.push_back(signature_of(state_->blueprint, name, view.dtype, view.sizes));
  }
  return all;
}

NamedTensors ExportedProgram::named_parameters() const {
  return tensors_of(*state_, state_->blueprint.parameters);
}

NamedTensors ExportedProgram::named_buffers() const {
  return tensors_of(*state_, state_->blueprint.module_buffers);
}

ExportedProgram export_program(const ExportedFunction& function, TensorList examples,
                               const ExportOptions& options) {
  ExportOptions settled = options;
  for (size_t i = 0; options.input_names.empty() && i < examples.size(); ++i) {
    settled.input_names.push_back(fmt::format("input_{}", i));
  }
  if (settled.input_names.size() != examples.size()) {
    fail<ValueError>("export: there are {} input names for {} inputs", settled.input_names.size(),
                     examples.size());
  }
  for (size_t i = 0; i < examples.size(); ++i) {
    check_given(fmt::format("the input \"{}\"", settled.input_names[i]), examples[i]);
  }
  for (const NamedTensors* list : {&options.parameters, &options.buffers}) {
    for (const auto& [name, tensor] : *list) {
      check_given(fmt::format("\"{}\"", name), tensor);
    }
  }
  if (Capture::is_running()) {
    fail<ExportError>("export: it is called inside a function that is being captured");
  }
  const Device device = !options.parameters.empty() ? options.parameters[0].second.device()
                        : !examples.empty()         ? examples[0].device()
                                                    : default_device();
  const NoGradGuard no_grad;
  const ScopedValue deferring(defers_value_checks, true);
  const BufferKeeper keeper(options.buffers);
  Trace trace;
  try {
    trace = generalized(function, examples, settled, device);
  } catch (...) {
    keeper.restore();
    throw;
  }
  std::vector<NamedView>& outputs = trace.blueprint.outputs;
  if (!options.output_names.empty() && options.output_names.size() != outputs.size()) {
    fail<ValueError>("export: there are {} output names for {} results",
                     options.output_names.size(), outputs.size());
  }
  for (size_t i = 0; i < options.output_names.size(); ++i) {
    outputs[i].name = options.output_names[i];
  }
  try {
    check_blueprint(trace.blueprint, trace.tensors);
  } catch (const Error& error) {
    fail<ExportError>("export: {}", error.what());
  }
  copy_unnamed_tensors(trace);
  return ExportedProgram(
      std::make_shared<ProgramState>(std::move(trace.blueprint), std::move(trace.tensors), device));
}

}  // namespace tenon
