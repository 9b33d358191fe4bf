// The three convolutions through cuDNN.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "base/call.hpp"
#include "base/device.hpp"
#include "base/status.hpp"
#include "base/table.hpp"
#include "libraries/shared_library.hpp"
#include "libraries/staged.hpp"

namespace tenon::gpu {
namespace {

constexpr size_t kMostWorkspace = size_t{2} << 30;

/// A handle serves one thread at a time, and keeps memory of its own for the stream's work.
struct Handle {
  std::mutex mutex;
  cudnnHandle_t native = nullptr;
};

struct Dnn : SharedLibrary {
  Dnn() : SharedLibrary("libcudnn.so." + std::to_string(CUDNN_MAJOR)) {}

  LIBRARY_FUNCTION(cudnn, ConvolutionBackwardData);
  LIBRARY_FUNCTION(cudnn, ConvolutionBackwardFilter);
  LIBRARY_FUNCTION(cudnn, ConvolutionForward);
  LIBRARY_FUNCTION(cudnn, Create);
  LIBRARY_FUNCTION(cudnn, CreateConvolutionDescriptor);
  LIBRARY_FUNCTION(cudnn, CreateFilterDescriptor);
  LIBRARY_FUNCTION(cudnn, CreateTensorDescriptor);
  LIBRARY_FUNCTION(cudnn, DestroyConvolutionDescriptor);
  LIBRARY_FUNCTION(cudnn, DestroyFilterDescriptor);
  LIBRARY_FUNCTION(cudnn, DestroyTensorDescriptor);
  LIBRARY_FUNCTION(cudnn, GetConvolutionBackwardDataAlgorithm_v7);
  LIBRARY_FUNCTION(cudnn, GetConvolutionBackwardDataWorkspaceSize);
  LIBRARY_FUNCTION(cudnn, GetConvolutionBackwardFilterAlgorithm_v7);
  LIBRARY_FUNCTION(cudnn, GetConvolutionBackwardFilterWorkspaceSize);
  LIBRARY_FUNCTION(cudnn, GetConvolutionForwardAlgorithm_v7);
  LIBRARY_FUNCTION(cudnn, GetConvolutionForwardWorkspaceSize);
  LIBRARY_FUNCTION(cudnn, GetErrorString);
  LIBRARY_FUNCTION(cudnn, SetConvolutionGroupCount);
  LIBRARY_FUNCTION(cudnn, SetConvolutionMathType);
  LIBRARY_FUNCTION(cudnn, SetConvolutionNdDescriptor);
  LIBRARY_FUNCTION(cudnn, SetFilterNdDescriptor);
  LIBRARY_FUNCTION(cudnn, SetStream);
  LIBRARY_FUNCTION(cudnn, SetTensorNdDescriptor);

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS) {
      fail(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? TENON_OUT_OF_MEMORY
                                                                          : TENON_FAILED,
           (std::string("cuDNN: ") + GetErrorString(status)).c_str());
    }
  }

  /// The handle of the call's stream, which is the caller's until the lock goes. Null if cuDNN
  /// cannot start on this device.
  std::pair<cudnnHandle_t, std::unique_lock<std::mutex>> borrow(const TenonCall& call) {
    std::unique_lock finding(mutex);
    Handle& handle = handles[{call.device->index, call.stream->arrivals}];
    finding.unlock();
    std::unique_lock using_it(handle.mutex);
    if (handle.native == nullptr && Create(&handle.native) != CUDNN_STATUS_SUCCESS) {
      handle.native = nullptr;
    } else {
      check(SetStream(handle.native, call.stream->native));
    }
    return {handle.native, std::move(using_it)};
  }

  std::mutex mutex;
  /// Destroying a handle waits for the whole device. So it goes to the later stream that inherits
  /// a stream's counters.
  std::map<std::pair<int, const uint32_t*>, Handle> handles;
};

/// A call's operands by their part in the forward convolution.
struct Operands {
  const TenonTensor* x;
  const TenonTensor* weight;
  const TenonTensor* y;
};

Operands operands_of(const TenonCall& call) {
  if (call.op == TENON_OP_CONVOLUTION) {
    return {call.inputs[0], call.inputs[1], call.outputs[0]};
  }
  return call.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT
             ? Operands{call.outputs[0], call.inputs[1], call.inputs[0]}
             : Operands{call.inputs[1], call.outputs[0], call.inputs[0]};
}

template <class Descriptor>
using Owned = std::unique_ptr<Descriptor, cudnnStatus_t (*)(Descriptor*)>;

