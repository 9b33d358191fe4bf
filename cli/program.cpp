// `tenon program`: the interpreter of saved programs.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <tenon/export.hpp>
#include <tenon/io.hpp>

#include "command.hpp"
#include "options.hpp"
#include "runner/text.hpp"

namespace tenon::cli {
namespace {

struct ProgramCall {
  std::string file;
  std::string inputs;
  std::string outputs;
};

template <class Shape>
void print_tensor(const std::string& name, DType dtype, const Shape& shape) {
  fmt::print("  {}: {} [{}]\n", conformance::printable(name), to_string(dtype),
             fmt::join(shape, ", "));
}

void list_program(const ExportedProgram& program) {
  fmt::print("dims\n");
  for (const Dim& dim : program.dims()) {
    fmt::print("  {}: {} to {}\n", dim.name, dim.min, dim.max);
  }
  for (const auto& [title, list] :
       {std::pair("inputs", program.inputs()), std::pair("outputs", program.outputs())}) {
    fmt::print("{}\n", title);
    for (const TensorSignature& tensor : list) {
      print_tensor(tensor.name, tensor.dtype, tensor.shape);
    }
  }
  for (const auto& [title, list] : {std::pair("parameters", program.named_parameters()),
                                    std::pair("buffers", program.named_buffers())}) {
    fmt::print("{}\n", title);
    for (const auto& [name, tensor] : list) {
      print_tensor(name, tensor.dtype(), tensor.sizes().vec());
    }
  }
}

std::vector<Tensor> inputs_for(const ExportedProgram& program, const std::string& file) {
  io::Tensors given = file.empty() ? io::Tensors() : io::load_file(file, host_device()).tensors;
  std::vector<Tensor> inputs;
  for (const TensorSignature& input : program.inputs()) {
    const auto found = given.extract(input.name);
    if (found.empty()) {
      throw SetupError(fmt::format("the program's input \"{}\" is not in {}", input.name,
                                   file.empty() ? "any file. Give one with --inputs." : file));
    }
    inputs.push_back(found.mapped());
  }
  if (!given.empty()) {
    throw SetupError(
        fmt::format("{} has \"{}\", which is no input of the program", file, given.begin()->first));
  }
  return inputs;
}

int run_program(const ProgramCall& call) {
  for (const std::string& read : {call.file, call.inputs}) {
    if (std::error_code missing; std::filesystem::equivalent(read, call.outputs, missing)) {
      throw SetupError(fmt::format("--outputs would replace {}. Name another file.", read));
    }
  }
  const ExportedProgram program = ExportedProgram::load(call.file);
  const std::vector<Tensor> inputs = inputs_for(program, call.inputs);
  const auto report = [](const Error& error) {
    fmt::print(stderr, "tenon: the program has failed: {}\n", conformance::printable(error.what()));
    return 1;
  };
  std::vector<Tensor> results;
  try {
    results = program.run(inputs);
    program.device().synchronize();
  } catch (const IndexError& error) {
    return report(error);
  } catch (const ZeroDivisionError& error) {
    return report(error);
  }
  io::Tensors outputs;
  for (const TensorSignature& output : program.outputs()) {
    outputs.emplace(output.name, results[outputs.size()]);
  }
  io::save_file(outputs, call.outputs);
  for (const auto& [name, tensor] : outputs) {
    print_tensor(name, tensor.dtype(), tensor.sizes().vec());
  }
  return 0;
}

const Command program_command("program", [](CLI::App& command) -> Action {
  const auto call = std::make_shared<ProgramCall>();
  command.description("Check and list an exported program, or run it on the backend");
  command.add_option("FILE", call->file, "What tenon.export.save wrote")
      ->required()
      ->option_text(" ");
  CLI::Option* const outputs = add_text(command, "--outputs", call->outputs, "FILE",
                                        "Run it, and save its outputs as safetensors");
  add_text(command, "--inputs", call->inputs, "FILE",
           "A safetensors file with its inputs, by their names")
      ->needs(outputs);
  return [=] {
    if (outputs->count() != 0) {
      return run_program(*call);
    }
    list_program(ExportedProgram::load(call->file, host_device()));
    return 0;
  };
});

}  // namespace
}  // namespace tenon::cli
