#include <algorithm>
#include <tenon/functions.hpp>
#include <tenon/io.hpp>

#include "io/header.hpp"

namespace tenon::io {

using detail::Entry;

void save_file(const Tensors& tensors, const std::filesystem::path& path, Metadata metadata) {
  std::vector<Entry> entries;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) {
      tenon::detail::fail<ValueError>("save: \"{}\" is no tensor", name);
    }
    if (tensor.layout() != kStrided) {
      tenon::detail::fail<ValueError>(
          "save: \"{}\" is a sparse tensor, which safetensors cannot hold. Save its indices and "
          "values.",
          name);
    }
    if (tensor.is_quantized()) {
      tenon::detail::fail<TypeError>(
          "save: \"{}\" is {}, which safetensors lacks. Save its int_repr(), scale and zero point.",
          name, tensor.dtype());
    }
    entries.push_back({.name = name, .dtype = tensor.dtype(), .shape = tensor.sizes().vec()});
  }
  // With the widest elements first, every tensor is aligned.
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return -element_size(e.dtype); });
  uint64_t offset = 0;
  for (Entry& entry : entries) {
    entry.begin = offset;
    offset += static_cast<uint64_t>(tensors.at(entry.name).numel() * element_size(entry.dtype));
    entry.end = offset;
  }
  metadata[detail::kVersionKey] = std::to_string(detail::kFormatVersion);
  const std::string header = detail::encode_header(entries, metadata);

  detail::AtomicFile file(path);
  file.write(header.data(), header.size());
  for (const Entry& entry : entries) {
    if (entry.end > entry.begin) {
      const Tensor on_host = tensors.at(entry.name).detach().to(host_device()).contiguous();
      file.write(on_host.data_ptr(), entry.end - entry.begin);
    }
  }
  file.commit();
}

Contents load_file(const std::filesystem::path& path, std::optional<Device> device) {
  const detail::InputFile file(path);
  detail::Header header = detail::read_header(file);
  const Device target = device ? *device : default_device();
  Contents contents{.metadata = std::move(header.metadata)};
  for (const Entry& entry : header.entries) {
    const Tensor on_host = empty(entry.shape, dtype(entry.dtype).device(host_device()));
    if (const uint64_t count = entry.end - entry.begin; count > 0) {
      auto* bytes = static_cast<uint8_t*>(on_host.data_ptr());
      file.read(header.data_offset + entry.begin, bytes, count);
      if (entry.dtype == kBool) {
        std::transform(bytes, bytes + count, bytes, [](uint8_t byte) { return byte != 0; });
      }
    }
    contents.tensors.emplace(entry.name, on_host.to(target));
  }
  return contents;
}

}  // namespace tenon::io
