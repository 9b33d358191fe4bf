#include "numerics/placement.hpp"

#include "runtime/fail.hpp"
#include "tensor/dims.hpp"

namespace tenon::detail {
namespace {

/// Calls `visit(index in row-major order, position in memory, count)` for runs of elements.
template <class Visit>
void for_each_run(const Placement& placement, Visit visit) {
  const std::vector<int64_t>& shape = placement.shape;
  const int64_t count = product(shape);
  const bool rows = !shape.empty() && placement.strides.back() == 1;
  const int64_t run = rows ? shape.back() : 1;
  std::vector<int64_t> index(shape.size() - (rows ? 1 : 0));
  int64_t position = placement.offset;
  for (int64_t i = 0; i < count; i += run) {
    visit(i, position, run);
    for (size_t d = index.size(); d-- > 0;) {
      position += placement.strides[d];
      if (++index[d] < shape[d]) {
        break;
      }
      position -= shape[d] * placement.strides[d];
      index[d] = 0;
    }
  }
}

}  // namespace

int64_t Placement::end() const {
  return offset + (product(shape) == 0 ? 0 : reach(shape, strides).high + 1);
}

void Placement::scatter(const HostArray& values, std::byte* memory) const {
  const int64_t size = element_size(dtype);
  for_each_run(*this, [&](int64_t i, int64_t position, int64_t count) {
    std::memcpy(memory + position * size, values.address(i), count * size);
  });
}

HostArray Placement::gather(const std::byte* memory) const {
  HostArray values(dtype, shape);
  const int64_t size = element_size(dtype);
  for_each_run(*this, [&](int64_t i, int64_t position, int64_t count) {
    std::memcpy(values.address(i), memory + position * size, count * size);
  });
  return values;
}

std::string describe(const Placement& placement) {
  return fmt::format("{} {} strides {} offset {}", placement.dtype, IntArrayRef(placement.shape),
                     IntArrayRef(placement.strides), placement.offset);
}

}  // namespace tenon::detail
