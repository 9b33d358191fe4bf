// What workers send each other: an encoded value, and after it the envelope.
#pragma once

#include "distributed/wire.hpp"
#include "rpc/autograd_span.hpp"

namespace tenon::detail {

enum class Purpose : uint8_t {
  call,    ///< the value is [function, positional, keywords]
  create,  ///< the same, for a reference
  fetch,   ///< the value is a reference's id
  result,
  failure,  ///< the value is its message
  // These have no value, and lead to no call.
  release_reference,
  end_context,
  ping,
  pong,
};

struct Loan {
  int32_t owner;
  uint64_t id;
  uint64_t token;
};

struct Envelope {
  Purpose purpose;
  /// Of the call, the reference, the token or the context.
  uint64_t number = 0;
  /// -1: none.
  int64_t context = -1;
  Crossing crossing;
  std::vector<Loan> loans;
};

void append_envelope(const Envelope& envelope, std::string& body);
/// Leaves the value in the letter. Throws DistError.
Envelope take_envelope(Letter& letter, int workers);

}  // namespace tenon::detail
