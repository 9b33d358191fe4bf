// The extension "tenon.collectives", through NCCL. Its communicators do not block, so that a rank
// that is missing cannot hold this one beyond the time-out.
#include "libraries/nccl.hpp"

#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <tenon/sdk/dtypes.hpp>
#include <thread>
#include <utility>
#include <vector>

#include "base/device.hpp"
#include "libraries/shared_library.hpp"

struct TenonCommunicator {
  ncclComm_t native = nullptr;
  int size;
  std::chrono::duration<double> timeout;
};

namespace tenon::gpu {
namespace {

struct Nccl : SharedLibrary {
  Nccl() : SharedLibrary("libnccl.so." + std::to_string(NCCL_MAJOR)) {}

  LIBRARY_FUNCTION(nccl, AllGather);
  LIBRARY_FUNCTION(nccl, AllReduce);
  LIBRARY_FUNCTION(nccl, Broadcast);
  LIBRARY_FUNCTION(nccl, CommAbort);
  LIBRARY_FUNCTION(nccl, CommGetAsyncError);
  LIBRARY_FUNCTION(nccl, CommInitRankConfig);
  LIBRARY_FUNCTION(nccl, GetErrorString);
  LIBRARY_FUNCTION(nccl, GetUniqueId);
  LIBRARY_FUNCTION(nccl, GroupEnd);
  LIBRARY_FUNCTION(nccl, GroupStart);
  LIBRARY_FUNCTION(nccl, Recv);
  LIBRARY_FUNCTION(nccl, ReduceScatter);
  LIBRARY_FUNCTION(nccl, Send);
};

const Nccl& nccl() {
  static const Nccl* const library = new Nccl;
  return *library;
}

/// Until the call has been queued, or has failed with `status`.
void settle(const TenonCommunicator& communicator, ncclResult_t result,
            TenonStatus status = TENON_FAILED) {
  const auto start = std::chrono::steady_clock::now();
  while (result == ncclInProgress) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > communicator.timeout) {
      throw sdk::Failure(TENON_FAILED, "NCCL timed out, waiting for another rank");
    }
    std::this_thread::sleep_for(
        std::min<std::chrono::nanoseconds>(waited / 8, std::chrono::milliseconds(2)));
    if (const ncclResult_t asked = nccl().CommGetAsyncError(communicator.native, &result);
        asked != ncclSuccess) {
      result = asked;
    }
  }
  if (result != ncclSuccess) {
    throw sdk::Failure(status, std::string("NCCL: ") + nccl().GetErrorString(result));
  }
}

ncclDataType_t reduced_type(uint32_t dtype) {
  constexpr ncclDataType_t kTypes[] = {ncclUint8,   ncclUint8,  ncclInt8,    ncclNumTypes,
                                       ncclInt32,   ncclInt64,  ncclFloat16, ncclBfloat16,
                                       ncclFloat32, ncclFloat64};
  return kTypes[dtype];
}

int32_t supports(uint32_t kind, uint32_t dtype, uint32_t reduction) {
  if (kind > TENON_COLLECTIVE_ALL_TO_ALL || dtype > TENON_FLOAT64 ||
      reduction > TENON_REDUCTION_AVERAGE) {
    return 0;
  }
  // NCCL has no int16 and no bool, and its minima and maxima of floats pass over a NaN (COLL-2).
  const bool selects = reduction == TENON_REDUCTION_MIN || reduction == TENON_REDUCTION_MAX;
  return reduction == TENON_REDUCTION_NONE ||
         (dtype != TENON_INT16 && dtype != TENON_BOOL && !(selects && sdk::is_float(dtype)));
}

void end(TenonDevice* device, TenonCommunicator* communicator) noexcept {
  // Unlike ncclCommDestroy, this waits for no other rank.
  try {
    if (const ncclComm_t native = std::exchange(communicator->native, nullptr)) {
      const DeviceScope scope(*device);
      nccl().CommAbort(native);
    }
  } catch (...) {
    sdk::host->log(TENON_LOG_DEBUG, sdk::current_failure().what());
  }
}

