#pragma once

#include <filesystem>
#include <string>
#include <tenon/tenon.hpp>

namespace fashion {

constexpr int64_t kImageSide = 28;
constexpr int64_t kClasses = 10;

struct Batch {
  tenon::Tensor images;  ///< float32 [n, 1, 28, 28], of mean 0 and variance 1 over the data set
  tenon::Tensor labels;  ///< int64 [n]
};

/// Labelled images. They stay on the host, and go to the device a batch at a time.
class Dataset {
 public:
  /// Reads the part named "train" or "t10k", and keeps at most `limit` examples. Throws DataError.
  Dataset(const std::filesystem::path& folder, const std::string& part, int64_t limit);

  int64_t size() const { return labels_.size(0); }
  /// The examples at `indices`, a tensor on the host, moved to the selected backend.
  Batch batch(const tenon::Tensor& indices) const;

 private:
  tenon::Tensor images_;
  tenon::Tensor labels_;
};

}  // namespace fashion
