// A collective whose arguments have been checked, in the one form that both routes take.
#pragma once

#include <tenon/extensions/collectives.h>

#include <tenon/distributed.hpp>
#include <tenon/stream.hpp>

namespace tenon::detail {

struct Collective {
  std::string_view name;
  /// TENON_COLLECTIVE_*, or 0 for one that only needs the ranks to agree.
  uint32_t kind = 0;
  /// What all ranks must say alike, as a reader would: "all_reduce of float32 [3] by SUM".
  std::string claim;
  std::optional<distributed::ReduceOp> op;
  int root = 0;
  /// On one device and of one dtype that plugins know, and without history. Each list counts as
  /// its tensors' elements, one after another.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  /// For an all-to-all: the elements and the shape of each rank's part.
  std::vector<int64_t> input_counts;
  std::vector<int64_t> output_counts;
  std::vector<std::string> input_shapes;
  std::vector<std::string> output_shapes;
  /// The outputs as the program knows them.
  std::vector<Tensor> results;

  bool is_in_place() const {
    return kind == TENON_COLLECTIVE_ALL_REDUCE || kind == TENON_COLLECTIVE_BROADCAST;
  }
};

/// "float32 [3, 4]"
std::string describe_operand(const Tensor& tensor);

/// The tensor as a collective takes it. Throws if none can, or if it cannot be written to.
Tensor as_operand(std::string_view name, const Tensor& tensor, bool is_written);

/// Where the caller's current stream on the tensor's device stands.
Event mark_current_stream(const Tensor& tensor);

/// The elements of some tensors without gaps, in the memory of their own device or of the host. It
/// is the tensor's own memory where that is possible.
class PackedBuffer {
 public:
  PackedBuffer(std::vector<Tensor> parts, bool on_host, bool must_copy = false);

  /// Both are queued on the current stream, and wait for it if they cross to or from the host.
  void pack() const;
  void unpack() const;

  /// Of one dimension.
  const Tensor& tensor() const { return flat_; }
  /// On the host. Null if it is empty.
  char* bytes() const;

 private:
  void copy_parts(bool inwards) const;

  std::vector<Tensor> parts_;
  Tensor flat_;
  bool is_copy_;
};

}  // namespace tenon::detail
