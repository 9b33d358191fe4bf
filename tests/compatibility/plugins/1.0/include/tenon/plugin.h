/* The Tenon plugin ABI: all that a backend needs, in C99.
 *
 * A plugin is a shared object, libtenon_NAME.so, that exports tenon_plugin_init and links nothing
 * of Tenon's. It hands the host three tables:
 *
 *   device      which devices exist and, for an asynchronous one, its streams and events
 *   allocator   memory, and copies of bytes
 *   kernels     any number of ops, none included; <tenon/ops.h> says what each one computes
 *
 * The host owns shapes, views, broadcasting, type promotion, argument checks, output allocation,
 * caching and autograd. An op without a kernel is decomposed into others or runs on the host.
 *
 * A field that is not marked "Required" may be left zero, which means the simple default. The
 * numbered rules are the ones that conformance failures cite. All text is UTF-8, and ends in a NUL.
 *
 * ABI-1  A struct that starts with `struct_size` grows only at its end, and whoever makes it sets
 *        that field to its sizeof. The host reads fields that a plugin does not have as zero.
 *        Fields named `reserved`, and bits without a name, are for later versions: leave them zero.
 * ABI-2  The host loads a plugin of its own major version, whatever the minor. It ignores ops,
 *        dtypes, numerics and fields that it does not know, and kernel entries with a layout or
 *        flag that it does not know. It refuses a device with such a flag, and takes such a status
 *        as TENON_FAILED. A plugin touches a field of the host's structs that was added after 1.0
 *        only if `struct_size` covers it, also when it copies one. It ignores their `reserved`
 *        fields and the flags that it does not know, so it tests a flag with `&`, never with `==`.
 * ABI-3  A function that fails returns `host->fail(status, "the cause")`, or logs the cause if it
 *        returns nothing. It never aborts or exits, and lets no exception or panic out.
 * ABI-4  Every function may be called from any thread, and from several at once.
 * ABI-5  A pointer that the host passes is valid until the function returns, unless its comment
 *        says otherwise. What a plugin hands the host stays valid until the process ends: the host
 *        never unloads a plugin that it accepted.
 * ABI-6  The host synchronises and releases from an exit handler, which runs after the destructors
 *        of statics that were first used later than `open`. Keep nothing that these calls need in
 *        such a static.
 *
 * Op numbers from 65536 and dtype numbers from 48 to 63 are for vendors: no version will assign
 * them. Of DLPack's header this one needs only DLTensor, so any release from 0.6 on serves.
 */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#include <tenon/ops.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 0

/* No operand has more dimensions. */
#define TENON_MAX_RANK 16

/* ---- Statuses and the host's services --------------------------------------------------------*/

typedef int32_t TenonStatus;
enum {
  TENON_OK = 0,
  TENON_FAILED = 1,           /* any failure that has no status of its own */
  TENON_DECLINED = 2,         /* a kernel leaves this call to another route (KERNEL-6) */
  TENON_OUT_OF_MEMORY = 3,    /* ALLOC-3 */
  TENON_BAD_INDEX = 4,        /* KERNEL-7 */
  TENON_DIVISION_BY_ZERO = 5, /* of integers (KERNEL-7) */
  TENON_DEVICE_LOST = 6,      /* the only failure that lasts (STREAM-3) */
  TENON_NOT_READY = 7,        /* from event_query; not a failure */
  TENON_DOES_NOT_FIT = 8      /* an int64 value, under TENON_NUMERICS_NARROW_INT64 */
};

enum { TENON_LOG_DEBUG = 0, TENON_LOG_INFO = 1, TENON_LOG_WARNING = 2, TENON_LOG_ERROR = 3 };

/* The host's services. The table is valid until the process ends. */
typedef struct TenonHost {
  uint32_t struct_size;
  uint16_t abi_major;
  uint16_t abi_minor;

  /* Copies `message`, or its first 1,023 bytes, as the reason for the status that this thread is
   * about to return to the host, and returns `status`. */
  TenonStatus (*fail)(TenonStatus status, const char* message);

  /* Writes one line to the host's log, if TENON_LOG admits `level`, a TENON_LOG_* value. */
  void (*log)(int32_t level, const char* message);

  /* How many host threads a kernel may use: TENON_NUM_THREADS, or the number of processors. The
   * program can change it between calls. */
  int32_t (*thread_count)(void);
} TenonHost;

