#include "io/header.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "tensor/dims.hpp"

namespace tenon::io::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

using Json = nlohmann::json;
using tenon::detail::fail;

constexpr const char* kMetadataKey = "__metadata__";
/// The format has no complex128. A key of this and its name marks one that is stored as F64 pairs.
constexpr std::string_view kPairsPrefix = "tenon.complex128.";

struct NamedDType {
  std::string_view name;
  DType dtype;
};
constexpr auto kDTypes = std::to_array<NamedDType>({
    {"BOOL", kBool},
    {"U8", kUInt8},
    {"I8", kInt8},
    {"I16", kInt16},
    {"I32", kInt32},
    {"I64", kInt64},
    {"F16", kFloat16},
    {"BF16", kBFloat16},
    {"F32", kFloat32},
    {"F64", kFloat64},
    {"C64", kComplexFloat},
    {"F8_E4M3", kFloat8_e4m3fn},
    {"F8_E5M2", kFloat8_e5m2},
});

/// Takes the header token by token, so that nothing is built for what has no place in it, and a
/// name that comes twice is seen.
class HeaderParser final : public Json::json_sax_t {
 public:
  HeaderParser(const std::filesystem::path& path, Header& header) : path_(path), header_(header) {}

  bool start_object(size_t) override {
    if (depth_ > 1) {
      return unexpected("an object that is nested too deeply");
    }
    if (++depth_ == 2) {
      fields_.clear();
      offsets_.clear();
      entry_ = {.name = name_};
    }
    return true;
  }

  bool key(std::string& text) override {
    if (!(depth_ == 1 ? names_ : fields_).insert(text).second) {
      refuse(path_, "the name \"{:.200}\" appears twice in its header", text);
    }
    (depth_ == 1 ? name_ : field_) = text;
    if (in_entry() && text != "dtype" && text != "shape" && text != "data_offsets") {
      refuse(path_, "\"{:.200}\" has the unknown field \"{:.200}\"", name_, text);
    }
    return true;
  }

  bool end_object() override {
    if (in_entry()) {
      if (fields_.size() != 3 || offsets_.size() != 2) {
        refuse(path_, "\"{:.200}\" needs a dtype, a shape and two data_offsets", name_);
      }
      entry_.begin = offsets_[0];
      entry_.end = offsets_[1];
      header_.entries.push_back(std::move(entry_));
    }
    --depth_;
    return true;
  }

  bool start_array(size_t) override {
    if (!in_entry() || field_ == "dtype") {
      return unexpected(depth_ == 3 ? "a list that is nested too deeply" : "a list");
    }
    ++depth_;
    return true;
  }

  bool end_array() override {
    --depth_;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 2 && name_ == kMetadataKey) {
      header_.metadata.emplace(field_, std::move(text));
      return true;
    }
    if (!in_entry() || field_ != "dtype") {
      return unexpected("a string");
    }
    const auto found = std::ranges::find(kDTypes, text, &NamedDType::name);
    if (found == kDTypes.end()) {
      refuse(path_, "\"{:.200}\" has the dtype {:.50}, which Tenon does not have", name_, text);
    }
    entry_.dtype = found->dtype;
    return true;
  }

  bool number_unsigned(uint64_t number) override {
    if (depth_ != 3) {
      return unexpected("a number");
    }
    if (number > uint64_t{std::numeric_limits<int64_t>::max()}) {
      return unexpected("a number that overflows 63 bits");
    }
    if (field_ == "shape") {
      if (entry_.shape.size() == kMaxRank) {
        refuse(path_, "\"{:.200}\" has more than {} dimensions", name_, kMaxRank);
      }
      entry_.shape.push_back(static_cast<int64_t>(number));
      return true;
    }
    offsets_.push_back(number);
    return offsets_.size() <= 2 || unexpected("a third offset");
  }

  bool number_integer(int64_t) override { return unexpected("a negative number"); }
  bool number_float(double, const std::string&) override {
    return unexpected("a number that is no 64-bit integer");
  }
  bool boolean(bool) override { return unexpected("a boolean"); }
  bool binary(binary_t&) override { return unexpected("binary data"); }
  bool null() override { return (depth_ == 1 && name_ == kMetadataKey) || unexpected("null"); }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    refuse(path_, "its header is not valid JSON at byte {}", position);
  }

 private:
  bool in_entry() const { return depth_ == 2 && name_ != kMetadataKey; }

  [[noreturn]] bool unexpected(const char* what) const {
    refuse(path_, "its header has {} at \"{:.200}\"{}{:.200}", what, name_, depth_ > 1 ? "." : "",
           depth_ > 1 ? field_ : "");
  }

  const std::filesystem::path& path_;
  Header& header_;
  /// 1 in the header, 2 in an entry or the metadata, 3 in an entry's list.
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> fields_;
  Entry entry_;
  std::vector<uint64_t> offsets_;
};

