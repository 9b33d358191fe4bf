#include "distributed/point_to_point.hpp"

#include <tenon/autograd.hpp>

#include "distributed/bytes.hpp"
#include "distributed/thread_pool.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

enum class PointToPoint::Says : uint8_t { offer, withdrawal, acceptance, refusal };

/// `number` is the sender's for the message. An acceptance has the tag of its transfer.
struct PointToPoint::Note {
  int from;
  Says says;
  uint64_t number;
  int tag;
  std::string text;
};

struct PointToPoint::Message {
  Tensor result;
  Tensor operand;
  bool sends;
  /// In the job, or any until an offer is matched.
  int peer;
  int tag;
  uint64_t number;
  Deadline deadline;
  Event ready;
  Future<std::vector<Tensor>> future;
  std::shared_ptr<int> source;
  /// The other side's offer or answer.
  std::optional<Note> note;
  std::unique_ptr<Transfers> transfers;
  std::optional<PackedBuffer> buffer;
  std::exception_ptr failure;

  const char* name() const { return sends ? "send" : "recv"; }
};

struct PointToPoint::Shared {
  void tell(int to, Says says, uint64_t number, int tag, std::string_view text = {}) {
    ByteWriter writer;
    writer.put(says).put(number).put<int32_t>(tag).put_text(text);
    wire.post(to, channel, std::move(writer.bytes));
  }

  void read_notes() {
    wire.poll();
    while (const std::optional<Letter> letter = wire.take(channel)) {
      ByteReader reader(letter->body);
      Note note{letter->from, reader.get<Says>(), reader.get<uint64_t>(), reader.get<int32_t>(),
                std::string(reader.get_text())};
      if (note.says == Says::withdrawal) {
        notes.remove_if([&](const Note& old) {
          return old.says == Says::offer && old.from == note.from && old.number == note.number;
        });
      } else {
        notes.push_back(std::move(note));
      }
    }
  }

  void begin_transfer(Message& message, const Note& note) {
    const std::string own = describe_operand(message.result);
    if (note.says == Says::refusal) {
      fail<distributed::DistError>("{}", note.text);
    }
    if (!message.sends && note.text != own) {
      const std::string dispute =
          fmt::format("the ranks disagree: rank {} sends {}, but rank {} expects {}", note.from,
                      note.text, wire.rank(), own);
      tell(note.from, Says::refusal, note.number, 0, dispute);
      fail<distributed::DistError>("{}", dispute);
    }
    const PackedBuffer& buffer = message.buffer.emplace(std::vector{message.operand}, true);
    const int64_t bytes = buffer.tensor().numel() * buffer.tensor().element_size();
    message.peer = note.from;
    message.transfers = std::make_unique<Transfers>(wire);
    message.transfers->keep(buffer.tensor());
    if (message.sends) {
      buffer.pack();
      message.transfers->send(buffer.bytes(), bytes, note.from, note.tag);
    } else {
      *message.source = static_cast<int>(std::ranges::find(ranks, note.from) - ranks.begin());
      message.transfers->receive(buffer.bytes(), bytes, note.from);
      tell(note.from, Says::acceptance, note.number, message.transfers->tag());
    }
  }

  /// Whether it is done.
  bool advance(Message& message) {
    if (!message.note) {
      const auto found = std::ranges::find_if(notes, [&](const Note& note) {
        return message.sends ? note.says != Says::offer && note.number == message.number
                             : note.says == Says::offer && note.tag == message.tag &&
                                   (message.peer == Wire::kAnyRank || message.peer == note.from);
      });
      if (found != notes.end()) {
        message.note = std::move(*found);
        notes.erase(found);
      }
    }
    const Device device = message.operand.device();
    std::optional<StreamGuard> beside;
    if (device.state().asynchronous) {
      beside.emplace(streams.try_emplace(&device.state(), device).first->second);
    }
    if (!message.transfers && message.note && message.ready.query()) {
      begin_transfer(message, *message.note);
    }
    if (message.transfers && message.transfers->awaited(message.transfers->started()).empty()) {
      message.transfers->finish();
      if (!message.sends) {
        message.buffer->unpack();
      }
      return true;
    }
    if (message.peer != Wire::kAnyRank && wire.has_left(message.peer)) {
      fail<distributed::DistError>("{} on rank {}: rank {} has exited", message.name(), wire.rank(),
                                   message.peer);
    }
    const auto is_gone = [&](int rank) { return rank == wire.rank() || wire.has_left(rank); };
    if (message.peer == Wire::kAnyRank && std::ranges::all_of(ranks, is_gone)) {
      fail<distributed::DistError>("recv on rank {}: every other rank has exited", wire.rank());
    }
    if (closing && !message.sends && !message.note) {
      fail<distributed::DistError>("recv: the process group was destroyed");
    }
    if (message.deadline.has_passed()) {
      if (message.sends) {
        tell(message.peer, Says::withdrawal, message.number, 0);
      }
      fail<distributed::DistTimeoutError>(
          "{} on rank {} timed out after {} s, waiting for {}", message.name(), wire.rank(),
          timeout.count(),
          message.peer == Wire::kAnyRank ? "any rank" : name_ranks({&message.peer, 1}));
    }
    return false;
  }