/* ---- Dtypes ----------------------------------------------------------------------------------*/

/* A bool is one byte. Kernels write 0 or 1, and read any byte but 0 as true. */
enum {
  TENON_BOOL = 0,
  TENON_UINT8 = 1,
  TENON_INT8 = 2,
  TENON_INT16 = 3,
  TENON_INT32 = 4,
  TENON_INT64 = 5,
  TENON_FLOAT16 = 6,
  TENON_BFLOAT16 = 7,
  TENON_FLOAT32 = 8,
  TENON_FLOAT64 = 9
};

/* A set of dtypes, such as TENON_DTYPE(TENON_INT32) | TENON_DTYPES_FLOAT: a bare TENON_INT32 is not
 * one. The named sets keep their members when a later version adds a dtype. */
typedef uint64_t TenonDTypes;
#define TENON_DTYPE(dtype) (UINT64_C(1) << (dtype))
#define TENON_DTYPES_INTEGER UINT64_C(0x03e)
#define TENON_DTYPES_FLOAT UINT64_C(0x3c0)
#define TENON_DTYPES_ALL UINT64_C(0x3ff)

/* ---- The device table ------------------------------------------------------------------------*/

/* Handles. A plugin defines these structs as it likes; the host never looks inside. */
typedef struct TenonDevice TenonDevice;
typedef struct TenonStream TenonStream;
typedef struct TenonEvent TenonEvent;

/* TenonDeviceInfo.flags */
enum {
  /* A buffer's handle is its address, and the host may read and write there whenever no queued
   * work uses it (ALLOC-6). Ops that fall back to the host then copy nothing. */
  TENON_DEVICE_HOST_ADDRESSABLE = 1 << 0,
  /* Every tensor gets a buffer of its own, released once the tensor and the work that uses it are
   * gone. Otherwise the host keeps buffers, and places many tensors in each. */
  TENON_DEVICE_UNCACHED = 1 << 1,
  /* On a synchronous, host-addressable device: any aligned host address serves as a buffer's
   * handle, not only those from `allocate`. Tensors can then borrow a program's own memory. */
  TENON_DEVICE_BORROWS_HOST_MEMORY = 1 << 2,
  /* Each buffer holds one array, whose dtype and shape `allocate` is told, in any format that the
   * plugin likes: tiled, padded or narrowed (ALLOC-7). Not for a host-addressable device. The host
   * reuses a buffer only for the same dtype and shape. */
  TENON_DEVICE_SHAPED_BUFFERS = 1 << 3
};

/* TenonDeviceInfo.numerics: where the device departs from <tenon/ops.h>. Conformance holds it to
 * what it declared, and its report says so. docs/numerics.md has the bounds. */
enum {
  /* Arithmetic and casts may take a subnormal operand or result as zero. Moving one keeps it. */
  TENON_NUMERICS_FLUSHES_SUBNORMALS = 1 << 0,
  /* The float32 factors of matmul, convolution and attention may first be cut to bfloat16's 8
   * significant bits, whatever the program allows. */
  TENON_NUMERICS_REDUCED_PRECISION = 1 << 1,
  /* Division, square roots and the transcendental functions are good to about 16 bits. */
  TENON_NUMERICS_APPROXIMATE_FUNCTIONS = 1 << 2,
  /* An int64 is held in 32 bits. Uploading or filling in a value that needs more, or passing it as
   * a scalar, gives TENON_DOES_NOT_FIT, at once or from the next `stream_synchronize`. A computed
   * value that needs more gives that too, or wraps around. */
  TENON_NUMERICS_NARROW_INT64 = 1 << 3,
  /* random_bits is not Philox. Its words are still uniform and independent, and element i still
   * depends on nothing but the seed, offset + i / 4, and i % 4. */
  TENON_NUMERICS_OWN_GENERATOR = 1 << 4
};

