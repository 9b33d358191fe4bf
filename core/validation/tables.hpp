// The layer's side of each function in a plugin's tables.
#pragma once

#include "validation/ledger.hpp"

namespace tenon::detail::validation {

Status count(Ledger& ledger, int32_t* result);
Status describe(Ledger& ledger, int32_t index, TenonDeviceInfo* info);
Status open(Ledger& ledger, int32_t index, TenonDevice** device);
void close(Ledger& ledger, TenonDevice* device);

Status stream_create(Ledger& ledger, TenonDevice* device, TenonStream** stream);
void stream_destroy(Ledger& ledger, TenonDevice* device, TenonStream* stream);
Status stream_synchronize(Ledger& ledger, TenonDevice* device, TenonStream* stream);
Status stream_query(Ledger& ledger, TenonDevice* device, TenonStream* stream);
Status stream_wait_event(Ledger& ledger, TenonDevice* device, TenonStream* stream,
                         TenonEvent* event);
Status stream_callback(Ledger& ledger, TenonDevice* device, TenonStream* stream,
                       void (*callback)(void*), void* argument);
Status event_create(Ledger& ledger, TenonDevice* device, TenonEvent** event);
void event_destroy(Ledger& ledger, TenonDevice* device, TenonEvent* event);
Status event_record(Ledger& ledger, TenonDevice* device, TenonEvent* event, TenonStream* stream);
Status event_query(Ledger& ledger, TenonDevice* device, TenonEvent* event);
Status event_synchronize(Ledger& ledger, TenonDevice* device, TenonEvent* event);
Status event_elapsed(Ledger& ledger, TenonDevice* device, TenonEvent* start, TenonEvent* end,
                     double* seconds);

Status allocate(Ledger& ledger, TenonDevice* device, const TenonAllocation* request, void** buffer);
void release(Ledger& ledger, TenonDevice* device, void* buffer);
Status upload(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* buffer,
              uint64_t offset, const void* source, uint64_t bytes);
Status download(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* target,
                void* buffer, uint64_t offset, uint64_t bytes);
Status copy(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* target,
            uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes);
Status copy_to_peer(Ledger& ledger, TenonDevice* device, TenonStream* stream, TenonDevice* peer,
                    void* target, uint64_t target_offset, void* source, uint64_t source_offset,
                    uint64_t bytes);
Status memory_info(Ledger& ledger, TenonDevice* device, TenonMemoryInfo* info);
Status allocate_pinned(Ledger& ledger, TenonDevice* device, uint64_t bytes, void** address);
void release_pinned(Ledger& ledger, TenonDevice* device, void* address);

/// Makes `entry`, a copy of the ledger's `original`, call the layer.
void wrap_kernel(Ledger& ledger, const TenonKernel& original, TenonKernel& entry);

/// `what` names an argument.
inline void require_pointer(const void* pointer, std::string_view what) {
  if (pointer == nullptr) {
    host_broke(kContract, "`{}` is NULL", what);
  }
}

template <class Struct>
void require_struct(const Struct* given, std::string_view what) {
  require_pointer(given, what);
  if (given->struct_size < sizeof(Struct)) {
    host_broke("ABI-1", "the struct_size of `{}` is {}, less than {}", what, given->struct_size,
               sizeof(Struct));
  }
}

}  // namespace tenon::detail::validation
