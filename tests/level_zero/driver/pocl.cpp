#include "pocl.hpp"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <cstring>

#include "driver.hpp"

namespace emulator::ze {
namespace {

void check(cl_int error, Where where = Where::current()) {
  if (error != CL_SUCCESS) {
    violation(
        "PoCL gave error " + std::to_string(error) + " at line " + std::to_string(where.line()),
        where);
  }
}

struct Pocl {
  Pocl() {
    cl_platform_id platform = nullptr;
    cl_int error = CL_SUCCESS;
    check(clGetPlatformIDs(1, &platform, nullptr));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr));
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &error);
    check(error);
    queue = clCreateCommandQueueWithProperties(context, device, nullptr, &error);
    check(error);
  }

  cl_device_id device = nullptr;
  cl_context context;
  cl_command_queue queue;
  std::map<std::vector<uint32_t>, cl_kernel> kernels;
};

Pocl& pocl() {
  static auto& only = *new Pocl;
  return only;
}

cl_kernel compile(std::span<const uint32_t> module, const std::string& name) {
  cl_int error = CL_SUCCESS;
  cl_program program =
      clCreateProgramWithIL(pocl().context, module.data(), module.size_bytes(), &error);
  check(error);
  if (clBuildProgram(program, 1, &pocl().device, "", nullptr, nullptr) != CL_SUCCESS) {
    std::string log(1 << 16, '\0');
    clGetProgramBuildInfo(program, pocl().device, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(),
                          nullptr);
    violation("PoCL cannot build " + name + ": " + log);
  }
  // This makes the machine code. The first launch would, but that may come in an exit handler,
  // when LLVM has gone.
  size_t bytes = 0;
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr));
  cl_kernel kernel = clCreateKernel(program, name.c_str(), &error);
  check(error);
  return kernel;
}

}  // namespace

PoclKernel::PoclKernel(std::span<const uint32_t> module, const std::string& name) {
  cl_kernel& known = pocl().kernels[{module.begin(), module.end()}];
  if (known == nullptr) {
    known = compile(module, name);
  }
  kernel_ = known;
}

void PoclKernel::run(const Signature& signature, const std::vector<std::string>& arguments,
                     size_t groups) const {
  for (cl_uint i = 0; i < arguments.size(); ++i) {
    if (signature.parameters[i].is_address) {
      void* address = nullptr;
      std::memcpy(&address, arguments[i].data(), sizeof address);
      check(clSetKernelArgSVMPointer(kernel_, i, address));
    } else {
      check(clSetKernelArg(kernel_, i, arguments[i].size(), arguments[i].data()));
    }
  }
  const size_t group_size = signature.group_size;
  const size_t items = groups * group_size;
  check(clEnqueueNDRangeKernel(pocl().queue, kernel_, 1, nullptr, &items, &group_size, 0, nullptr,
                               nullptr));
  check(clFinish(pocl().queue));
}

}  // namespace emulator::ze
