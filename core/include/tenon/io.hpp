// Tensors and checkpoints in safetensors files. A failure of the file system throws
// std::filesystem::filesystem_error.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tenon/error.hpp>
#include <tenon/flat_state.hpp>

namespace tenon::io {

/// A file that is truncated, inconsistent, beyond the limits or of another format.
class FormatError : public Error {
 public:
  using Error::Error;
};

using Tensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

struct Contents {
  Tensors tensors;
  Metadata metadata;
};

/// Takes any strides and devices, and writes tensors that share memory once for each name.
/// Afterwards, even after a crash, `path` is either the old file or the whole new one.
void save_file(const Tensors& tensors, const std::filesystem::path& path, Metadata metadata = {});

/// Checks the whole header before it allocates a tensor. They go to the default device unless
/// `device` is given.
Contents load_file(const std::filesystem::path& path, std::optional<Device> device = {});

/// Named parts, each a state_dict(). A part's name has no dot.
///
///     const io::Checkpoint parts = {{"model", {model.state_dict()}}, {"adam", adam.state_dict()}};
using Checkpoint = std::map<std::string, FlatState>;

void save_checkpoint(const Checkpoint& checkpoint, const std::filesystem::path& path);
/// Its tensors are on the host, for load_state_dict to move.
Checkpoint load_checkpoint(const std::filesystem::path& path);

}  // namespace tenon::io