template <class Descriptor>
Owned<Descriptor> create(const Dnn& dnn, cudnnStatus_t (*make)(Descriptor**),
                         cudnnStatus_t (*destroy)(Descriptor*)) {
  Descriptor* made = nullptr;
  dnn.check(make(&made));
  return {made, destroy};
}

struct Plan {
  Plan(const Dnn& dnn, DnnConvolution description)
      : shapes(std::move(description)),
        x(create(dnn, dnn.CreateTensorDescriptor, dnn.DestroyTensorDescriptor)),
        y(create(dnn, dnn.CreateTensorDescriptor, dnn.DestroyTensorDescriptor)),
        weight(create(dnn, dnn.CreateFilterDescriptor, dnn.DestroyFilterDescriptor)),
        operation(create(dnn, dnn.CreateConvolutionDescriptor, dnn.DestroyConvolutionDescriptor)) {}

  DnnConvolution shapes;
  Owned<cudnnTensorStruct> x;
  Owned<cudnnTensorStruct> y;
  Owned<cudnnFilterStruct> weight;
  Owned<cudnnConvolutionStruct> operation;
  /// Whether the library gets 16-bit operands in float32. TF32 holds their values exactly.
  bool widens = false;
  int algorithm = 0;
  size_t workspace = 0;
};

cudnnDataType_t type_of(uint32_t dtype) {
  // clang-format off
  switch (dtype) {
    case TENON_FLOAT16:  return CUDNN_DATA_HALF;
    case TENON_BFLOAT16: return CUDNN_DATA_BFLOAT16;
    case TENON_FLOAT32:  return CUDNN_DATA_FLOAT;
    default:             return CUDNN_DATA_DOUBLE;
  }
  // clang-format on
}

