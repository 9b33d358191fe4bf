#include "dataset.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "idx.hpp"

namespace fashion {
namespace {

namespace fs = std::filesystem;

// Of the pixels in Fashion-MNIST's training set.
constexpr double kPixelMean = 72.9;
constexpr double kPixelDeviation = 90.0;

fs::path find_file(const fs::path& folder, const std::string& name) {
  std::error_code unreadable;
  for (const std::string& file : {name, name + ".gz"}) {
    if (fs::exists(folder / file, unreadable)) {
      return folder / file;
    }
  }
  throw DataError(folder, fmt::format("there is no {0} or {0}.gz here. Name the folder that holds "
                                      "Fashion-MNIST's four IDX files.",
                                      name));
}

}  // namespace

Dataset::Dataset(const fs::path& folder, const std::string& part, int64_t limit) {
  const fs::path image_file = find_file(folder, part + "-images-idx3-ubyte");
  const fs::path label_file = find_file(folder, part + "-labels-idx1-ubyte");
  const std::vector<uint8_t> pixels = read_idx(image_file, {kImageSide, kImageSide});
  const std::vector<uint8_t> labels = read_idx(label_file, {});

  const int64_t count = std::ssize(pixels) / (kImageSide * kImageSide);
  if (std::ssize(labels) != count) {
    throw DataError(label_file, fmt::format("it has {} labels, but {} has {} images", labels.size(),
                                            image_file.filename().string(), count));
  }
  if (const int64_t highest = std::ranges::max(labels); highest >= kClasses) {
    throw DataError(label_file, fmt::format("it has the label {}, but the classes are 0 to {}",
                                            highest, kClasses - 1));
  }

  const tenon::TensorOptions on_host = tenon::host_device();
  images_ = tenon::tensor(pixels, on_host.dtype(tenon::kUInt8))
                .view({count, 1, kImageSide, kImageSide})
                .slice(0, 0, limit);
  labels_ = tenon::tensor(labels, on_host.dtype(tenon::kInt64)).slice(0, 0, limit);
}

Batch Dataset::batch(const tenon::Tensor& indices) const {
  const tenon::Tensor pixels = images_.index_select(0, indices).to(tenon::kFloat32);
  return {.images = ((pixels - kPixelMean) / kPixelDeviation).to(tenon::default_device()),
          .labels = labels_.index_select(0, indices).to(tenon::default_device())};
}

}  // namespace fashion