/* The host zeroes this and sets `struct_size`; the plugin sets the fields that apply (ABI-2). */
typedef struct TenonDeviceInfo {
  uint32_t struct_size;
  uint32_t flags;
  /* For people to read; ends in a NUL. */
  char name[128];
  /* The dtypes that tensors on this device can have. 0: TENON_DTYPES_ALL. The host adds bool,
   * int32 and int64, which masks, random bits and indices need, and float32 to a 16-bit float.
   * Without kernels for them, those ops run on the host. Asking for another dtype is an error. */
  TenonDTypes dtypes;
  /* Every new tensor starts at a multiple of this in its buffer: a power of two. 0: 64. */
  uint64_t alignment;
  /* The largest buffer, in bytes. 0: no limit but the memory. */
  uint64_t max_allocation;
  /* The DLDeviceType of its memory. 0: kDLCPU if host-addressable, else kDLExtDev. */
  int32_t dl_device_type;
  uint32_t numerics; /* TENON_NUMERICS_* */
} TenonDeviceInfo;

/* A synchronous device gives only `count` and `describe`: each call has finished its work when it
 * returns, and every `stream` argument is NULL. An asynchronous device gives all of the stream and
 * event functions, except those marked optional.
 *
 * DEVICE-1  `count` and `describe` give the same answers every time, and need no open device.
 * DEVICE-2  Devices are independent: a call acts on the device that it is given, on any thread.
 * DEVICE-3  A device that was closed can be opened again.
 * STREAM-1  Work on one stream takes effect in the order in which it was queued. It may be
 *           deferred until a synchronisation or an event's query needs it.
 * STREAM-2  `stream_synchronize` returns, and `stream_query` gives TENON_OK, only after all work
 *           queued before it has finished.
 * STREAM-3  If queued work fails, the next `stream_synchronize` on that stream returns the first
 *           such failure, calling `host->fail` itself with the message that was kept. A kernel's
 *           message holds its call's `op_name`. That clears the failure and later work runs,
 *           unless it is TENON_DEVICE_LOST.
 * STREAM-4  A callback runs once, after the work queued before it, and holds back the work queued
 *           after it until it returns. Queueing work does not wait for a callback, unless the
 *           stream's queue is full or a copy uses host memory that is not pinned.
 * EVENT-1   An event is ready once the work queued before its latest recording has finished. One
 *           that was never recorded is ready. It can be waited for any number of times. Work that
 *           failed has finished: the failure stays with its own stream.
 * EVENT-2   Work queued after `stream_wait_event` starts only when the recording that was the
 *           latest at that call is ready, even if the event is then recorded again or destroyed.
 */
typedef struct TenonDeviceTable {
  uint32_t struct_size;
  uint32_t reserved;

  /* Required. Without a driver or a device, fails with the reason; `tenon backends` shows it. */
  TenonStatus (*count)(int32_t* count);
  /* Required. `index` is below the count. */
  TenonStatus (*describe)(int32_t index, TenonDeviceInfo* info);

  /* Makes the handle that the calls below receive; without `open`, they receive NULL. A device is
   * opened when it is first used, and is not opened twice at a time. */
  TenonStatus (*open)(int32_t index, TenonDevice** device);
  /* Called after the device's buffers, plans, streams and events are gone. A process that exits
   * with live tensors only synchronises its streams, and does not call this. */
  void (*close)(TenonDevice* device);

  TenonStatus (*stream_create)(TenonDevice* device, TenonStream** stream);
  /* Called only after the stream was synchronised. */
  void (*stream_destroy)(TenonDevice* device, TenonStream* stream);
  TenonStatus (*stream_synchronize)(TenonDevice* device, TenonStream* stream);
  /* Does not block the caller. `event` belongs to the same device, but see `copy_to_peer`. */
  TenonStatus (*stream_wait_event)(TenonDevice* device, TenonStream* stream, TenonEvent* event);
  /* Optional. Queues `callback(argument)` on a thread of the plugin's. The callback may block, and
   * does not call the plugin. Conformance holds a stream back this way to expose missing waits. */
  TenonStatus (*stream_callback)(TenonDevice* device, TenonStream* stream,
                                 void (*callback)(void* argument), void* argument);

  TenonStatus (*event_create)(TenonDevice* device, TenonEvent** event);
  /* May be called while a recording is pending. */
  void (*event_destroy)(TenonDevice* device, TenonEvent* event);
  TenonStatus (*event_record)(TenonDevice* device, TenonEvent* event, TenonStream* stream);
  /* TENON_OK or TENON_NOT_READY, without blocking. Any call may give TENON_DEVICE_LOST. */
  TenonStatus (*event_query)(TenonDevice* device, TenonEvent* event);
  /* Blocks until the event is ready. */
  TenonStatus (*event_synchronize)(TenonDevice* device, TenonEvent* event);
  /* Optional. The device's time from one event to another; both were recorded and are ready. */
  TenonStatus (*event_elapsed)(TenonDevice* device, TenonEvent* start, TenonEvent* end,
                               double* seconds);
  /* Optional. As `event_query`, for all that is queued. It leaves a failure to STREAM-3. Without it
   * the host queries a new event, and so may take an idle stream for a busy one. */
  TenonStatus (*stream_query)(TenonDevice* device, TenonStream* stream);
} TenonDeviceTable;

