#include "distributed/host_route.hpp"

#include <cstring>
#include <numeric>

#include "distributed/reduction.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

/// A reduction takes in about so many bytes at a time, which are still cached when it adds them.
constexpr int64_t kRoundBytes = 1 << 20;
constexpr int64_t kLeastSegmentBytes = 64 << 10;

class HostRun {
 public:
  HostRun(const Collective& collective, const PackedBuffer& input, const PackedBuffer& output,
          const Meeting& meeting, Transfers& transfers, const Deadline& deadline)
      : collective_(collective),
        meeting_(meeting),
        transfers_(transfers),
        deadline_(deadline),
        in_(input.bytes()),
        out_(output.bytes()),
        count_(input.tensor().numel()),
        dtype_(input.tensor().dtype()),
        width_(element_size(dtype_)),
        size_(static_cast<int>(meeting.ranks.size())),
        own_(meeting.own) {}

  void run() {
    if (collective_.op) {
      reduce(collective_.kind == TENON_COLLECTIVE_ALL_REDUCE);
    } else if (collective_.kind == TENON_COLLECTIVE_BROADCAST) {
      broadcast();
    } else if (collective_.kind == TENON_COLLECTIVE_ALL_GATHER) {
      const std::vector counts(size_, count_);
      exchange(std::vector<int64_t>(size_), counts, counts);
    } else {
      exchange(starts_of(collective_.input_counts), collective_.input_counts,
               collective_.output_counts);
    }
    wait(transfers_.started());
  }

 private:
  static std::vector<int64_t> starts_of(const std::vector<int64_t>& counts) {
    std::vector<int64_t> starts(counts.size());
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), int64_t{0});
    return starts;
  }

  void send(const char* from, int64_t count, int to) {
    transfers_.send(from, count * width_, meeting_.ranks[to], meeting_.tags[to]);
  }
  void receive(char* into, int64_t count, int from) {
    transfers_.receive(into, count * width_, meeting_.ranks[from]);
  }
  void wait(size_t count) { transfers_.wait(count, collective_.name, deadline_); }

  /// Each rank starts with another, so that none is flooded.
  template <class Body>
  void for_each_other(Body body) {
    for (int step = 1; step < size_; ++step) {
      body((own_ + step) % size_, step - 1);
    }
  }

  void exchange(const std::vector<int64_t>& sent_from, const std::vector<int64_t>& sent,
                const std::vector<int64_t>& received) {
    const std::vector<int64_t> received_at = starts_of(received);
    for_each_other([&](int other, int) {
      receive(out_ + received_at[other] * width_, received[other], other);
      send(in_ + sent_from[other] * width_, sent[other], other);
    });
    if (sent[own_] > 0) {
      std::memcpy(out_ + received_at[own_] * width_, in_ + sent_from[own_] * width_,
                  sent[own_] * width_);
    }
  }

  /// Down a binomial tree.
  void broadcast() {
    const int place = (own_ - collective_.root + size_) % size_;
    int reach = 1;
    while (reach < size_ && (place & reach) == 0) {
      reach *= 2;
    }
    if (place != 0) {
      receive(out_, count_, (own_ - reach + size_) % size_);
      wait(transfers_.started());
    }
    while ((reach /= 2) > 0) {
      if (place + reach < size_) {
        send(out_, count_, (own_ + reach) % size_);
      }
    }
  }

  /// Each rank reduces one share, a segment at a time, while the next one arrives. That moves as
  /// few bytes as a ring does, and each element is computed once, so all ranks get the same bits.
  void reduce(bool gathers) {
    const int64_t share = (count_ + size_ - 1) / size_;
    const int64_t segment =
        std::min(share, std::max(kRoundBytes / (size_ - 1), kLeastSegmentBytes) / width_);
    if (segment == 0) {
      return;
    }
    const Tensor scratch = allocate(host_device().state(), dtype_, {2, size_ - 1, segment});
    transfers_.keep(scratch);
    const auto landing = [&](int64_t at, int slot) {
      return static_cast<char*>(scratch.data_ptr()) +
             (at / segment % 2 * (size_ - 1) + slot) * segment * width_;
    };
    const auto piece = [&](int rank, int64_t at) {
      return in_ + std::min(rank * share + at, count_) * width_;
    };
    const auto length = [&](int rank, int64_t at) {
      return std::clamp<int64_t>(std::min(share, count_ - rank * share) - at, 0, segment);
    };
    const auto scatter = [&](int64_t at) {
      for_each_other([&](int other, int slot) {
        receive(landing(at, slot), length(own_, at), other);
        send(piece(other, at), length(other, at), other);
      });
      return transfers_.started();
    };

    std::vector<const char*> sources(size_);
    size_t arrived = scatter(0);
    for (int64_t at = 0; at < share; at += segment) {
      wait(std::exchange(arrived, scatter(at + segment)));
      sources[own_] = piece(own_, at);
      for_each_other([&](int other, int slot) { sources[other] = landing(at, slot); });
      reduce_elements(*collective_.op, dtype_, sources,
                      gathers ? piece(own_, at) : out_ + at * width_, length(own_, at));
      if (gathers) {
        for_each_other([&](int other, int) {
          receive(piece(other, at), length(other, at), other);
          send(piece(own_, at), length(own_, at), other);
        });
      }
    }
  }

  const Collective& collective_;
  const Meeting& meeting_;
  Transfers& transfers_;
  const Deadline& deadline_;
  char* const in_;
  char* const out_;
  const int64_t count_;
  const DType dtype_;
  const int64_t width_;
  const int size_;
  const int own_;
};

}  // namespace

void run_through_host(const Collective& collective, const PackedBuffer& input,
                      const PackedBuffer& output, const Meeting& meeting, Transfers& transfers,
                      const Deadline& deadline) {
  transfers.keep(input.tensor());
  transfers.keep(output.tensor());
  HostRun(collective, input, output, meeting, transfers, deadline).run();
}

}  // namespace tenon::detail
