/* The extension "tenon.collectives": collectives that stay on the devices, over the vendor's own
 * links. Without it, the host copies a collective's operands to its own memory and moves them
 * with MPI, as it always does for send, receive and whatever the plugin does not support.
 *
 * Each rank is a process with one device. The host finds the other ranks, checks that they agree,
 * packs strided tensors and keeps the time. A plugin only moves and combines elements.
 *
 * COLL-1  A collective writes the whole of its output, as its kind states. Elements that are only
 *         moved keep their bits.
 * COLL-2  Ranks' elements combine as in the op reduce: integers wrap around, a NaN wins a minimum
 *         or maximum, and bools add as `or` and multiply as `and`. Floats may combine in any order
 *         and be rounded at each step, but an all-reduce gives every rank the same bits.
 * COLL-3  A collective writes nothing but its output. An input that is not the output is unchanged.
 * COLL-4  A collective is ordered on its stream like a kernel, and a failure follows STREAM-3.
 * COLL-5  Communicators are independent: a rank may have several, with any members and in any
 *         order of ranks. Each has its own stream and order of collectives, so two ranks may queue
 *         those of two communicators in opposite orders. Both finish if the device has room to run
 *         both at once. If it has not, they may wait for each other until COLL-6 ends them.
 * COLL-6  No call waits for another rank beyond the time-out. After `abort`, the communicator's
 *         queued work ends soon, with or without a failure, even if no other rank takes part.
 *
 * The host promises:
 *   - All ranks of a communicator have this plugin. They call `connect` together, and then `run`
 *     in the same order, with the same kind, dtype, reduction and root, and sizes that match.
 *   - One thread at a time calls the functions of a communicator, and `run` always with the same
 *     stream. Meanwhile other threads may use other communicators, `supports` and `connect`.
 *   - Operands have one dimension, at least one element and no gaps, and start at any multiple of
 *     the element's size. They are the same memory where the kind says so, and otherwise disjoint.
 *   - The operands' memory stays allocated until the queued work has ended. Every struct, array and
 *     string that a call is given lasts only until it returns: queued work copies what it needs.
 */
#ifndef TENON_EXTENSIONS_COLLECTIVES_H
#define TENON_EXTENSIONS_COLLECTIVES_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_COLLECTIVES_NAME "tenon.collectives"
#define TENON_COLLECTIVES_VERSION 1

/* A handle, which the plugin defines as it likes. */
typedef struct TenonCommunicator TenonCommunicator;

/* The ranks that are about to form a communicator. */
typedef struct TenonRendezvous {
  uint32_t struct_size;
  uint32_t reserved;
  int32_t rank;
  int32_t size; /* at least 2 */
  double timeout_seconds;

  /* Gives every rank each rank's `bytes` of host memory, in `all`, by rank. All ranks call it with
   * the same length, any number of times, on the calling thread. `connect` returns a failure from
   * it unchanged: it is TENON_DECLINED if another rank has already returned. */
  TenonStatus (*all_gather)(const struct TenonRendezvous* rendezvous, const void* own, void* all,
                            uint64_t bytes);
  /* What the program gave this group for one of the table's `options`, or NULL. */
  const char* (*option)(const struct TenonRendezvous* rendezvous, const char* name);
  void* host_data; /* not for plugins */
} TenonRendezvous;

/* TenonCollective.kind */
enum {
  /* The input is the output, and becomes the reduction of all ranks' inputs. */
  TENON_COLLECTIVE_ALL_REDUCE = 1,
  /* The input is the output, and becomes the input of the rank `root`. */
  TENON_COLLECTIVE_BROADCAST = 2,
  /* The output is all ranks' inputs, one after another. */
  TENON_COLLECTIVE_ALL_GATHER = 3,
  /* The input has an equal part for each rank. The output is the reduction of this rank's parts. */
  TENON_COLLECTIVE_REDUCE_SCATTER = 4,
  /* The input has a part for each rank, and the output a part from each, in the order of ranks. */
  TENON_COLLECTIVE_ALL_TO_ALL = 5
};

/* TenonCollective.reduction */
enum {
  TENON_REDUCTION_NONE = 0,
  TENON_REDUCTION_SUM = 1,
  TENON_REDUCTION_PRODUCT = 2,
  TENON_REDUCTION_MIN = 3,
  TENON_REDUCTION_MAX = 4,
  TENON_REDUCTION_AVERAGE = 5 /* only of floats */
};

typedef struct TenonCollective {
  uint32_t struct_size;
  uint32_t kind;
  uint32_t dtype;
  uint32_t reduction;
  TenonDevice* device;
  TenonStream* stream;
  TenonCommunicator* communicator;
  /* The descriptor of kernels, which covers host and device memory alike. */
  const TenonTensor* input;
  const TenonTensor* output;
  /* For an all-to-all, the elements in each rank's part, which may be 0. Otherwise NULL. */
  const int64_t* input_counts;
  const int64_t* output_counts;
  int32_t root;
  int32_t reserved;
} TenonCollective;

typedef struct TenonCollectivesTable {
  TenonExtension header;

  /* Required. Whether `run` takes this; it is given nothing else. 0 for a kind, dtype or reduction
   * that the plugin does not know, as a later host may have more. It needs no open device. */
  int32_t (*supports)(uint32_t kind, uint32_t dtype, uint32_t reduction);
  /* Required. It may return TENON_DECLINED with a reason, as when the devices are not linked or a
   * library is missing. If any rank does, the whole group goes through the host. After any status
   * but TENON_OK there is no communicator, and no `disconnect`. */
  TenonStatus (*connect)(TenonDevice* device, const TenonRendezvous* rendezvous,
                         TenonCommunicator** communicator);
  /* Required. Does the work, or queues it on `collective->stream`. */
  TenonStatus (*run)(const TenonCollective* collective);
  /* Required. Called when the time is up or a collective has failed (COLL-6). Only `disconnect`
   * follows. */
  void (*abort)(TenonDevice* device, TenonCommunicator* communicator);
  /* Required. Called after the communicator's work has ended. It waits for no other rank. A
   * process may exit, and close the device, without it. */
  void (*disconnect)(TenonDevice* device, TenonCommunicator* communicator);

  /* The names that the plugin adds to a process group's options, ending in NULL. NULL: none. */
  const char* const* options;
} TenonCollectivesTable;

#define TENON_COLLECTIVES_TABLE_HEADER \
  .header = {sizeof(TenonCollectivesTable), TENON_COLLECTIVES_VERSION, TENON_COLLECTIVES_NAME}

#ifdef __cplusplus
}
#endif

#endif /* TENON_EXTENSIONS_COLLECTIVES_H */