/* ---- The allocator table ---------------------------------------------------------------------*/

typedef struct TenonAllocation {
  uint32_t struct_size;
  uint32_t reserved;
  /* Above 0, a multiple of `alignment`, and at most the device's `max_allocation`. */
  uint64_t bytes;
  /* The device's alignment. */
  uint64_t alignment;

  /* With TENON_DEVICE_SHAPED_BUFFERS, the array that the buffer is for: at least one dimension and
   * one element. A workspace is one dimension of TENON_UINT8. Otherwise all three are zero. */
  uint32_t dtype;
  uint32_t rank;
  const int64_t* shape;
} TenonAllocation;

/* The host zeroes this and sets `struct_size`; the plugin sets the other fields (ABI-2). */
typedef struct TenonMemoryInfo {
  uint32_t struct_size;
  uint32_t reserved;
  uint64_t total_bytes;
  uint64_t free_bytes;
} TenonMemoryInfo;

/* A buffer is any handle but NULL. The host does no arithmetic on it: offsets travel beside it.
 * Copies are never empty, stay inside their buffers, and are ordered on `stream` like kernels.
 *
 * ALLOC-1  Buffers that are alive at the same time share no byte. A new one may hold anything.
 * ALLOC-2  Whatever its handle, a buffer's memory starts at a multiple of the device's alignment.
 * ALLOC-3  A request that cannot be met fails with TENON_OUT_OF_MEMORY and harms nothing: the host
 *          releases its cache and asks again.
 * ALLOC-4  The host releases a buffer only after all work that uses it has finished. Its memory can
 *          then be allocated again.
 * ALLOC-5  A copy moves exactly the bytes that it names, at any offset and of any length.
 * ALLOC-6  On a host-addressable device, byte `offset` of a buffer is `((char*)buffer)[offset]`.
 * ALLOC-7  A shaped buffer behaves as its array in row-major order, whatever its format: offsets,
 *          lengths and strides count in that order, with 8 bytes to an int64. The host uses it only
 *          with its own dtype, in whole elements, and copies only between buffers of one dtype.
 * ALLOC-8  A copy to a peer is ordered on its stream like any other, and that stream can wait for
 *          the peer's events, as the peer's streams can for this device's. Between devices that
 *          are not linked, either call may return TENON_DECLINED, and the host stands in.
 * ALLOC-9  Pinned memory is ordinary host memory, aligned to 64 bytes. Queueing a copy to or from
 *          it waits no more than queueing a kernel, and the copy uses it only in its turn.
 */
