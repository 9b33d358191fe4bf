#include "rpc/agent.hpp"

#include <tenon/autograd.hpp>

#include "rpc/codec.hpp"
#include "runtime/log.hpp"
#include "runtime/message_of.hpp"

namespace tenon::detail {
namespace {

using rpc::Value;

constexpr int kMostFinishers = 16;

std::shared_ptr<AutogradSpan> recording_span() {
  return is_grad_enabled() ? current_span() : nullptr;
}

}  // namespace

Agent::Agent(Wire& connection, std::string channel, std::vector<std::string> workers,
             const rpc::RpcBackendOptions& settings)
    : wire(connection),
      names(std::move(workers)),
      options(settings),
      channel_(std::move(channel)),
      servers_(options.num_worker_threads, default_device()),
      finishers_(kMostFinishers, default_device()),
      last_heard_(names.size()) {}

void Agent::start(const std::function<void()>& publish) {
  references = std::make_shared<References>(
      wire.rank(), [weak = weak_from_this()](int lender, uint64_t token) {
        if (const auto self = weak.lock()) {
          self->notify(lender, Purpose::release_reference, token);
        }
      });
  publish();
  listener_ = std::thread([self = shared_from_this()] { self->listen(); });
}

// ---- Sending

void Agent::send(int to, Purpose purpose, uint64_t number, const Value& value,
                 const std::shared_ptr<AutogradSpan>& span) {
  ByteWriter writer;
  Attachments attached;
  encode_value(value, writer, attached);
  if (writer.bytes.size() + 64 + attached.references.size() * sizeof(Loan) > Wire::kLongestLetter) {
    fail<ValueError>("a value of {} bytes is too long to send: the limit is 2 GiB",
                     writer.bytes.size());
  }
  Envelope envelope{purpose, number};
  for (const rpc::RRef& reference : attached.references) {
    if (reference.state()->table.lock() != references) {
      fail<ValueError>("an RRef from before the last shutdown cannot be sent");
    }
  }
  for (const rpc::RRef& reference : attached.references) {
    const Reference& state = *reference.state();
    envelope.loans.push_back({state.owner, state.id, unique_number(wire.rank())});
    references->lend(envelope.loans.back().token, reference.state());
  }
  if (span && !attached.differentiable.empty()) {
    envelope.crossing = span->record_sending(wire.rank(), attached.differentiable);
  }
  const auto post = [&] {
    append_envelope(envelope, writer.bytes);
    ++sent_;
    wire.post(to, channel_, std::move(writer.bytes));
    has_sent_.notify_one();
  };
  // A context that has ended is not passed on, or nobody would end it there.
  if (!span || !span->share_with(to, [&] {
        envelope.context = span->id;
        post();
      })) {
    post();
  }
}

void Agent::notify(int to, Purpose purpose, uint64_t number) noexcept {
  try {
    if (!stopped_ && !wire.has_left(to)) {
      std::string body;
      append_envelope({purpose, number}, body);
      wire.post(to, channel_, std::move(body));
    }
  } catch (const std::exception& error) {
    log_line(TENON_LOG_DEBUG, error.what());
  }
}

Future<Value> Agent::request(int to, Purpose purpose, const Value& value, std::string what,
                             std::optional<Timeout> timeout) {
  spoil_recording("it makes a remote call");
  check_timeout(what, timeout.value_or(options.rpc_timeout));
  const uint64_t number = unique_number(wire.rank());
  const Pending call{to, std::move(what), Deadline(timeout.value_or(options.rpc_timeout)),
                     Future<Value>(), recording_span()};
  {
    const std::scoped_lock lock(mutex_);
    if (stopped_) {
      fail<distributed::DistError>("{}: RPC was shut down", call.what);
    }
    pending_.emplace(number, call);
  }
  try {
    send(to, purpose, number, value, call.span);
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    pending_.erase(number);
    throw;
  }
  return call.future;
}

std::shared_ptr<Reference> Agent::create(int to, const Value& call) {
  spoil_recording("it makes a remote call");
  const uint64_t id = unique_number(wire.rank());
  send(to, Purpose::create, id, call, recording_span());
  return references->borrow(to, id, to, id);
}

// ---- Receiving

void Agent::listen() {
  using namespace std::chrono_literals;
  Backoff backoff;
  Moment next_look = moment_now();
  for (int64_t seen = 0; !stopped_;) {
    try {
      wire.poll();
      while (std::optional<Letter> letter = wire.take(channel_)) {
        backoff.reset();
        dispatch(std::move(*letter));
      }
    } catch (const std::exception& error) {
      if (wire.is_closed()) {
        return;
      }
      log_line(TENON_LOG_ERROR, fmt::format("rpc: {}", error.what()));
      std::this_thread::sleep_for(10ms);
    }
    if (moment_now() > next_look) {
      give_up_on_late_calls();
      next_look = moment_now() + 10ms;
    }
    if (std::exchange(seen, sent_) != sent_) {
      backoff.reset();
    }
    backoff.pause(has_sent_);
  }
}

void Agent::dispatch(Letter letter) {
  const int from = letter.from;
  Envelope envelope = take_envelope(letter, wire.size());
  const auto [purpose, number] = std::pair(envelope.purpose, envelope.number);
  const auto received = std::make_shared<Received>(std::move(letter), std::move(envelope));
  const std::shared_ptr<Agent> self = shared_from_this();
  std::optional<Pending> call;
  {
    const std::scoped_lock lock(mutex_);
    last_heard_[from] = moment_now();
    if (const auto found = pending_.find(number);
        (purpose == Purpose::result || purpose == Purpose::failure) && found != pending_.end()) {
      call = std::move(found->second);
      pending_.erase(found);
    }
  }
  if (received->envelope.context >= 0) {
    received->span = purpose <= Purpose::fetch ? open_span(received->envelope.context)
                                               : (call ? call->span : nullptr);
  }
  if (purpose == Purpose::call || purpose == Purpose::fetch) {
    servers_.submit([self, received] { self->answer(*received); });
  } else if (purpose == Purpose::create) {
    const std::shared_ptr<Reference> reference = references->owned(number);
    references->lend(number, reference);
    servers_.submit([self, received, reference] { self->invoke(*received, *reference->value); });
  } else if (purpose == Purpose::result || purpose == Purpose::failure) {
    finishers_.submit([self, received, call = std::move(call)] { self->finish(*received, call); });
  } else if (purpose == Purpose::release_reference) {
    finishers_.submit([dropped = references->take_back(number)] {});
  } else if (purpose == Purpose::end_context) {
    end_span(static_cast<int64_t>(number));
  } else if (purpose == Purpose::ping) {
    notify(from, Purpose::pong, 0);
  }
  received_ += purpose <= Purpose::failure ? 1 : 0;
}

Value Agent::unpack(const Received& received) {
  Attachments attached;
  for (const Loan& loan : received.envelope.loans) {
    attached.references.emplace_back(
        references->borrow(loan.owner, loan.id, received.letter.from, loan.token));
  }
  ByteReader reader(received.letter.body);
  Value value = decode_value(reader, attached);
  if (received.span && received.envelope.crossing.level > 0) {
    received.span->record_arrival(received.envelope.crossing, attached.differentiable);
  } else {
    for (const Tensor& tensor : attached.differentiable) {
      tensor.requires_grad_();
    }
  }
  return value;
}

void Agent::invoke(const Received& received, const Future<Value>& outcome) {
  std::string name = "a call";
  Value result;
  try {
    const InSpan recording(received.span);
    const Value call = unpack(received);
    const Value::List& parts = call.as<Value::List>();
    name = parts.at(0).as<std::string>();
    rpc::Arguments arguments;
    arguments.positional = parts.at(1).as<Value::List>();
    for (const auto& [key, value] : parts.at(2).as<Value::Dict>()) {
      arguments.keywords[key.as<std::string>()] = value;
    }
    result = find_function(name)(arguments);
  } catch (...) {
    outcome.set_exception(std::make_exception_ptr(rpc::RemoteError(fmt::format(
        "{} failed on {}: {}", name, names[wire.rank()], message_of(std::current_exception())))));
    return;
  }
  outcome.set_result(std::move(result));
}

void Agent::answer(const Received& received) {
  std::shared_ptr<Reference> fetched;
  Future<Value> outcome;
  if (received.envelope.purpose == Purpose::fetch) {
    fetched = references->owned(static_cast<uint64_t>(unpack(received).as<int64_t>()));
    outcome = *fetched->value;
  } else {
    invoke(received, outcome);
  }
  // No thread waits for a value that is still being made.
  outcome.add_done_callback([self = shared_from_this(), fetched, to = received.letter.from,
                             number = received.envelope.number,
                             span = received.span](const Future<Value>& done) {
    std::string message;
    if (done.exception()) {
      message = message_of(done.exception());
    } else {
      try {
        self->send(to, Purpose::result, number, done.value(), span);
        return;
      } catch (const std::exception& error) {
        message = fmt::format("{} cannot send the result: {}", self->names[self->wire.rank()],
                              error.what());
      }
    }
    self->send(to, Purpose::failure, number, message, nullptr);
  });
}

void Agent::finish(const Received& received, const std::optional<Pending>& call) {
  // Even an answer that comes too late is unpacked, so that its references are given back.
  Value value;
  std::exception_ptr error;
  try {
    value = unpack(received);
    if (received.envelope.purpose == Purpose::failure) {
      throw rpc::RemoteError(value.as<std::string>());
    }
  } catch (...) {
    error = std::current_exception();
  }
  if (call) {
    const InSpan recording(call->span);
    error ? call->future.set_exception(error) : call->future.set_result(std::move(value));
  }
}

void Agent::give_up_on_late_calls() {
  const std::scoped_lock lock(mutex_);
  for (auto next = pending_.begin(); next != pending_.end();) {
    const Pending& call = next->second;
    const bool has_left = wire.has_left(call.to);
    if (!has_left && !call.deadline.has_passed()) {
      ++next;
      continue;
    }
    const std::string what = fmt::format("{} on {}", call.what, names[call.to]);
    finishers_.submit([late = std::move(next->second), what, has_left] {
      late.future.set_exception(
          has_left
              ? std::make_exception_ptr(distributed::DistError(what + ": that worker has exited"))
              : std::make_exception_ptr(distributed::DistTimeoutError(
                    fmt::format("{} timed out after {} s", what, late.deadline.timeout.count()))));
    });
    next = pending_.erase(next);
  }
}

// ---- Contexts

std::shared_ptr<AutogradSpan> Agent::open_span(int64_t id) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<AutogradSpan>& span = spans_[id];
  return span = span ? span : std::make_shared<AutogradSpan>(id);
}

std::shared_ptr<AutogradSpan> Agent::find_span(int64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto found = spans_.find(id);
  return found != spans_.end() ? found->second : nullptr;
}

void Agent::end_span(int64_t id) {
  std::unique_lock lock(mutex_);
  auto entry = spans_.extract(id);
  lock.unlock();
  if (entry) {
    for (const int worker : entry.mapped()->end()) {
      notify(worker, Purpose::end_context, id);
    }
    finishers_.submit([dropped = std::move(entry.mapped())] {});
  }
}

int64_t Agent::span_count() {
  const std::scoped_lock lock(mutex_);
  return std::ssize(spans_);
}

}  // namespace tenon::detail
