// A stand-in for NCCL, over a file that the ranks map. As with a communicator that does not block,
// a call reaches its stream only when its state is asked for. It has room for small tests alone.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/dtypes.hpp>
#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr int kMostRanks = 4;
constexpr size_t kBoxBytes = 4 << 20;

struct Shared {
  std::atomic<int> joined;
  std::atomic<int64_t> arrivals;
  /// By sender and receiver.
  alignas(8) char boxes[kMostRanks][kMostRanks][kBoxBytes];
};

struct Ranks {
  /// False after an abort.
  bool barrier() {
    const int64_t everyone = ++barriers * size;
    for (++shared->arrivals; shared->arrivals < everyone && !aborted;) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return !aborted;
  }
  char* outbox(int to) const { return shared->boxes[rank][to]; }
  char* inbox(int from) const { return shared->boxes[from][rank]; }

  Shared* shared;
  int rank;
  int size;
  int64_t barriers = 0;
  std::atomic<bool> aborted = false;
};

using Step = std::function<void(Ranks&)>;

struct Call {
  std::shared_ptr<Ranks> ranks;
  cudaStream_t stream;
  std::vector<Step> posts;
  std::vector<Step> reads;
};

thread_local bool in_group = false;

uint32_t dtype_of(ncclDataType_t type) {
  const std::map<int, uint32_t> dtypes = {
      {0, TENON_INT8},    {1, TENON_UINT8},   {2, TENON_INT32},   {4, TENON_INT64},
      {6, TENON_FLOAT16}, {7, TENON_FLOAT32}, {8, TENON_FLOAT64}, {9, TENON_BFLOAT16}};
  return dtypes.at(type);
}

size_t bytes_of(size_t count, ncclDataType_t type) {
  return count * tenon::sdk::element_size(dtype_of(type));
}

/// Like NCCL, it rounds at each step, and its minima and maxima pass over a NaN.
template <class T>
void reduce(const Ranks& ranks, T* output, size_t count, ncclRedOp_t op) {
  using namespace tenon::sdk;
  using Wide = std::conditional_t<std::is_class_v<T>, float, T>;
  for (size_t i = 0; i < count; ++i) {
    for (int from = 0; from < ranks.size; ++from) {
      auto next = convert<Wide>(reinterpret_cast<const T*>(ranks.inbox(from))[i]);
      next = op == ncclAvg ? static_cast<Wide>(next / ranks.size) : next;
      const auto total = convert<Wide>(output[i]);
      const bool keeps = std::isnan(next) || (op == ncclMax ? total > next : total < next);
      output[i] = convert<T>(from == 0                        ? next
                             : op == ncclProd                 ? mul(total, next)
                             : op == ncclSum || op == ncclAvg ? add(total, next)
                                                              : (keeps ? total : next));
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
struct ncclComm {
  std::shared_ptr<Ranks> ranks;
  std::unique_ptr<Call> pending;

  Call& call(cudaStream_t stream) {
    pending = pending ? std::move(pending) : std::make_unique<Call>(ranks, stream);
    return *pending;
  }
  /// Rank i gets `bytes` from `step` * i on.
  void post(cudaStream_t stream, const void* input, size_t bytes, size_t step) {
    call(stream).posts.emplace_back([=](Ranks& all) {
      for (int to = 0; to < all.size; ++to) {
        std::memcpy(all.outbox(to), static_cast<const char*>(input) + to * step, bytes);
      }
    });
  }
  ncclResult_t read(cudaStream_t stream, Step step) {
    call(stream).reads.push_back(std::move(step));
    return in_group ? ncclSuccess : ncclInProgress;
  }
  ncclResult_t read_reduced(cudaStream_t stream, void* output, size_t count, ncclDataType_t type,
                            ncclRedOp_t op) {
    return read(stream, [=, dtype = dtype_of(type)](Ranks& all) {
      tenon::sdk::dispatch(dtype,
                           [&]<class T>(T) { reduce(all, static_cast<T*>(output), count, op); });
    });
  }
};

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {"/dev/shm/tenon-nccl-XXXXXX"};
  const int file = mkstemp(id->internal);
  return file >= 0 && ftruncate(file, sizeof(Shared)) == 0 && close(file) == 0 ? ncclSuccess
                                                                               : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  if (size > kMostRanks || config->blocking != 0) {
    return ncclInvalidArgument;
  }
  const int file = open(id.internal, O_RDWR);
  void* const memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED || close(file) != 0) {
    return ncclSystemError;
  }
  *comm = new ncclComm{std::make_shared<Ranks>(static_cast<Shared*>(memory), rank, size), {}};
  if (++(*comm)->ranks->shared->joined == size) {
    unlink(id.internal);
  }
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  *state = comm->ranks->shared->joined == comm->ranks->size ? ncclSuccess : ncclInProgress;
  if (Call* const queued = comm->pending.release()) {
    const auto run = [](emulator::Stream*, auto, void* argument) {
      const std::unique_ptr<Call> call(static_cast<Call*>(argument));
      for (const std::vector<Step>* steps : {&call->posts, &call->reads}) {
        for (const Step& step : *steps) {
          step(*call->ranks);
        }
        if (!call->ranks->barrier()) {
          return;
        }
      }
    };
    emulator::add_callback(queued->stream, run, queued);
  }
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->ranks->aborted = true;
  delete comm;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t) { return "the stand-in has failed"; }

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  comm->post(stream, input, bytes_of(count, type), 0);
  return comm->read_reduced(stream, output, count, type, op);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t output_count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  comm->post(stream, input, bytes_of(output_count, type), bytes_of(output_count, type));
  return comm->read_reduced(stream, output, output_count, type, op);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  comm->post(stream, input, bytes_of(count, type), 0);
  return ncclRecv(output, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t input_count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  const size_t bytes = bytes_of(input_count, type);
  comm->post(stream, input, bytes, 0);
  for (int from = 0; from < comm->ranks->size; ++from) {
    ncclRecv(static_cast<char*>(output) + from * bytes, input_count, type, from, comm, stream);
  }
  return ncclInProgress;
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  comm->call(stream).posts.emplace_back(
      [=](Ranks& all) { std::memcpy(all.outbox(peer), input, bytes_of(count, type)); });
  return in_group ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return comm->read(
      stream, [=](Ranks& all) { std::memcpy(output, all.inbox(peer), bytes_of(count, type)); });
}

ncclResult_t ncclGroupStart() {
  return std::exchange(in_group, true) ? ncclInvalidArgument : ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return std::exchange(in_group, false) ? ncclInProgress : ncclInvalidArgument;
}
// NOLINTEND(readability-identifier-naming)