void connect(TenonDevice* device, const TenonRendezvous* rendezvous, TenonCommunicator** made) {
  if (!nccl().problem().empty()) {
    throw sdk::Failure(TENON_DECLINED, nccl().problem());
  }
  const DeviceScope scope(*device);
  auto communicator = std::make_unique<TenonCommunicator>(TenonCommunicator{
      nullptr, rendezvous->size, std::chrono::duration<double>(rendezvous->timeout_seconds)});
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  for (const auto& [name, field] :
       {std::pair("min_ctas", &config.minCTAs), {"max_ctas", &config.maxCTAs}}) {
    if (const char* const text = rendezvous->option(rendezvous, name)) {
      char* rest = nullptr;
      const long number = std::strtol(text, &rest, 10);
      if (*rest != '\0' || number < 1 || number > 1024) {
        throw sdk::Failure(TENON_FAILED,
                           std::string(name) + " is " + text + ", and must be from 1 to 1024");
      }
      *field = static_cast<int>(number);
    }
  }
  ncclUniqueId own{};
  if (rendezvous->rank == 0) {
    settle(*communicator, nccl().GetUniqueId(&own), TENON_DECLINED);
  }
  std::vector<ncclUniqueId> ids(rendezvous->size);
  sdk::check(rendezvous->all_gather(rendezvous, &own, ids.data(), sizeof own));
  try {
    // It refuses two ranks on one GPU, and those still work through the host.
    const ncclResult_t result = nccl().CommInitRankConfig(&communicator->native, rendezvous->size,
                                                          ids[0], rendezvous->rank, &config);
    settle(*communicator, result, TENON_DECLINED);
  } catch (...) {
    end(device, communicator.get());
    throw;
  }
  *made = communicator.release();
}

ncclResult_t all_to_all(const TenonCollective& call, const char* input, char* output) {
  const int64_t width = sdk::element_size(call.dtype);
  const ncclComm_t native = call.communicator->native;
  ncclResult_t first_failure = ncclSuccess;
  const auto note = [&](ncclResult_t result) {
    if (first_failure == ncclSuccess && result != ncclInProgress) {
      first_failure = result;
    }
  };
  note(nccl().GroupStart());
  for (int rank = 0; rank < call.communicator->size; ++rank) {
    const int64_t sent = call.input_counts[rank] * width;
    const int64_t received = call.output_counts[rank] * width;
    if (sent > 0) {
      note(nccl().Send(input, sent, ncclUint8, rank, native, call.stream->native));
    }
    if (received > 0) {
      note(nccl().Recv(output, received, ncclUint8, rank, native, call.stream->native));
    }
    input += sent;
    output += received;
  }
  const ncclResult_t ended = nccl().GroupEnd();
  return first_failure != ncclSuccess ? first_failure : ended;
}

ncclResult_t queue(const TenonCollective& call) {
  constexpr ncclRedOp_t kOps[] = {ncclSum, ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
  const auto* const input = static_cast<const char*>(tenon_data(call.input));
  auto* const output = static_cast<char*>(tenon_data(call.output));
  const int64_t count = tenon_numel(call.output);
  const int64_t input_bytes = tenon_numel(call.input) * sdk::element_size(call.dtype);
  const ncclComm_t native = call.communicator->native;
  const cudaStream_t stream = call.stream->native;
  switch (call.kind) {
    case TENON_COLLECTIVE_ALL_REDUCE:
      return nccl().AllReduce(input, output, count, reduced_type(call.dtype), kOps[call.reduction],
                              native, stream);
    case TENON_COLLECTIVE_REDUCE_SCATTER:
      return nccl().ReduceScatter(input, output, count, reduced_type(call.dtype),
                                  kOps[call.reduction], native, stream);
    case TENON_COLLECTIVE_BROADCAST:
      return nccl().Broadcast(input, output, input_bytes, ncclUint8, call.root, native, stream);
    case TENON_COLLECTIVE_ALL_GATHER:
      return nccl().AllGather(input, output, input_bytes, ncclUint8, native, stream);
    default:
      return all_to_all(call, input, output);
  }
}

void run(const TenonCollective* call) {
  const DeviceScope scope(*call->device);
  settle(*call->communicator, queue(*call));
}

constexpr const char* kGroupOptions[] = {"min_ctas", "max_ctas", nullptr};

}  // namespace

const TenonCollectivesTable nccl_table = {
    TENON_COLLECTIVES_TABLE_HEADER,
    .supports = supports,
    .connect = sdk::guarded<connect>,
    .run = sdk::guarded<run>,
    .abort = end,
    .disconnect =
        [](TenonDevice* device, TenonCommunicator* communicator) {
          end(device, communicator);
          delete communicator;
        },
    .options = kGroupOptions,
};

}  // namespace tenon::gpu
