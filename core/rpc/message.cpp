#include "rpc/message.hpp"

#include "distributed/bytes.hpp"

namespace tenon::detail {

void append_envelope(const Envelope& envelope, std::string& body) {
  ByteWriter writer;
  writer.put(envelope.purpose).put(envelope.number).put(envelope.context);
  writer.put(envelope.crossing.id).put(envelope.crossing.level);
  for (const Loan& loan : envelope.loans) {
    writer.put(loan.owner).put(loan.id).put(loan.token);
  }
  body += writer.put<uint64_t>(body.size()).bytes;
}

Envelope take_envelope(Letter& letter, int workers) {
  const std::string_view body = letter.body;
  const size_t end = body.size() - std::min(body.size(), sizeof(uint64_t));
  const auto value_bytes = ByteReader(body.substr(end)).get<uint64_t>();
  ByteReader reader(body.substr(0, end));
  reader.take(value_bytes);
  Envelope envelope{reader.get<Purpose>(),
                    reader.get<uint64_t>(),
                    reader.get<int64_t>(),
                    {letter.from, reader.get<uint64_t>(), reader.get<int64_t>()}};
  bool is_sound = envelope.purpose <= Purpose::pong && envelope.crossing.level < INT64_MAX;
  while (reader.left() > 0) {
    const Loan loan{reader.get<int32_t>(), reader.get<uint64_t>(), reader.get<uint64_t>()};
    is_sound &= loan.owner >= 0 && loan.owner < workers;
    envelope.loans.push_back(loan);
  }
  if (!is_sound) {
    fail<distributed::DistError>("a malformed message: its envelope makes no sense");
  }
  letter.body.resize(value_bytes);
  return envelope;
}

}  // namespace tenon::detail
