// The kernel table, and how a call becomes work on a stream.
#include <cstring>

#include "device.hpp"
#include "simulation/compute.hpp"
#include "stream.hpp"
#include "swiglu.hpp"

namespace tenon::sim {
namespace {

using simulation::Compute;
using simulation::Launch;
using simulation::Line;
using simulation::View;

/// All that queued work needs of a call, whose own pointers die when `run` returns (ABI-5).
class Arguments {
 public:
  Arguments(const TenonCall& call, uint64_t workspace_bytes)
      : launch_{call.op, call.dtype, {}, {}, {call.attrs, call.attrs + call.attr_count}} {
    for (uint32_t i = 0; i < call.input_count; ++i) {
      launch_.inputs.push_back(keep(*call.device, *call.inputs[i], i));
    }
    for (uint32_t i = 0; i < call.output_count; ++i) {
      launch_.outputs.push_back(keep(*call.device, *call.outputs[i], 0));
    }
    if (workspace_bytes > 0) {
      void* handle = nullptr;
      uint64_t offset = 0;
      sdk::check(call.workspace(&call, workspace_bytes, &handle, &offset));
      buffers_.push_back(call.device->memory.find(handle, offset, offset + workspace_bytes));
      launch_.workspace = buffers_.back()->bytes() + offset;
    }
  }

  void run(Compute compute) const {
    for (const auto& buffer : buffers_) {
      buffer->bytes();  // throws if it is gone
    }
    compute(launch_);
  }

 private:
  View keep(TenonDevice& device, const TenonTensor& tensor, uint32_t position) {
    View view = View::of(tensor);
    const int64_t size = sdk::element_size(view.dtype);
    if ((tensor.flags & TENON_TENSOR_SCALAR) != 0) {
      view.buffer = std::memcpy(&scalars_.at(position), tenon_data(&tensor), size);
      view.offset = 0;
      return view;
    }
    int64_t first = view.offset;
    int64_t last = view.offset;
    for (int d = 0; d < view.rank; ++d) {
      (view.strides[d] < 0 ? first : last) += (view.shape[d] - 1) * view.strides[d];
    }
    buffers_.push_back(device.memory.find(view.buffer, first * size, (last + 1) * size));
    view.buffer = buffers_.back()->bytes();
    return view;
  }

  Launch launch_;
  std::array<int64_t, 3> scalars_{};
  std::vector<std::shared_ptr<const Buffer>> buffers_;
};

void enqueue(const TenonCall& call, Compute compute, uint64_t workspace_bytes = 0) {
  const auto arguments = std::make_shared<Arguments>(call, workspace_bytes);
  call.stream->enqueue(call.op_name, [=] { arguments->run(compute); });
}

template <Compute compute>
void launch(const TenonCall* call) {
  enqueue(*call, compute);
}

void launch_sort(const TenonCall* call) {
  const int64_t length = call->inputs[0]->dl.shape[call->attrs[TENON_SORT_DIM].as.i];
  enqueue(*call, simulation::sort, length * simulation::kSortBytes);
}

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
void philox(const Launch& launch) {
  const Line out = launch.outputs[0].flat();
  const uint64_t seed = launch.attrs[TENON_RANDOM_BITS_SEED].as.i;
  uint64_t counter = launch.attrs[TENON_RANDOM_BITS_OFFSET].as.i;
  for (int64_t first = 0; first < out.size; first += 4, ++counter) {
    std::array<uint32_t, 4> x{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32)};
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t a = x[0] * uint64_t{0xd2511f53};
      const uint64_t b = x[2] * uint64_t{0xcd9e8d57};
      x = {static_cast<uint32_t>(b >> 32 ^ x[1] ^ (seed + round * 0x9e3779b9)),
           static_cast<uint32_t>(b),
           static_cast<uint32_t>(a >> 32 ^ x[3] ^ ((seed >> 32) + round * 0xbb67ae85)),
           static_cast<uint32_t>(a)};
    }
    std::memcpy(&out.at<uint32_t>(first), x.data(), 4 * std::min<int64_t>(4, out.size - first));
  }
}

/// As with a GPU's atomic additions, the order changes from one launch to the next.
void scatter_atomically(const Launch& launch) {
  static std::atomic<int64_t> launches = 0;
  const int64_t turn = launches++;
  const std::array views{launch.outputs[0], launch.inputs[0], launch.inputs[1], launch.inputs[2]};
  sdk::for_each_line(views, launch.integer(TENON_SCATTER_DIM), [&](const auto& lines) {
    const Line& out = lines[0];
    const Line& index = lines[2];
    const Line& source = lines[3];
    simulation::copy_line(out, lines[1]);
    for (int64_t done = 0, j = turn % index.size; done < index.size; ++done) {
      out.at<float>(simulation::checked(index.at<int64_t>(j), out.size)) += source.at<float>(j);
      j = j + 1 < index.size ? j + 1 : 0;
    }
  });
}

