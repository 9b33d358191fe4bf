// Generated source, compiled for one device and loaded on it.
#pragma once

#include <span>
#include <string>

#include "base/device.hpp"

namespace tenon::gpu {

/// The device is current in all but the destructor.
class Module {
 public:
  /// A CUfunction or a hipFunction_t.
  using Function = void*;

  Module(const TenonDevice& device, const std::string& source);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Function function(const std::string& name) const;

  /// For a function whose parameters are all addresses.
  static void launch(Function function, unsigned blocks, unsigned threads, unsigned shared_bytes,
                     NativeStream stream, std::span<void*> addresses);

 private:
  const TenonDevice device_;
  /// A driver that loads functions lazily may still read it.
  std::string image_;
  void* native_ = nullptr;
};

}  // namespace tenon::gpu
