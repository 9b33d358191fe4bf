// A part's tensors are stored as PART.NAME, and its numbers as text in the metadata.
#include <charconv>
#include <tenon/io.hpp>

#include "io/files.hpp"

namespace tenon::io {
namespace {

/// A key for each part, so that an empty one is kept.
constexpr std::string_view kPartPrefix = "tenon.part.";
constexpr std::string_view kNumberPrefix = "tenon.number.";

}  // namespace

void save_checkpoint(const Checkpoint& checkpoint, const std::filesystem::path& path) {
  if (checkpoint.empty()) {
    tenon::detail::fail<ValueError>("save_checkpoint: there is no part to save");
  }
  Tensors tensors;
  Metadata metadata;
  for (const auto& [part, state] : checkpoint) {
    if (part.empty() || part.find('.') != std::string::npos) {
      tenon::detail::fail<ValueError>(
          "save_checkpoint: the name of a part cannot be empty or have a dot, like \"{}\"", part);
    }
    metadata[fmt::format("{}{}", kPartPrefix, part)] = "";
    for (const auto& [name, tensor] : state.tensors) {
      tensors[fmt::format("{}.{}", part, name)] = tensor;
    }
    for (const auto& [name, number] : state.numbers) {
      // The shortest text that reads back as the same number.
      metadata[fmt::format("{}{}.{}", kNumberPrefix, part, name)] = fmt::format("{}", number);
    }
  }
  save_file(tensors, path, std::move(metadata));
}

Checkpoint load_checkpoint(const std::filesystem::path& path) {
  const Contents contents = load_file(path, host_device());
  Checkpoint checkpoint;
  for (const auto& [key, text] : contents.metadata) {
    if (key.starts_with(kPartPrefix)) {
      checkpoint.try_emplace(key.substr(kPartPrefix.size()));
    }
  }
  if (checkpoint.empty()) {
    detail::refuse(path, "save_checkpoint did not write it. Use load_file or tenon.load.");
  }
  const auto locate = [&](const std::string& name) {
    const size_t dot = name.find('.');
    const auto part = checkpoint.find(name.substr(0, dot));
    if (dot == std::string::npos || part == checkpoint.end()) {
      detail::refuse(path, "\"{:.200}\" belongs to none of its parts", name);
    }
    return std::pair(&part->second, name.substr(dot + 1));
  };
  for (const auto& [key, tensor] : contents.tensors) {
    const auto [part, name] = locate(key);
    part->tensors[name] = tensor;
  }
  for (const auto& [key, text] : contents.metadata) {
    if (key.starts_with(kNumberPrefix)) {
      const auto [part, name] = locate(key.substr(kNumberPrefix.size()));
      const char* end = text.data() + text.size();
      const auto parsed = std::from_chars(text.data(), end, part->numbers[name]);
      if (parsed.ec != std::errc() || parsed.ptr != end) {
        detail::refuse(path, "{:.200} is \"{:.50}\", which is no number", key, text);
      }
    }
  }
  return checkpoint;
}

}  // namespace tenon::io
