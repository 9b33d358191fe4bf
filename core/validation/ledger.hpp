// All that one plugin has handed the host, and what the host can know of its queued work.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "runtime/settings.hpp"
#include "runtime/storage.hpp"
#include "validation/violation.hpp"

namespace tenon::detail::validation {

/// Some of the queued work: for each stream, all of it up to a ticket.
struct Work {
  void add(const Work& other);
  bool includes(const Work& other) const;

  std::map<uint64_t, uint64_t> tickets;
};

/// Something that queued work can use, and that has to outlive it.
struct Resource {
  Work uses;
};
using Resources = std::vector<std::shared_ptr<Resource>>;

struct StreamRecord : Resource {
  uint64_t id = 0;
  /// Its own work, and that which it was made to wait for.
  Work awaited;
  /// Held while someone synchronises it, so that nobody takes another's failure.
  std::recursive_mutex turn;
  /// What the layer's own synchronisation took, for the host's next one. Needs `turn`.
  Status kept_failure;
};

struct EventRecord {
  bool recorded = false;
  Work awaited;
};

/// A buffer, or pinned memory.
struct MemoryRecord : Resource {
  uint64_t bytes = 0;
  std::optional<BufferForm> form;
  TenonDevice* device = nullptr;

  /// Those that calls may name: a shaped buffer ends with its array.
  uint64_t usable_bytes() const;
};

/// A plugin may hand out one stream or event several times.
template <class Handle, class Record>
using Handles = std::multimap<Handle*, std::shared_ptr<Record>>;
using Memories = std::map<const void*, std::shared_ptr<MemoryRecord>>;

struct DeviceRecord {
  bool has(uint32_t flag) const { return (info.flags & flag) != 0; }

  TenonDevice* handle = nullptr;
  TenonDeviceInfo info{};
  /// The open devices that have this handle. Empty if the plugin has no `open`.
  std::set<int> indices;
  Handles<TenonStream, StreamRecord> streams;
  Handles<TenonEvent, EventRecord> events;
  Memories buffers;
  int64_t plans = 0;
};

/// Its functions and fields need `mutex`, which is never held while the plugin works. A lookup that
/// fails throws the host's Violation.
class Ledger {
 public:
  Ledger(Plugin original, Validation validation) : plugin(std::move(original)), level(validation) {}

  DeviceRecord& device(TenonDevice* handle);
  /// Null on a synchronous device.
  std::shared_ptr<StreamRecord> stream(TenonDevice* handle, TenonStream* stream);
  std::shared_ptr<EventRecord> event(TenonDevice* handle, TenonEvent* event);
  /// Null for host memory that the device borrows. `what` names it.
  std::shared_ptr<MemoryRecord> buffer(TenonDevice* handle, void* buffer, std::string_view what);

  /// Notes one more piece of work on the stream, which may be null, and returns it.
  Work note_queued(StreamRecord* stream, const Resources& used);
  /// The plugin has told the host that this has finished, as `rule` lets it.
  void note_finished(const Work& work, const char* rule);

  /// With the plugin's own functions.
  const Plugin plugin;
  const Validation level;

  std::mutex mutex;
  std::optional<int32_t> count;
  std::map<int, TenonDeviceInfo> descriptions;
  std::map<TenonDevice*, DeviceRecord> devices;
  Memories pinned;
  uint64_t stream_ids = 0;
  /// A new stream goes on with the id and the tickets of one that has gone, so no Work grows.
  std::vector<uint64_t> spare_stream_ids;
  /// By the host's own calls. The layer's synchronisations do not count, and so hide nothing.
  Work finished;
  /// Those that have not returned, by number. Its work is empty until a callback has been queued.
  std::map<uintptr_t, Work> callbacks;
  /// The ops of which a call was not rehearsed.
  std::set<uint32_t> unrehearsed;
};

}  // namespace tenon::detail::validation
