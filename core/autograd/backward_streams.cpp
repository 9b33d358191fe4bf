#include "autograd/backward_streams.hpp"

#include <algorithm>

#include "runtime/log.hpp"

namespace tenon::detail {

void BackwardStreams::add_stream(StreamState& stream) {
  const std::pair entry(&stream, &stream.device.current_stream());
  if (entry.first != entry.second && std::ranges::find(others_, entry) == others_.end()) {
    others_.push_back(entry);
  }
}

StreamState* BackwardStreams::stream_of(const Node& node, uint32_t output) const {
  const OutputInfo& info = node.outputs[output];
  if (!node.is_accumulator || info.stream == nullptr) {
    return info.stream;
  }
  for (const auto& [other, callers] : others_) {
    if (&callers->device == info.device) {
      return callers;
    }
  }
  return &info.device->current_stream();
}

BackwardStreams::Scope BackwardStreams::enter(const Node& node) const {
  Scope scope;
  for (uint32_t output = 0; output < node.outputs.size(); ++output) {
    if (StreamState* stream = stream_of(node, output)) {
      scope.emplace_front(*stream);
    }
  }
  return scope;
}

BackwardStreams::Scope BackwardStreams::hand_over(const Node& node, uint32_t output) const {
  Scope scope;
  if (StreamState* stream = stream_of(node, output)) {
    stream->wait_for(stream->device.current_stream());
    scope.emplace_front(*stream);
  }
  return scope;
}

void BackwardStreams::rejoin() noexcept {
  try {
    for (const auto& [other, callers] : others_) {
      callers->wait_for(*other);
    }
  } catch (const std::exception& error) {
    log_line(TENON_LOG_ERROR, error.what());
  }
}

}  // namespace tenon::detail
