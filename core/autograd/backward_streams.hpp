// Which stream each part of a backward pass runs on, and the waits between them.
#pragma once

#include <forward_list>
#include <vector>

#include "autograd/node.hpp"
#include "runtime/current.hpp"

namespace tenon::detail {

/// A node runs on the stream that its forward op ran on, and a leaf's gradient is added up on the
/// caller's. The pass as a whole is one piece of work on the caller's streams.
class BackwardStreams {
 public:
  /// Keeps some streams current while it lives.
  using Scope = std::forward_list<OnStream>;

  BackwardStreams() = default;
  /// Makes the caller's streams wait for all that was queued on others, also after a failure.
  ~BackwardStreams() {
    if (!others_.empty()) [[unlikely]] {
      rejoin();
    }
  }
  BackwardStreams(const BackwardStreams&) = delete;
  BackwardStreams& operator=(const BackwardStreams&) = delete;

  /// Comes before the pass runs, for each of its nodes.
  void add(const Node& node) {
    for (const OutputInfo& output : node.outputs) {
      if (output.stream != nullptr) [[unlikely]] {
        add_stream(node.is_accumulator ? output.device->current_stream() : *output.stream);
      }
    }
  }
  /// Whether all of the pass runs on the caller's streams, so that nothing below is needed.
  bool is_plain() const { return others_.empty(); }

  [[nodiscard]] Scope enter(const Node& node) const;
  /// The same, for adding up a gradient that the current stream has just made for that output.
  [[nodiscard]] Scope hand_over(const Node& node, uint32_t output) const;

 private:
  void add_stream(StreamState& stream);
  StreamState* stream_of(const Node& node, uint32_t output) const;
  void rejoin() noexcept;

  /// Each stream that is not the caller's, and the caller's on its device.
  std::vector<std::pair<StreamState*, StreamState*>> others_;
};

}  // namespace tenon::detail
