#include "overhead/floors.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/raw_host.hpp"

namespace bench {
namespace {

namespace raw = tenon_cpu::test;

struct Vector {
  Vector(float first, float step) {
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = first + step * static_cast<float>(i);
    }
  }
  Vector(const Vector&) = delete;

  alignas(64) std::array<float, 8> elements{};
  int64_t size = 8;
  int64_t stride = 1;
  TenonTensor tensor{sizeof(TenonTensor),
                     TENON_TENSOR_CONTIGUOUS,
                     TENON_FLOAT32,
                     {.data = elements.data(), .ndim = 1, .shape = &size, .strides = &stride}};
};

}  // namespace

Workload bare_add() {
  static const Vector a(-1, 0.3F);
  static const Vector b(0.5F, -0.2F);
  static Vector result(0, 0);
  static std::vector<const TenonTensor*> pool = {&result.tensor};
  const std::span kernels(raw::plugin().kernels, raw::plugin().kernel_count);
  const TenonKernel* add = &*std::ranges::find(kernels, uint32_t{TENON_OP_ADD}, &TenonKernel::op);
  const Job job = [add](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const TenonTensor* output = pool.back();
      pool.pop_back();
      const std::array inputs = {&a.tensor, &b.tensor};
      const TenonCall call{.struct_size = sizeof call,
                           .op = TENON_OP_ADD,
                           .dtype = TENON_FLOAT32,
                           .input_count = 2,
                           .output_count = 1,
                           .inputs = inputs.data(),
                           .outputs = &output,
                           .host = &raw::host,
                           .user_data = add->user_data};
      raw::check(add->run(&call));
      pool.push_back(output);
    }
  };
  job(1);
  return {"add", {{8}, {result.elements.begin(), result.elements.end()}}, job};
}

double first_op_seconds(int rounds) {
  const Job job = [](int64_t) {
    std::string program = TENON_FIRST_OP;
    const std::array<char*, 2> arguments = {program.data(), nullptr};
    pid_t child = 0;
    int status = 0;
    if (posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0) {
      throw std::runtime_error(program + " failed");
    }
  };
  std::vector<double> times(rounds);
  std::ranges::generate(times, [&] { return time_once(job); });
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace bench
