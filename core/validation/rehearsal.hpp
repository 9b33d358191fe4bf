// The checks of what a kernel writes. It first runs with stand-ins for its outputs and workspaces.
// Nobody else uses their memory, so every change there is the kernel's, whatever other threads do,
// and a stray write harms no tensor. The call then goes to the kernel as the host made it.
#pragma once

#include <deque>

#include "validation/stand_in.hpp"

namespace tenon::detail::validation {

/// It needs the stream's turn. All of it may throw CannotRehearse, and the plugin's Violation.
class Rehearsal {
 public:
  explicit Rehearsal(const KernelCall& launch);

  /// Returns the kernel's status.
  Status run();
  /// After the real call has finished.
  void compare_with_outputs() const;

 private:
  struct Operand {
    const TenonTensor& tensor;
    std::string_view name;
    std::vector<Range> runs;
    /// An input's values; an output's, if it is also an input.
    std::optional<Image> before;
    /// What the kernel wrote to an output's stand-in.
    Image result;
    /// Whether it is an output that the kernel need not write.
    bool unused = false;

    std::string element_at(int64_t offset) const;
    Image read(const KernelCall& launch) const;
    std::optional<int64_t> difference(const Image& a, const Image& b) const;
  };

  /// Outputs start with `poison` in every byte.
  Status perform(unsigned char poison);
  void check_output(const Operand& output, const Image& start, const Status& status) const;
  void check_unwritten(const Operand& output, const Image& first) const;
  bool is_deterministic() const;

  const KernelCall& launch_;
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
};

}  // namespace tenon::detail::validation