typedef struct TenonAllocatorTable {
  uint32_t struct_size;
  uint32_t reserved;

  /* Required. The buffer can be used at once, on every stream of the device. */
  TenonStatus (*allocate)(TenonDevice* device, const TenonAllocation* request, void** buffer);
  /* Required. It may wait for the device: the host calls it seldom, if it may cache. */
  void (*release)(TenonDevice* device, void* buffer);

  /* Required. The host keeps `source` alive and unchanged until the copy has finished. */
  TenonStatus (*upload)(TenonDevice* device, TenonStream* stream, void* buffer, uint64_t offset,
                        const void* source, uint64_t bytes);
  /* Required. The host keeps `target` alive, and reads it only after the copy has finished. */
  TenonStatus (*download)(TenonDevice* device, TenonStream* stream, void* target, void* buffer,
                          uint64_t offset, uint64_t bytes);
  /* Required. Within one device. The buffers may be the same; the ranges never overlap. */
  TenonStatus (*copy)(TenonDevice* device, TenonStream* stream, void* target,
                      uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes);

  /* The device's own figures, which out-of-memory errors quote. */
  TenonStatus (*memory_info)(TenonDevice* device, TenonMemoryInfo* info);

  /* From `device`, whose stream this is, to another device of the plugin (ALLOC-8). Without it, or
   * if it returns TENON_DECLINED, the bytes go through the host. */
  TenonStatus (*copy_to_peer)(TenonDevice* device, TenonStream* stream, TenonDevice* peer,
                              void* target, uint64_t target_offset, void* source,
                              uint64_t source_offset, uint64_t bytes);

  /* Both or neither. Host memory for copies that the host does not wait for (ALLOC-9), with every
   * device of the plugin. ALLOC-3 and ALLOC-4 hold for it. Without them, any memory serves. */
  TenonStatus (*allocate_pinned)(TenonDevice* device, uint64_t bytes, void** address);
  void (*release_pinned)(TenonDevice* device, void* address);
} TenonAllocatorTable;

/* ---- Kernels ---------------------------------------------------------------------------------*/

/* TenonTensor.flags. Bit 15 will never have a meaning: conformance sets it, to check ABI-2. */
enum {
  /* Row-major without gaps: element i, counted in logical order, is i elements from the first. */
  TENON_TENSOR_CONTIGUOUS = 1 << 0,
  /* One value in host memory, which tenon_data() points at, with every stride 0. Read it before
   * the kernel returns. Only kernels that declare TENON_KERNEL_SCALARS receive one. */
  TENON_TENSOR_SCALAR = 1 << 1
};

/* An operand. `dl.data` is the buffer's handle, and the element at index (0, ..., 0) is
 * `dl.byte_offset` bytes into it, a multiple of the element's size. `dl.strides` is always filled,
 * and counts elements. With a negative stride, other elements lie before that one. The stride of a
 * dimension of size 1 means nothing. `dl.device` is the device's `dl_device_type` and index.
 *
 * For bindings in other languages, a DLTensor is: `void* data; int32_t device_type, device_id,
 * ndim; uint8_t code, bits; uint16_t lanes; int64_t *shape, *strides; uint64_t byte_offset`. A
 * plugin only reads it and its arrays. */
typedef struct TenonTensor {
  uint32_t struct_size;
  uint16_t flags;
  uint16_t dtype; /* TENON_FLOAT32 and so on; the same type as `dl.dtype` */
  DLTensor dl;
  uint64_t buffer_bytes; /* the size of the whole buffer, as it was asked for */
} TenonTensor;

/* The first element's address, for a plugin whose buffer handles are addresses. */
static inline void* tenon_data(const TenonTensor* tensor) {
  return (char*)tensor->dl.data + tensor->dl.byte_offset;
}

static inline int64_t tenon_numel(const TenonTensor* tensor) {
  int64_t count = 1;
  for (int32_t d = 0; d < tensor->dl.ndim; ++d) {
    count *= tensor->dl.shape[d];
  }
  return count;
}

enum { TENON_ATTR_NONE = 0, TENON_ATTR_INT = 1, TENON_ATTR_FLOAT = 2, TENON_ATTR_INTS = 3 };

/* An attribute of a call. Like DLDataType, this struct never grows: new kinds use its union. */
typedef struct TenonAttr {
  int32_t kind;  /* TENON_ATTR_* */
  int32_t count; /* the length of `as.ints`; otherwise 0 */
  union {
    int64_t i; /* also a flag: 0 or 1 */
    double f;
    const int64_t* ints;
  } as;
} TenonAttr;

/* One call of a kernel. <tenon/ops.h> gives each op's operands and attributes, in order.
 *
 * The host has checked everything but the values in the operands. It also promises:
 *   - Every operand is on `device`, has at least one dimension and one element, and meets the
 *     layout, rank and alignment that the kernel declared.
 *   - The inputs of an elementwise op have the output's shape: broadcasting arrives as stride 0.
 *   - An output overlaps neither itself nor another operand, but see TENON_KERNEL_IN_PLACE.
 *     Inputs may overlap themselves and each other. Any operands may share a buffer, also with
 *     calls on other threads.
 *   - Its own functions, here and in TenonHost, are never NULL. An array of no entries may be.
 */
