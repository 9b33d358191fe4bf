// The primitives on host memory, for any strides: what a real device does in silicon.
#pragma once

#include <tenon/sdk/view.hpp>
#include <vector>

namespace tenon::simulation {

using sdk::Failure;
using sdk::Line;
using sdk::View;

/// A call whose buffers are host addresses.
struct Launch {
  uint32_t op = 0;
  uint32_t dtype = 0;
  std::vector<View> inputs;  ///< one that is absent has rank 0
  std::vector<View> outputs;
  std::vector<TenonAttr> attrs;
  void* workspace = nullptr;

  int integer(int position) const { return static_cast<int>(attrs[position].as.i); }
};

using Compute = void (*)(const Launch&);

void copy(const Launch& launch);
void fill(const Launch& launch);
void iota(const Launch& launch);
void where(const Launch& launch);
/// Every other elementwise primitive.
void arithmetic(const Launch& launch);

void reduce(const Launch& launch);
void scan(const Launch& launch);
void scatter(const Launch& launch);
void argmax(const Launch& launch);
void gather(const Launch& launch);
/// Needs a workspace of this many bytes for each element of one line.
inline constexpr uint64_t kSortBytes = 16;
void sort(const Launch& launch);

/// Also matmul_bias.
void matmul(const Launch& launch);

/// One product of matrices, each a view of rank 2. The addend, which may be `out` or absent, has
/// its shape.
void multiply(const View& out, const View& a, const View& b, const View& addend = {});

/// Converts as the copy op does.
void copy_line(const Line& target, const Line& source);

/// Returns `index`, or throws TENON_BAD_INDEX.
int64_t checked(int64_t index, int64_t size);

}  // namespace tenon::simulation