TenonStatus launch_atomic_scatter(const TenonCall* call) {
  if (call->attrs[TENON_SCATTER_COMBINER].as.i != TENON_COMBINE_SUM) {
    return call->host->fail(TENON_DECLINED, "the only atomic operation is addition");
  }
  return sdk::guarded<launch<scatter_atomically>>(call);
}

template <Compute compute>
constexpr TenonStatus (*run)(const TenonCall*) = sdk::guarded<launch<compute>>;

constexpr TenonDTypes all = TENON_DTYPES_ALL;
constexpr TenonDTypes floats = TENON_DTYPES_FLOAT;
constexpr TenonDTypes integers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes numbers = integers | floats;
constexpr TenonDTypes bits = integers | TENON_DTYPE(TENON_BOOL);
constexpr TenonDTypes int32 = TENON_DTYPE(TENON_INT32);

template <Compute compute = simulation::arithmetic>
constexpr TenonKernel elementwise(uint32_t op, TenonDTypes dtypes) {
  return {TENON_KERNEL(op, dtypes, run<compute>),
          .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS, .max_rank = 1};
}

// An entry that names no layout takes contiguous operands. The host makes them so with `copy`.
constexpr TenonKernel kKernels[] = {
    {TENON_KERNEL(TENON_OP_COPY, all, run<simulation::copy>), .layout = TENON_LAYOUT_STRIDED,
     .flags = TENON_KERNEL_IN_PLACE},
    {TENON_KERNEL(TENON_OP_FILL, all, run<simulation::fill>)},
    {TENON_KERNEL(TENON_OP_IOTA, int32 | TENON_DTYPE(TENON_INT64), run<simulation::iota>)},
    {TENON_KERNEL(TENON_OP_RANDOM_BITS, int32, run<philox>)},

    elementwise(TENON_OP_ADD, all),
    elementwise(TENON_OP_SUB, numbers),
    elementwise(TENON_OP_MUL, all),
    elementwise(TENON_OP_DIV, numbers),
    elementwise(TENON_OP_FMOD, numbers),
    elementwise(TENON_OP_POW, numbers),
    elementwise(TENON_OP_ATAN2, floats),
    elementwise(TENON_OP_MAXIMUM, all),
    elementwise(TENON_OP_EQ, all),
    elementwise(TENON_OP_LT, all),
    elementwise<simulation::where>(TENON_OP_WHERE, all),
    elementwise(TENON_OP_BITWISE_AND, bits),
    elementwise(TENON_OP_BITWISE_OR, bits),
    elementwise(TENON_OP_BITWISE_XOR, bits),
    elementwise(TENON_OP_SHIFT_LEFT, integers),
    elementwise(TENON_OP_SHIFT_RIGHT, integers),
    elementwise(TENON_OP_FLOOR, floats),
    elementwise(TENON_OP_ROUND, floats),
    elementwise(TENON_OP_SQRT, floats),
    elementwise(TENON_OP_EXP, floats),
    elementwise(TENON_OP_EXPM1, floats),
    elementwise(TENON_OP_LOG, floats),
    elementwise(TENON_OP_LOG1P, floats),
    elementwise(TENON_OP_SIN, floats),
    elementwise(TENON_OP_COS, floats),
    elementwise(TENON_OP_TANH, floats),
    elementwise(TENON_OP_ERF, floats),
    elementwise(TENON_OP_ERFC, floats),

    {TENON_KERNEL(TENON_OP_REDUCE, all, run<simulation::reduce>), .max_rank = 3},
    {TENON_KERNEL(TENON_OP_SCAN, all, run<simulation::scan>), .max_rank = 3},
    {TENON_KERNEL(TENON_OP_ARGMAX, all, run<simulation::argmax>), .max_rank = 3},
    {TENON_KERNEL(TENON_OP_GATHER, all, run<simulation::gather>), .max_rank = 3},
    {TENON_KERNEL(TENON_OP_SORT, all, sdk::guarded<launch_sort>), .max_rank = 3},
    // The host takes the second if the first declines, or the program asks for determinism.
    {TENON_KERNEL(TENON_OP_SCATTER, TENON_DTYPE(TENON_FLOAT32), launch_atomic_scatter),
     .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_NONDETERMINISTIC, .max_rank = 3},
    {TENON_KERNEL(TENON_OP_SCATTER, all, run<simulation::scatter>), .flags = TENON_KERNEL_IN_PLACE,
     .max_rank = 3},
    // Like a BLAS: transposed operands as they are, at addresses that suit its wide loads.
    {TENON_KERNEL(TENON_OP_MATMUL, numbers, run<simulation::matmul>), .layout = TENON_LAYOUT_DENSE,
     .max_rank = 3, .alignment = 16},

    {TENON_KERNEL(kSwiglu, floats, run<swiglu>)},
    {TENON_KERNEL(kSwigluBackward, floats, run<swiglu_backward>)},
};

}  // namespace

std::span<const TenonKernel> kernels() { return kKernels; }

}  // namespace tenon::sim