typedef struct TenonCall {
  uint32_t struct_size;
  uint32_t op;    /* TENON_OP_*, so that one function can serve several ops */
  uint32_t dtype; /* the op's dtype T, one of those that the kernel declared */
  uint32_t input_count;
  uint32_t output_count;
  uint32_t attr_count;
  const TenonTensor* const* inputs; /* NULL for an optional input that is absent */
  const TenonTensor* const* outputs;
  const TenonAttr* attrs;

  const TenonHost* host;
  TenonDevice* device;
  TenonStream* stream;
  void* user_data; /* the kernel's own */
  void* plan;      /* what `prepare` made, or NULL */

  /* Gives `bytes` of scratch memory on the device, at `*offset` in `*buffer`, at the device's
   * alignment. It lasts until the work that this call queues has finished. May be called several
   * times, on the calling thread; a kernel returns a failure from it unchanged. It may call the
   * plugin's tables, so the kernel holds no lock that they take. `call` may be a copy. */
  TenonStatus (*workspace)(const struct TenonCall* call, uint64_t bytes, void** buffer,
                           uint64_t* offset);
  void* host_data; /* not for plugins */

  /* For the message of a failure that comes later (STREAM-3): this op's name, or that of what it
   * is a piece of. Valid until the process ends. */
  const char* op_name;
} TenonCall;

/* TenonKernel.layout: what the kernel takes, for all of its operands. The host merges dimensions
 * or copies operands to meet it. */
enum {
  TENON_LAYOUT_CONTIGUOUS = 0, /* row-major without gaps */
  TENON_LAYOUT_DENSE = 1,      /* each operand is contiguous in some order of its dimensions */
  TENON_LAYOUT_STRIDED = 2,    /* any strides: stepped, negative, zero, overlapping */
  TENON_LAYOUT_WHOLE = 3       /* all of a shaped buffer, in the shape that it was allocated with */
};

/* TenonKernel.flags */
enum {
  /* Each output may be exactly one of the inputs: same address, dtype, shape and strides. This
   * happens only where <tenon/ops.h> says "In place". */
  TENON_KERNEL_IN_PLACE = 1 << 0,
  /* Inputs of an elementwise op may be TENON_TENSOR_SCALAR, whatever the layout. Otherwise the
   * host puts the 2 of `x * 2` on the device first. */
  TENON_KERNEL_SCALARS = 1 << 1,
  /* KERNEL-5 does not hold. The host passes the entry over if the program asks for determinism. */
  TENON_KERNEL_NONDETERMINISTIC = 1 << 2,
  /* The float32 factors of matmul, convolution and attention may first be cut to TF32's 11
   * significant bits. The host passes the entry over unless the program allows that, so list it
   * before the exact one. */
  TENON_KERNEL_REDUCED_PRECISION = 1 << 3
};

/* An op may have several entries. The host tries, in order, those that take the call as it is;
 * then those that take it after a copy; then a wider dtype (float32 for the 16-bit floats, int32
 * or int64 for bool and the narrower integers); then the op's decomposition; then the host.
 *
 * KERNEL-1  A kernel gives the result that <tenon/ops.h> states, for all that it declared.
 * KERNEL-2  It writes every element of its outputs, and does not depend on what they held.
 * KERNEL-3  It writes nothing else: neither the gaps between elements, nor the bytes around them.
 * KERNEL-4  It leaves its inputs unchanged.
 * KERNEL-5  The same call, with the same thread count, gives the same bits every time.
 * KERNEL-6  It may return TENON_DECLINED, with a reason, if it has written and queued nothing.
 * KERNEL-7  An index out of range gives TENON_BAD_INDEX, and an integer division by zero
 *           TENON_DIVISION_BY_ZERO, from the kernel or from the next `stream_synchronize`. The
 *           outputs may then hold anything, but KERNEL-3 and KERNEL-4 still hold.
 * KERNEL-8  A plan serves every call with the same op, dtypes, shapes, strides, attributes and
 *           thread count on its device: whatever the buffers, offsets and values, on any stream,
 *           and on several threads at once. Attributes of the types `float`, `scalar` and `bits`
 *           count as values, so a new learning rate or seed prepares nothing: `prepare` sees them
 *           as TENON_ATTR_NONE.
 */
