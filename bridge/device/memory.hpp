// PyTorch's storages, in the memory of Tenon's allocators.
#pragma once

#include <c10/core/Storage.h>

#include <tenon/device.hpp>

#include "runtime/storage.hpp"

namespace tenon::bridge {

c10::Allocator& device_allocator();
c10::Allocator& pinned_allocator();
bool is_pinned_address(const void* address);

/// PyTorch's share in `memory`.
c10::DataPtr pointer_to(detail::StorageRef memory);

/// Where a pointer of either allocator leads, or a device address that PyTorch has derived from
/// one.
struct Place {
  detail::StorageRef* memory = nullptr;  ///< null for any other pointer
  int64_t byte_offset = 0;
};
Place place_of(const c10::DataPtr& pointer);

/// Keeps the bytes that both sizes have. A storage that had none is made for `dtype`.
void resize_storage(const c10::Storage& storage, size_t bytes, DType dtype = kUInt8);

}  // namespace tenon::bridge
