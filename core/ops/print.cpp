// A tensor as text.
#include <ostream>

#include "ops/define.hpp"

namespace tenon {
namespace {

/// Of a large tensor, only this many elements at each end of each dimension are shown.
constexpr int64_t kEdge = 3;
constexpr int64_t kLarge = 1000;
constexpr std::string_view kOpening = "tensor(";

std::string element_text(const Tensor& element) {
  const Scalar value = element.item();
  const int digits = carrier_of(element.dtype()) == kFloat64 ? 10 : 5;
  if (value.is_complex()) {
    return fmt::format("{:.{}}{:+.{}}j", value.real(), digits, value.imag(), digits);
  }
  if (value.is_floating_point()) {
    return fmt::format("{:.{}}", value.to<double>(), digits);
  }
  return value.type() == kBool ? fmt::to_string(value.to<bool>())
                               : fmt::to_string(value.to<int64_t>());
}

void write(std::ostream& stream, const Tensor& part, size_t indent, bool abridged) {
  if (part.dim() == 0) {
    stream << element_text(part);
    return;
  }
  const std::string separator = part.dim() == 1 ? ", " : ",\n" + std::string(indent + 1, ' ');
  const int64_t size = part.size(0);
  stream << '[';
  for (int64_t i = 0; i < size; ++i) {
    stream << (i == 0 ? "" : separator);
    if (abridged && i == kEdge && size > 2 * kEdge) {
      stream << "..." << separator;
      i = size - kEdge;
    }
    write(stream, part[i], indent + 1, abridged);
  }
  stream << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  if (!tensor.defined()) {
    return stream << kOpening << "undefined)";
  }
  stream << kOpening;
  if (!is_strided(tensor)) {
    const auto write_part = [&](std::string_view name, const Tensor& part) {
      stream << name << '=';
      write(stream, part, kOpening.size() + name.size() + 1, part.numel() > kLarge);
      stream << ",\n" << std::string(kOpening.size(), ' ');
    };
    if (tensor.is_sparse()) {
      write_part("indices", tensor._indices());
    } else {
      write_part("crow_indices", tensor.crow_indices());
      write_part("col_indices", tensor.col_indices());
    }
    write_part("values", tensor._values());
    stream << "size=" << tensor.sizes() << (tensor.is_sparse() ? ", sparse_coo" : ", sparse_csr");
  } else if (tensor.numel() == 0) {
    stream << "[], size=" << tensor.sizes();
  } else {
    write(stream, tensor.detach(), kOpening.size(), tensor.numel() > kLarge);
  }
  return stream << ", " << tensor.dtype() << ", " << tensor.device()
                << (tensor.requires_grad() ? ", requires_grad)" : ")");
}

}  // namespace tenon
