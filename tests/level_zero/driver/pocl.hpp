// A kernel on PoCL's CPU device, which takes any host address.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "signature.hpp"

struct _cl_kernel;

namespace emulator::ze {

class PoclKernel {
 public:
  /// Compiles the module, unless this process has done so before.
  PoclKernel(std::span<const uint32_t> module, const std::string& name);

  /// Each argument is its bytes. Returns when the kernel has finished.
  void run(const Signature& signature, const std::vector<std::string>& arguments,
           size_t groups) const;

 private:
  _cl_kernel* kernel_;
};

}  // namespace emulator::ze
