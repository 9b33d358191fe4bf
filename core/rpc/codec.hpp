// Values as bytes. Decoding only builds data: it names no code, file or plugin, allocates in
// proportion to its input, and throws for anything malformed.
#pragma once

#include "distributed/bytes.hpp"
#include "rpc/functions.hpp"

namespace tenon::detail {

/// What a message's other parts have to deal with, in the order of the bytes.
struct Attachments {
  std::vector<rpc::RRef> references;
  /// Those that required grad where they came from.
  std::vector<Tensor> differentiable;
};

void encode_value(const rpc::Value& value, ByteWriter& writer, Attachments& found);

/// Reads `references` and adds to `differentiable`. A tensor that was not on its sender's host
/// goes to the default device.
rpc::Value decode_value(ByteReader& reader, Attachments& attached);

}  // namespace tenon::detail