void describe(const Dnn& dnn, uint32_t dtype, bool tf32, const Plan& plan) {
  const DnnConvolution& c = plan.shapes;
  const int rank = static_cast<int>(c.x.sizes.size());
  const cudnnDataType_t type = type_of(dtype);
  dnn.check(
      dnn.SetTensorNdDescriptor(plan.x.get(), type, rank, c.x.sizes.data(), c.x.steps.data()));
  dnn.check(
      dnn.SetTensorNdDescriptor(plan.y.get(), type, rank, c.y.sizes.data(), c.y.steps.data()));
  dnn.check(dnn.SetFilterNdDescriptor(plan.weight.get(), type,
                                      c.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, rank,
                                      c.weight.sizes.data()));
  dnn.check(dnn.SetConvolutionNdDescriptor(
      plan.operation.get(), rank - 2, c.padding.data(), c.stride.data(), c.dilation.data(),
      CUDNN_CROSS_CORRELATION, dtype == TENON_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
  dnn.check(dnn.SetConvolutionGroupCount(plan.operation.get(), c.groups));
  // The default would admit TF32.
  const bool tensor_cores = tf32 || (TENON_DTYPE(dtype) & kHalves) != 0;
  dnn.check(dnn.SetConvolutionMathType(plan.operation.get(),
                                       tensor_cores ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));
}

/// Takes the first of cuDNN's suggestions that is deterministic and adds up plain products. The
/// Winograd and Fourier algorithms lose digits, and spread a NaN beyond its windows.
template <class Guess, class Algorithm, class... Descriptors>
bool choose(Plan& plan, cudnnHandle_t handle, auto suggest, auto size_up,
            std::initializer_list<Algorithm> plain, Descriptors... descriptors) {
  std::array<Guess, 16> guesses{};
  int count = 0;
  if (suggest(handle, descriptors..., guesses.size(), &count, guesses.data()) !=
      CUDNN_STATUS_SUCCESS) {
    return false;
  }
  for (const Guess& guess : std::span(guesses).first(count)) {
    if (guess.status == CUDNN_STATUS_SUCCESS && guess.determinism == CUDNN_DETERMINISTIC &&
        std::ranges::count(plain, guess.algo) != 0 &&
        size_up(handle, descriptors..., guess.algo, &plan.workspace) == CUDNN_STATUS_SUCCESS &&
        plan.workspace <= kMostWorkspace) {
      plan.algorithm = guess.algo;
      return true;
    }
  }
  return false;
}

bool choose_algorithm(Dnn& dnn, const TenonCall& call, Plan& p) {
  const auto [handle, lock] = dnn.borrow(call);
  if (handle == nullptr) {
    return false;
  }
  if (call.op == TENON_OP_CONVOLUTION) {
    return choose<cudnnConvolutionFwdAlgoPerf_t>(
        p, handle, dnn.GetConvolutionForwardAlgorithm_v7, dnn.GetConvolutionForwardWorkspaceSize,
        {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
         CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM},
        p.x.get(), p.weight.get(), p.operation.get(), p.y.get());
  }
  if (call.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    return choose<cudnnConvolutionBwdDataAlgoPerf_t>(
        p, handle, dnn.GetConvolutionBackwardDataAlgorithm_v7,
        dnn.GetConvolutionBackwardDataWorkspaceSize, {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1},
        p.weight.get(), p.y.get(), p.operation.get(), p.x.get());
  }
  return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
      p, handle, dnn.GetConvolutionBackwardFilterAlgorithm_v7,
      dnn.GetConvolutionBackwardFilterWorkspaceSize, {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1},
      p.x.get(), p.y.get(), p.operation.get(), p.weight.get());
}

template <bool tf32>
TenonStatus prepare(const TenonCall& call, void** made) {
  Dnn& dnn = loaded<Dnn>(*call.host);
  if (!dnn.problem().empty()) {
    return declined(dnn.problem().c_str());
  }
  const auto [x, weight, y] = operands_of(call);
  auto description = describe_convolution(x->dl, weight->dl, y->dl, call.attrs);
  if (!description) {
    return declined("cuDNN counts in 32 bits");
  }
  auto plan = std::make_unique<Plan>(dnn, std::move(*description));
  const bool has_bias = call.op == TENON_OP_CONVOLUTION && call.inputs[2] != nullptr;
  plan->widens = may_round_twice(plan->shapes, call.op, call.dtype, has_bias);
  describe(dnn, plan->widens ? uint32_t{TENON_FLOAT32} : call.dtype, tf32 || plan->widens, *plan);
  if (!choose_algorithm(dnn, call, *plan)) {
    return declined("cuDNN has no exact, deterministic algorithm for this call");
  }
  *made = plan.release();
  return TENON_OK;
}

void convolution(const TenonCall& call) {
  Dnn& dnn = loaded<Dnn>(*call.host);
  const Plan& p = *static_cast<const Plan*>(call.plan);
  const Operands operands = operands_of(call);
  const Staged x(call, operands.x, p.shapes.x.strides, p.widens);
  const Staged weight(call, operands.weight, p.shapes.weight.strides, p.widens);
  const Staged y(call, operands.y, p.shapes.y.strides, p.widens);
  void* scratch = p.workspace != 0 ? workspace_bytes(call, p.workspace) : nullptr;
  const auto [zero, one] = Factors(call.dtype);
  const auto [handle, lock] = dnn.borrow(call);
  if (handle == nullptr) {
    fail(TENON_FAILED, "cuDNN could not make a handle for this stream");
  }
  if (call.op == TENON_OP_CONVOLUTION) {
    const TenonTensor* bias = call.inputs[2];
    if (bias != nullptr) {
      y.fill_with(bias);
    }
    dnn.check(dnn.ConvolutionForward(handle, one, p.x.get(), x.read(), p.weight.get(),
                                     weight.read(), p.operation.get(),
                                     cudnnConvolutionFwdAlgo_t(p.algorithm), scratch, p.workspace,
                                     bias != nullptr ? one : zero, p.y.get(), y.address()));
    y.write_back();
  } else if (call.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    dnn.check(dnn.ConvolutionBackwardData(handle, one, p.weight.get(), weight.read(), p.y.get(),
                                          y.read(), p.operation.get(),
                                          cudnnConvolutionBwdDataAlgo_t(p.algorithm), scratch,
                                          p.workspace, zero, p.x.get(), x.address()));
    x.write_back();
  } else {
    dnn.check(dnn.ConvolutionBackwardFilter(handle, one, p.x.get(), x.read(), p.y.get(), y.read(),
                                            p.operation.get(),
                                            cudnnConvolutionBwdFilterAlgo_t(p.algorithm), scratch,
                                            p.workspace, zero, p.weight.get(), weight.address()));
    weight.write_back();
  }
}

template <bool tf32>
constexpr TenonKernel entry(uint32_t op) {
  return {TENON_KERNEL(op, tf32 ? TENON_DTYPE(TENON_FLOAT32) : kFloats, run_entry<convolution>),
          .layout = TENON_LAYOUT_STRIDED,
          .flags = tf32 ? uint32_t{TENON_KERNEL_REDUCED_PRECISION} : 0,
          .prepare = prepare_entry<prepare<tf32>>,
          .release_plan = [](TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); }};
}

const Registration entries(Preference::library,
                           {entry<true>(TENON_OP_CONVOLUTION), entry<false>(TENON_OP_CONVOLUTION),
                            entry<true>(TENON_OP_CONVOLUTION_BACKWARD_INPUT),
                            entry<false>(TENON_OP_CONVOLUTION_BACKWARD_INPUT),
                            entry<true>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT),
                            entry<false>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT)});

}  // namespace
}  // namespace tenon::gpu
