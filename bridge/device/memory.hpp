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
/// The memory behind a pointer of either allocator. Null for any other pointer.
detail::StorageRef* memory_behind(const c10::DataPtr& pointer);

/// Keeps the bytes that both sizes have.
void resize_storage(const c10::Storage& storage, size_t bytes);

}  // namespace tenon::bridge