typedef struct TenonKernel {
  uint32_t struct_size;
  /* Required. TENON_OP_* */
  uint32_t op;
  /* Required. Dtypes that the op or the device does not have are ignored. */
  TenonDTypes dtypes;
  /* Required. Does the work, or queues it on `call->stream`. */
  TenonStatus (*run)(const TenonCall* call);

  uint32_t layout;
  uint32_t flags;
  /* The most dimensions that an operand may have. 0: TENON_MAX_RANK. The host can bring an
   * elementwise op down to 1, and matmul or an op along one dimension down to 3. A copy that it
   * cannot bring down becomes several. */
  uint32_t max_rank;
  /* Every operand's `byte_offset` is a multiple of this: a power of two, at most the device's
   * alignment. 0: the element's size. */
  uint32_t alignment;
  void* user_data;

  /* Turns shapes, strides and attributes into a plan, which `run` finds in `call->plan` and the
   * host caches (KERNEL-8). It keeps no buffer, offset, value or workspace, and may decline. */
  TenonStatus (*prepare)(const TenonCall* call, void** plan);
  /* Called once for each plan, after all work that uses it has finished. */
  void (*release_plan)(TenonDevice* device, void* plan);
} TenonKernel;

/* ---- The plugin ------------------------------------------------------------------------------*/

/* The start of every extension table, whose size `struct_size` is: this struct itself never grows.
 * A later version of an extension only appends fields. */
typedef struct TenonExtension {
  uint32_t struct_size;
  uint32_t version;
  const char* name; /* names that start with "tenon." are reserved */
} TenonExtension;

typedef struct TenonPlugin {
  /* Required; TENON_PLUGIN_HEADER sets these four. */
  uint32_t struct_size;
  uint16_t abi_major;
  uint16_t abi_minor;
  uint32_t kernel_stride; /* sizeof(TenonKernel) */

  uint32_t kernel_count;
  /* Required. Lower-case letters, digits and `_`, a letter first. To be found by name, the file
   * must be libtenon_NAME.so. */
  const char* name;
  /* Required. */
  const TenonDeviceTable* device;
  /* Required. */
  const TenonAllocatorTable* allocator;
  const TenonKernel* kernels;
  /* The plugin's own version, for reports. */
  const char* version;
  /* Optional tables, ending in NULL. The host ignores those that it does not know. */
  const TenonExtension* const* extensions;
} TenonPlugin;

/* Initialisers that set the sizes and versions. They come first in the braces, and in C++ the other
 * fields follow in the struct's order:
 *
 *   static const TenonKernel kernels[] = {
 *       {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPE(TENON_FLOAT32), add), .flags = ...},
 *   };
 *   static const TenonDeviceTable device = {TENON_DEVICE_TABLE_HEADER, .count = ...};
 */
#define TENON_DEVICE_TABLE_HEADER .struct_size = sizeof(TenonDeviceTable)
#define TENON_ALLOCATOR_TABLE_HEADER .struct_size = sizeof(TenonAllocatorTable)
#define TENON_KERNEL(op_id, dtype_set, function) \
  .struct_size = sizeof(TenonKernel), .op = (op_id), .dtypes = (dtype_set), .run = (function)
#define TENON_PLUGIN_HEADER                                                                       \
  .struct_size = sizeof(TenonPlugin), .abi_major = TENON_ABI_MAJOR, .abi_minor = TENON_ABI_MINOR, \
  .kernel_stride = sizeof(TenonKernel)

#if defined(__GNUC__)
#define TENON_EXPORT __attribute__((visibility("default")))
#else
#define TENON_EXPORT
#endif

/* The one symbol that a plugin exports. The host calls it once for a file, under whatever names,
 * and before anything else. It points `*plugin` at the tables, and need not check the host's
 * version: the host checks the plugin's. It should leave the hardware alone, as listing backends
 * calls it too. */
TENON_EXPORT TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin);

#ifdef __cplusplus
}
#endif

#endif /* TENON_PLUGIN_H */
