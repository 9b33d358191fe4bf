// From a function and its examples to a program.
#include <set>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>

#include "compile/capture.hpp"
#include "ops/value_check.hpp"
#include "program/checks.hpp"
#include "program/generalize.hpp"
#include "program/program.hpp"

namespace tenon {

using namespace detail;

namespace {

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
