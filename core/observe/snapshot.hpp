// A kernel's operands as they were, on the host, and the file that `tenon replay` takes them from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dispatch/job.hpp"
#include "numerics/expectation.hpp"
#include "numerics/placement.hpp"

namespace tenon::detail {

/// In the metadata of a file of operands, whether TENON_COMPARE or conformance wrote it.
inline constexpr const char* kOperandsVersionKey = "tenon.operands.version";
inline constexpr const char* kOperandsVersion = "1";

/// Waits for the current stream. It takes no kernel, since any may be the one that is wrong.
HostArray values_of(const Tensor& tensor);

struct Snapshot {
  /// Reads the inputs, before the kernel runs.
  explicit Snapshot(const Job& job);

  const Job& job;
  /// A number has no dimensions, and an absent input no elements.
  std::vector<HostArray> inputs;
  /// Once the kernel has run.
  std::vector<HostArray> outputs;

  /// The output that lies in this input, if any.
  std::optional<size_t> output_in(size_t input) const;
  /// One line for each operand, and one for the attributes.
  std::string describe() const;
  /// In the form of docs/reports.md. Throws what io::save_file does.
  void save(const std::string& path, const TenonKernel& kernel,
            const std::vector<Expectation>& expected) const;
};

}  // namespace tenon::detail