/// The length of the header, once the first bytes have shown that there is one.
uint64_t header_length(const InputFile& file) {
  std::string start(std::min<uint64_t>(file.size(), 9), '\0');
  file.read(0, start.data(), start.size());
  uint64_t length = 0;
  std::memcpy(&length, start.data(), std::min(start.size(), sizeof length));
  const bool has_brace = start.size() == 9 && start[8] == '{';
  // A real length can begin with the same bytes as a pickle.
  if (!has_brace || length > kMaxHeaderBytes) {
    const bool zip = start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
    const bool pickle = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
    if (zip || pickle) {
      refuse(file.path(),
             "it is {}, and Tenon never unpickles, as that can run any code. If you trust it, "
             "convert it with PyTorch and safetensors.torch.save_file.",
             zip ? "a zip archive, in which torch.save puts a pickle" : "a pickle");
    }
  }
  if (start.size() < 9) {
    refuse(file.path(), "it is truncated: its {} bytes cannot hold a header", file.size());
  }
  if (!has_brace) {
    refuse(file.path(), "it is no safetensors file: no JSON object follows the first 8 bytes");
  }
  if (length > kMaxHeaderBytes) {
    refuse(file.path(), "its header claims {} bytes, and the limit is {}", length, kMaxHeaderBytes);
  }
  if (length > file.size() - 8) {
    refuse(file.path(), "it is truncated: its header claims {} bytes, and {} follow", length,
           file.size() - 8);
  }
  return length;
}

void check_version(const InputFile& file, const Metadata& metadata) {
  const auto found = metadata.find(kVersionKey);
  if (found == metadata.end()) {
    return;
  }
  const std::string& text = found->second;
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (error != std::errc() || end != text.data() + text.size() || version < 1) {
    refuse(file.path(), "\"{:.50}\" is no format version", text);
  }
  if (version > kFormatVersion) {
    refuse(file.path(), "it has the format version {}, and this Tenon reads up to {}. Upgrade it.",
           version, kFormatVersion);
  }
}

void check_size(const InputFile& file, const Entry& entry) {
  if (entry.end < entry.begin) {
    refuse(file.path(), "\"{:.200}\" ends at {}, before it begins at {}", entry.name, entry.end,
           entry.begin);
  }
  int64_t bytes = 0;
  try {
    bytes = tenon::detail::checked_numel(entry.shape) * element_size(entry.dtype);
  } catch (const Error&) {
    refuse(file.path(), "the shape {} of \"{:.200}\" overflows", IntArrayRef(entry.shape),
           entry.name);
  }
  if (static_cast<uint64_t>(bytes) != entry.end - entry.begin) {
    refuse(file.path(), "\"{:.200}\" is {} {}, which takes {} bytes, but its offsets span {}",
           entry.name, entry.dtype, IntArrayRef(entry.shape), bytes, entry.end - entry.begin);
  }
}

void check_coverage(const InputFile& file, const Header& header) {
  uint64_t covered = 0;
  for (const Entry& entry : header.entries) {
    check_size(file, entry);
    if (entry.begin != covered) {
      refuse(file.path(), "\"{:.200}\" begins at {}, which {} the data that ends at {}", entry.name,
             entry.begin, entry.begin < covered ? "overlaps" : "leaves a hole after", covered);
    }
    covered = entry.end;
  }
  const uint64_t present = file.size() - header.data_offset;
  if (covered != present) {
    refuse(file.path(), "it is {}: its tensors take {} bytes, and {} follow the header",
           covered > present ? "truncated" : "too long", covered, present);
  }
}

/// Makes complex128 of the entries that are marked so, and takes their marks out of the metadata.
void join_pairs(const InputFile& file, Header& header) {
  for (Entry& entry : header.entries) {
    if (header.metadata.erase(std::string(kPairsPrefix) + entry.name) == 0) {
      continue;
    }
    if (entry.dtype != kFloat64 || entry.shape.empty() || entry.shape.back() != 2) {
      refuse(file.path(), "\"{:.200}\" is marked as complex128, but {} {} is not pairs of float64",
             entry.name, entry.dtype, IntArrayRef(entry.shape));
    }
    entry.dtype = kComplexDouble;
    entry.shape.pop_back();
  }
}

}  // namespace

Header read_header(const InputFile& file) {
  std::string text(header_length(file), '\0');
  file.read(8, text.data(), text.size());
  Header header{.data_offset = 8 + text.size()};
  HeaderParser parser(file.path(), header);
  // The JSON parser would take a NUL for the end.
  if (const size_t position = text.find('\0'); position != std::string::npos) {
    refuse(file.path(), "its header is not valid JSON at byte {}", position + 1);
  }
  Json::sax_parse(text, &parser);
  check_version(file, header.metadata);
  std::ranges::sort(header.entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  check_coverage(file, header);
  join_pairs(file, header);
  return header;
}

std::string encode_header(const std::vector<Entry>& entries, const Metadata& metadata) {
  Json header;
  header[kMetadataKey] = metadata;
  for (Entry entry : entries) {
    if (entry.name == kMetadataKey) {
      fail<ValueError>("save: a tensor cannot have the name {}", kMetadataKey);
    }
    const std::string mark = std::string(kPairsPrefix) + entry.name;
    if (entry.dtype == kComplexDouble) {
      header[kMetadataKey][mark] = "";
      entry.dtype = kFloat64;
      entry.shape.push_back(2);
    } else {
      // The metadata may come from another file, by way of a reader that leaves the marks in.
      header[kMetadataKey].erase(mark);
    }
    const auto found = std::ranges::find(kDTypes, entry.dtype, &NamedDType::dtype);
    if (found == kDTypes.end()) {
      fail<ValueError>("save: \"{}\" is {}, which safetensors lacks", entry.name, entry.dtype);
    }
    Json& fields = header[entry.name];
    fields["dtype"] = found->name;
    fields["shape"] = entry.shape;
    fields["data_offsets"] = std::array{entry.begin, entry.end};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail<ValueError>("save: names and metadata have to be UTF-8");
  }
  // Aligns the data, for readers that map the file.
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes) {
    fail<ValueError>("save: names and metadata take {} bytes, and the limit is {}", length,
                     kMaxHeaderBytes);
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace tenon::io::detail
