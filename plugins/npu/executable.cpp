#include "executable.hpp"

#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

#include "device.hpp"
#include "simulation/registers.hpp"

namespace tenon::npu {
namespace {

constexpr uint64_t kLocalMemory = uint64_t{1} << 30;
/// A larger constant is read from the host's buffer, like any input.
constexpr uint64_t kLargestKeptConstant = 4096;

uint64_t bytes_of(const TenonValue& value) {
  uint64_t bytes = sdk::element_size(value.dtype);
  for (const int64_t size : std::span(value.shape, value.rank)) {
    bytes *= size;
  }
  return bytes;
}

float activated(uint32_t op, float x) {
  constexpr float kRootOfTwoOverPi =
      std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  const auto sigmoid = [](float u) { return 1 / (1 + std::exp(-u)); };
  switch (op) {
    case TENON_OP_RELU:
      return x < 0 ? 0 : x;
    case TENON_OP_TANH:
      return std::tanh(x);
    case TENON_OP_SIGMOID:
      return sigmoid(x);
    case TENON_OP_SILU:
      return x * sigmoid(x);
    case TENON_OP_GELU:
      return x * (std::erfc(-x / std::numbers::sqrt2_v<float>) / 2);
    default:
      return x * sigmoid(2 * kRootOfTwoOverPi * (x + 0.044715F * x * x * x));
  }
}

void activate(uint32_t op, const Line& line) {
  float values[simulation::kRegisterSize];
  for (int64_t first = 0; first < line.size; first += std::ssize(values)) {
    const Line part = line.part(first, std::min(std::ssize(values), line.size - first));
    simulation::read(part, values);
    for (float& value : std::span(values, part.size)) {
      value = activated(op, value);
    }
    simulation::write(part, values);
  }
  if (op != TENON_OP_RELU) {
    degrade(line, kApproximateDigits);
  }
}

/// Local memory could hold more, but a result must not depend on where the host cut the graph.
void check_width(const Line& line) {
  for (int64_t i = 0; i < line.size && line.dtype == TENON_INT64; ++i) {
    narrowed(line.at<int64_t>(i));
  }
}

}  // namespace

bool is_activation(uint32_t op, uint32_t dtype) {
  return sdk::is_float(dtype) &&
         (op == TENON_OP_RELU || op == TENON_OP_TANH || op == TENON_OP_SIGMOID ||
          op == TENON_OP_SILU || op == TENON_OP_GELU || op == TENON_OP_GELU_TANH);
}

Executable::Executable(const TenonGraph& graph, std::vector<Step> steps)
    : steps_(std::move(steps)), homes_(graph.value_count) {
  for (uint32_t i = 0; i < graph.input_count + graph.output_count; ++i) {
    const TenonValue& value = *graph.values[i];
    if ((value.flags & TENON_VALUE_CONSTANT) != 0 && bytes_of(value) <= kLargestKeptConstant) {
      homes_[i].constant.resize((bytes_of(value) + 7) / 8);
      std::memcpy(homes_[i].constant.data(), value.elements, bytes_of(value));
    } else {
      homes_[i].is_tiled = true;
    }
  }
  place_intermediates(graph);
  for (const Step& step : steps_) {
    local_bytes_ = std::max(
        local_bytes_, intermediate_bytes_ + step.plan->local_bytes + step.plan->workspace_bytes);
  }
  if (local_bytes_ > kLocalMemory) {
    throw Failure(TENON_DECLINED, "it needs " + std::to_string(local_bytes_ >> 20) +
                                      " MiB of local memory, and there are " +
                                      std::to_string(kLocalMemory >> 20));
  }
  intermediate_bytes += intermediate_bytes_;
}

/// Each takes the first gap that fits, from its step to the last that reads it.
void Executable::place_intermediates(const TenonGraph& graph) {
  std::vector<size_t> last_step(graph.value_count);
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const auto* operands : {&steps_[i].inputs, &steps_[i].outputs}) {
      for (const Step::Operand& operand : *operands) {
        if (operand.value >= 0) {
          last_step[operand.value] = i;
        }
      }
    }
  }
  const auto room_for = [&](int32_t value) {
    return (bytes_of(*graph.values[value]) + 63) / 64 * 64;
  };
  std::map<uint64_t, int32_t> alive;  // by offset
  for (size_t i = 0; i < steps_.size(); ++i) {
    // A step has staged its inputs before it writes.
    std::erase_if(alive, [&](const auto& entry) { return last_step[entry.second] <= i; });
    for (const Step::Operand& output : steps_[i].outputs) {
      if (homes_[output.value].is_tiled) {
        continue;
      }
      uint64_t offset = 0;
      for (const auto& [start, other] : alive) {
        if (offset + room_for(output.value) <= start) {
          break;
        }
        offset = start + room_for(other);
      }
      alive[offset] = output.value;
      homes_[output.value].local_offset = offset;
      intermediate_bytes_ = std::max(intermediate_bytes_, offset + room_for(output.value));
    }
  }
}

void Executable::execute(TenonDevice& device, std::span<Buffer* const> buffers) const {
  ++launches;
  std::byte* const memory = local_memory(device, local_bytes_);
  // Calls `move(staged line, the value's line, is_tiled)` for all of an operand.
  const auto for_each_pair = [&](const View& local, const Step::Operand& operand, auto move) {
    const Home& home = homes_[operand.value];
    View view = operand.view;
    if (home.is_tiled) {
      view.buffer = buffers[operand.value];
    } else if (home.constant.empty()) {
      view.buffer = memory + home.local_offset;
    } else {
      view.buffer = const_cast<int64_t*>(home.constant.data());
    }
    sdk::for_each_run(std::array{local, view}, INT64_MAX, [&](const std::array<Line, 2>& lines) {
      move(lines[0], lines[1], home.is_tiled);
    });
  };
  const auto fetch = [](const Line& local, const Line& value, bool is_tiled) {
    is_tiled ? load(value, address(local)) : simulation::copy_line(local, value);
  };
  const auto put = [](const Line& local, const Line& value, bool is_tiled) {
    check_width(local);
    is_tiled ? store(value, address(local)) : simulation::copy_line(value, local);
  };

  for (const Step& step : steps_) {
    try {
      Launch launch = staged(*step.plan, memory + intermediate_bytes_);
      launch.workspace = memory + intermediate_bytes_ + step.plan->local_bytes;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const View& local = launch.inputs[i];
        if (step.inputs[i].value >= 0) {
          for_each_pair(local, step.inputs[i], fetch);
        } else if (local.rank > 0) {
          std::memcpy(address(local.flat()), &step.inputs[i].scalar,
                      sdk::element_size(local.dtype));
        }
      }
      compute(device, *step.plan, launch);
      if (step.activation != 0) {
        activate(step.activation, launch.outputs[0].flat());
      }
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        for_each_pair(launch.outputs[i], step.outputs[i], put);
      }
    } catch (...) {
      throw sdk::current_failure(std::string(step.name) + ": ");
    }
  }
}

}  // namespace tenon::npu
