// Programs that run without the code that made them: on any backend, and from a file.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tenon/device.hpp>
#include <tenon/error.hpp>
#include <tenon/tensor.hpp>
#include <utility>
#include <vector>

namespace tenon {

namespace detail {
struct ProgramState;
}

/// The function cannot be a program, for the reason that the message gives.
class ExportError : public Error {
 public:
  using Error::Error;
};

/// A size that may be anything from `min` to `max`. Export runs the function at both ends.
struct Dim {
  std::string name;
  int64_t min = 1;
  int64_t max = 0;
};

/// Says that an input's size along `axis` is `scale * dim + offset`.
struct DynamicSize {
  size_t input = 0;
  int64_t axis = 0;
  Dim dim;
  int64_t scale = 1;
  int64_t offset = 0;
};

struct TensorSignature {
  std::string name;
  DType dtype = kFloat32;
  /// Numbers, or formulas such as "2*n + 1".
  std::vector<std::string> shape;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Copies of it are the same program. Any number of threads may run it.
class ExportedProgram {
 public:
  /// Checks all of the file, and throws io::FormatError with the cause if it is damaged or newer.
  /// The program goes to the default device unless `device` is given.
  static ExportedProgram load(const std::filesystem::path& path, std::optional<Device> device = {});
  /// Afterwards, even after a crash, `path` is either the old file or the whole new one.
  void save(const std::filesystem::path& path) const;

  /// Moves the inputs to its device, and changes none of them. The results have no gradients.
  /// Throws ValueError or TypeError for inputs that its signature does not allow.
  std::vector<Tensor> run(TensorList inputs) const;

  Device device() const;
  ExportedProgram to(Device device) const;

  std::vector<Dim> dims() const;
  std::vector<TensorSignature> inputs() const;
  std::vector<TensorSignature> outputs() const;
  /// The program's own memory: later runs see a change made in place.
  NamedTensors named_parameters() const;
  NamedTensors named_buffers() const;

  /// Internal.
  explicit ExportedProgram(std::shared_ptr<const detail::ProgramState> state)
      : state_(std::move(state)) {}
  /// Internal.
  const detail::ProgramState& state() const { return *state_; }

 private:
  std::shared_ptr<const detail::ProgramState> state_;
};

struct ExportOptions {
  std::vector<DynamicSize> dynamic_sizes;
  /// Tensors that the function uses without being given them, such as a module's. The program
  /// shares their memory. Any other such tensor is copied, and stored without a name.
  NamedTensors parameters;
  NamedTensors buffers;
  /// By default input_0, input_1, ... and output_0, output_1, ...
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
};

using ExportedFunction = std::function<std::vector<Tensor>(TensorList inputs)>;

/// Runs `function` without gradients on copies of the examples: once, or with dynamic sizes at
/// several sizes. docs/export.md says what that can and cannot see.
ExportedProgram export_program(const ExportedFunction& function, TensorList examples,
                               const ExportOptions& options = {});

}  // namespace tenon
