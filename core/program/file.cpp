// A program's file is a safetensors file, with its description in the metadata.
#include <charconv>
#include <tenon/functions.hpp>

#include "io/header.hpp"
#include "program/checks.hpp"
#include "program/checksum.hpp"
#include "program/description.hpp"
#include "program/program.hpp"

namespace tenon {
namespace detail {
namespace {

constexpr const char* kDescriptionKey = "tenon.program";
constexpr const char* kProgramVersionKey = "tenon.program.version";
/// A file with a greater one is refused.
constexpr int kProgramVersion = 1;
constexpr const char* kChecksumKey = "tenon.program.crc32";

/// The text of the description, once the version and the checksum have vouched for it.
const std::string& description_in(const io::Metadata& metadata) {
  if (!metadata.contains(kProgramVersionKey)) {
    fail("it holds no program: its metadata has no {}", kProgramVersionKey);
  }
  const std::string& text = metadata.at(kProgramVersionKey);
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (error != std::errc() || end != text.data() + text.size() || version < 1) {
    fail("\"{:.50}\" is no version of a program", text);
  }
  if (version > kProgramVersion) {
    fail("it is a program of version {}, and this Tenon reads up to {}. Upgrade it.", version,
         kProgramVersion);
  }
  for (const char* key : {kDescriptionKey, kChecksumKey}) {
    if (!metadata.contains(key)) {
      fail("it is damaged: its metadata has no {}", key);
    }
  }
  const std::string& description = metadata.at(kDescriptionKey);
  if (metadata.at(kChecksumKey) != std::to_string(checksum(description))) {
    fail("it is damaged: its description does not have its checksum");
  }
  return description;
}

Blueprint checked_blueprint(const io::Contents& contents) {
  Checksums checksums;
  Blueprint blueprint = read_description(description_in(contents.metadata), checksums);
  check_blueprint(blueprint, contents.tensors);
  for (const auto& [key, tensor] : contents.tensors) {
    const auto expected = checksums.extract(key);
    if (expected.empty() || expected.mapped() != checksum(tensor)) {
      fail("it is damaged: the tensor \"{}\" does not have its checksum", key);
    }
  }
  if (!checksums.empty()) {
    fail("it has a checksum for \"{}\", which is missing", checksums.begin()->first);
  }
  return blueprint;
}

}  // namespace
}  // namespace detail

ExportedProgram ExportedProgram::load(const std::filesystem::path& path,
                                      std::optional<Device> device) {
  const Device target = device ? *device : default_device();
  const auto blaming_the_file = [&](const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      io::detail::refuse(path, "{}", error.what());
    }
  };
  // Weights alone, or a newer program, are refused before their gigabytes are read.
  const io::Metadata metadata = io::detail::read_header(io::detail::InputFile(path)).metadata;
  blaming_the_file([&] { detail::description_in(metadata); });
  io::Contents contents = io::load_file(path, host_device());
  detail::Blueprint blueprint =
      blaming_the_file([&] { return detail::checked_blueprint(contents); });
  return ExportedProgram(std::make_shared<detail::ProgramState>(
      std::move(blueprint), std::move(contents.tensors), target));
}

void ExportedProgram::save(const std::filesystem::path& path) const {
  io::Tensors tensors = state_->tensors;
  detail::Checksums checksums;
  for (auto& [key, tensor] : tensors) {
    // The reader makes each bool 0 or 1, and the checksum is of what it gives.
    tensor = tensor.dtype() == kBool ? tensor.ne(0) : tensor;
    checksums[key] = detail::checksum(tensor);
  }
  const std::string description = describe(state_->blueprint, checksums);
  io::save_file(tensors, path,
                {{detail::kProgramVersionKey, std::to_string(detail::kProgramVersion)},
                 {detail::kDescriptionKey, description},
                 {detail::kChecksumKey, std::to_string(detail::checksum(description))}});
}

}  // namespace tenon
