#pragma once

#include <memory>
#include <mutex>
#include <type_traits>

#include "base/device.hpp"

/// Its device must be the current one, also when it is destroyed.
struct TenonEvent {
 public:
  using Recording = std::shared_ptr<std::remove_pointer_t<tenon::gpu::NativeEvent>>;

  TenonEvent();

  void record(const TenonStream& stream);
  /// The runtime's event. It stays valid while another thread records again.
  Recording latest();

 private:
  std::mutex mutex_;
  Recording latest_;
};
