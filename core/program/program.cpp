#include "program/program.hpp"

#include <tenon/functions.hpp>

#include "compile/capture.hpp"
#include "fusion/optimize.hpp"
#include "graph/passes.hpp"
#include "program/checks.hpp"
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

}  // namespace tenon
