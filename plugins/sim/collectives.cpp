// Collectives between processes, on the device's own streams and without the host's memory or MPI.
#include "collectives.hpp"

#include <algorithm>
#include <cstring>
#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/dtypes.hpp>

#include "device.hpp"
#include "link.hpp"
#include "stream.hpp"

struct TenonCommunicator : tenon::sim::Link {
  using Link::Link;
};

namespace tenon::sim {
namespace {

/// Of the slots of all ranks, in their order.
template <class T>
void reduce_slots(const Link& link, uint32_t reduction, T* target, int64_t count) {
  using Total = std::conditional_t<std::is_class_v<T>, float, T>;
  constexpr int64_t kCombiners[] = {0,
                                    TENON_COMBINE_SUM,
                                    TENON_COMBINE_PROD,
                                    TENON_COMBINE_MIN,
                                    TENON_COMBINE_MAX,
                                    TENON_COMBINE_SUM};
  for (int64_t i = 0; i < count; ++i) {
    const auto element = [&](int rank) {
      return sdk::convert<Total>(reinterpret_cast<const T*>(link.slot(rank))[i]);
    };
    Total total = element(0);
    for (int rank = 1; rank < link.size; ++rank) {
      total = sdk::combine(kCombiners[reduction], total, element(rank));
    }
    target[i] = sdk::convert<T>(
        reduction == TENON_REDUCTION_AVERAGE ? static_cast<Total>(total / link.size) : total);
  }
}

/// A queued collective. Its lengths count bytes.
struct Queued {
  /// As many rounds as `longest` needs. In each, every rank offers a piece of its `length` bytes,
  /// and `read` gets the piece's place and the most that it can hold.
  template <class Read>
  void in_rounds(const std::byte* source, int64_t length, int64_t longest, Read read) const {
    for (int64_t at = 0; at < longest; at += link.slot_bytes) {
      if (at < length) {
        std::memcpy(link.slot(link.rank), source + at, std::min(length - at, link.slot_bytes));
      }
      link.barrier();
      read(at, std::min(longest - at, link.slot_bytes));
      link.barrier();
    }
  }

  void reduce(const std::byte* source, std::byte* target) const {
    in_rounds(source, output_bytes, output_bytes, [&](int64_t at, int64_t bytes) {
      sdk::dispatch(dtype, [&]<class T>(T) {
        if (target != nullptr) {
          reduce_slots(link, reduction, reinterpret_cast<T*>(target + at), bytes / sizeof(T));
        }
      });
    });
  }

  void all_to_all(const std::byte* input, std::byte* output) const {
    const int64_t own_longest = std::ranges::max(sent);
    int64_t longest = 0;
    in_rounds(reinterpret_cast<const std::byte*>(&own_longest), 8, 8, [&](int64_t, int64_t) {
      for (int from = 0; from < link.size; ++from) {
        longest = std::max(longest, *reinterpret_cast<const int64_t*>(link.slot(from)));
      }
    });
    for (int to = 0; to < link.size; input += sent[to++]) {
      in_rounds(input, sent[to], longest, [&](int64_t at, int64_t bytes) {
        std::byte* part = output;
        for (int from = 0; to == link.rank && from < link.size; part += received[from++]) {
          if (at < received[from]) {
            std::memcpy(part + at, link.slot(from), std::min(received[from] - at, bytes));
          }
        }
      });
    }
  }

  void operator()() const {
    const std::byte* const input = input_buffer->bytes() + input_offset;
    std::byte* const output = output_buffer->bytes() + output_offset;
    if (kind == TENON_COLLECTIVE_ALL_REDUCE) {
      reduce(input, output);
    } else if (kind == TENON_COLLECTIVE_REDUCE_SCATTER) {
      for (int to = 0; to < link.size; ++to) {
        reduce(input + to * output_bytes, to == link.rank ? output : nullptr);
      }
    } else if (kind == TENON_COLLECTIVE_BROADCAST) {
      in_rounds(
          input, root == link.rank ? input_bytes : 0, input_bytes,
          [&](int64_t at, int64_t bytes) { std::memcpy(output + at, link.slot(root), bytes); });
    } else if (kind == TENON_COLLECTIVE_ALL_GATHER) {
      in_rounds(input, input_bytes, input_bytes, [&](int64_t at, int64_t bytes) {
        for (int from = 0; from < link.size; ++from) {
          std::memcpy(output + from * input_bytes + at, link.slot(from), bytes);
        }
      });
    } else {
      all_to_all(input, output);
    }
  }

  Link& link;
  uint32_t kind;
  uint32_t dtype;
  uint32_t reduction;
  int root;
  int64_t input_offset;
  int64_t input_bytes;
  int64_t output_offset;
  int64_t output_bytes;
  std::shared_ptr<const Buffer> input_buffer;
  std::shared_ptr<const Buffer> output_buffer;
  std::vector<int64_t> sent;
  std::vector<int64_t> received;
};

int32_t supports(uint32_t kind, uint32_t dtype, uint32_t reduction) {
  return kind <= TENON_COLLECTIVE_ALL_TO_ALL && dtype <= TENON_FLOAT64 &&
         reduction <= TENON_REDUCTION_AVERAGE;
}

void connect(TenonDevice*, const TenonRendezvous* rendezvous, TenonCommunicator** communicator) {
  *communicator = new TenonCommunicator(*rendezvous);
}

void run(const TenonCollective* call) {
  const int64_t width = sdk::element_size(call->dtype);
  Queued work{*call->communicator,
              call->kind,
              call->dtype,
              call->reduction,
              call->root,
              static_cast<int64_t>(call->input->dl.byte_offset),
              tenon_numel(call->input) * width,
              static_cast<int64_t>(call->output->dl.byte_offset),
              tenon_numel(call->output) * width};
  Memory& memory = call->device->memory;
  work.input_buffer =
      memory.find(call->input->dl.data, work.input_offset, work.input_offset + work.input_bytes);
  work.output_buffer = memory.find(call->output->dl.data, work.output_offset,
                                   work.output_offset + work.output_bytes);
  for (int rank = 0; call->input_counts != nullptr && rank < work.link.size; ++rank) {
    work.sent.push_back(call->input_counts[rank] * width);
    work.received.push_back(call->output_counts[rank] * width);
  }
  call->stream->enqueue("a collective", std::move(work));
}

constexpr const char* kGroupOptions[] = {"slot_bytes", nullptr};

}  // namespace

const TenonCollectivesTable collectives_table = {
    TENON_COLLECTIVES_TABLE_HEADER,
    .supports = supports,
    .connect = sdk::guarded<connect>,
    .run = sdk::guarded<run>,
    .abort = [](TenonDevice*, TenonCommunicator* communicator) { communicator->abort(); },
    .disconnect = [](TenonDevice*, TenonCommunicator* communicator) { delete communicator; },
    .options = kGroupOptions,
};

}  // namespace tenon::sim