  /// Takes those that are done, or have failed, out of `active`.
  std::list<Message> sweep(std::list<Message>& active) {
    const WithoutLayers plain;
    const InferenceMode any_tensor;
    std::exception_ptr unreadable;
    try {
      read_notes();
    } catch (...) {
      unreadable = std::current_exception();
    }
    std::list<Message> over;
    for (auto next = active.begin(); next != active.end();) {
      const auto message = next++;
      try {
        message->failure = unreadable;
        if (!unreadable && !advance(*message)) {
          continue;
        }
      } catch (...) {
        message->failure = std::current_exception();
      }
      over.splice(over.end(), active, message);
    }
    return over;
  }

  void serve() {
    std::list<Message> active;
    for (Backoff backoff;; backoff.pause()) {
      {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return closed || !started.empty() || !active.empty(); });
        if (started.empty() && active.empty()) {
          streams.clear();
          return;
        }
        if (!started.empty()) {
          backoff.reset();
        }
        active.splice(active.end(), started);
        closing = closed;
      }
      for (const Message& message : sweep(active)) {
        callbacks.complete(message.future.state(), std::vector{message.result}, message.failure);
        backoff.reset();
      }
    }
  }

  Wire& wire;
  const std::string channel;
  const std::vector<int> ranks;
  const Timeout timeout;

  std::mutex mutex;
  std::condition_variable changed;
  bool closed = false;
  uint64_t next_number = 0;
  std::list<Message> started;
  ThreadPool callbacks{1};

  // These belong to the thread.
  bool closing = false;
  std::list<Note> notes;
  std::map<const DeviceState*, Stream> streams;
};

PointToPoint::PointToPoint(Wire& wire, std::string channel, std::vector<int> ranks, Timeout timeout)
    : shared_(new Shared{wire, std::move(channel), std::move(ranks), timeout}) {}

PointToPoint::~PointToPoint() { close(); }

void PointToPoint::start(const Tensor& tensor, bool sends, std::optional<int> peer, int tag,
                         const Future<std::vector<Tensor>>& future,
                         const std::shared_ptr<int>& source) {
  Shared& shared = *shared_;
  const char* const name = sends ? "send" : "recv";
  Message message{.result = tensor,
                  .operand = as_operand(name, tensor, !sends),
                  .sends = sends,
                  .peer = peer ? shared.ranks[*peer] : Wire::kAnyRank,
                  .tag = tag,
                  .deadline = Deadline(shared.timeout),
                  .ready = mark_current_stream(tensor),
                  .future = future,
                  .source = source};
  const std::scoped_lock lock(shared.mutex);
  if (shared.closed) {
    fail<distributed::DistError>("{}: the process group was destroyed", name);
  }
  if (!thread_.joinable()) {
    thread_ = std::thread([kept = shared_] { kept->serve(); });
  }
  message.number = shared.next_number++;
  if (sends) {
    shared.tell(message.peer, Says::offer, message.number, tag, describe_operand(tensor));
  }
  shared.started.push_back(std::move(message));
  shared.changed.notify_one();
}

void PointToPoint::close() {
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->closed = true;
  }
  shared_->changed.notify_one();
  end_thread(thread_);
  shared_->callbacks.finish();
}

}  // namespace tenon::detail
