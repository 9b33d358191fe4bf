#include "libraries/dnn_plan.hpp"

#include <algorithm>

#include "libraries/staged.hpp"

namespace tenon::gpu {
namespace {

constexpr int64_t kMostWorkspace = int64_t{2} << 30;
constexpr size_t kMostSuggestions = 64;

/// The numbers by which a graph knows its tensors, in the order of DnnAddresses.
enum TensorId : uint8_t { kX = 1, kWeight, kY, kBias, kUnbiased };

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

/// What cuDNN calls one of the three convolutions, and its attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t kind;
  DnnDescriptor::Name x, weight, y, convolution, alpha, beta;
};

OperationNames names_of(uint32_t op) {
  if (op == TENON_OP_CONVOLUTION) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

class GraphBuilder {
 public:
  GraphBuilder(const Dnn& dnn, const DnnConvolution& shapes, const DnnRequest& request)
      : dnn_(dnn),
        shapes_(shapes),
        request_(request),
        wide_(request.dtype == TENON_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) {}

  /// They are not finalized.
  std::vector<DnnDescriptor> operations() const {
    if (request_.bias != DnnBias::fused) {
      return {convolution(tensor(kY, shapes_.y))};
    }
    const DnnDescriptor unbiased = tensor(kUnbiased, shapes_.y);
    return {convolution(unbiased), addition(unbiased)};
  }

 private:
  DnnDescriptor tensor(TensorId id, const DnnTensor& layout) const {
    const bool is_virtual = id == kUnbiased;
    return DnnDescriptor(dnn_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{id})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             is_virtual ? wide_ : type_of(request_.dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, layout.steps)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{Staged::kAlignment})
        .finalized();
  }

  DnnDescriptor convolution(const DnnDescriptor& y) const {
    DnnDescriptor windows(dnn_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    windows.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, wide_)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(shapes_.stride))
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, shapes_.padding)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, shapes_.padding)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, shapes_.dilation)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, shapes_.stride)
        .finalized();
    const OperationNames names = names_of(request_.op);
    const Factors factors(request_.dtype);
    const auto factor = wide_ == CUDNN_DATA_DOUBLE ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    return DnnDescriptor(dnn_, names.kind)
        .set(names.x, tensor(kX, shapes_.x))
        .set(names.weight, tensor(kWeight, shapes_.weight))
        .set(names.y, y)
        .set(names.convolution, windows)
        .set(names.alpha, factor, 1, factors.one)
        .set(names.beta, factor, 1,
             request_.bias == DnnBias::in_output ? factors.one : factors.zero);
  }

  DnnDescriptor addition(const DnnDescriptor& unbiased) const {
    DnnDescriptor add(dnn_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    add.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, wide_)
        .finalized();
    return DnnDescriptor(dnn_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, add)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, unbiased)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensor(kBias, describe_bias(shapes_)))
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensor(kY, shapes_.y));
  }

  const Dnn& dnn_;
  const DnnConvolution& shapes_;
  const DnnRequest& request_;
  const cudnnDataType_t wide_;
};

/// cuDNN 9.19 gives these engines no note that says so.
bool is_winograd(int64_t engine, const DnnRequest& request) {
  if (request.bias == DnnBias::fused) {
    return engine == 14 || engine == 15;
  }
  if (request.op == TENON_OP_CONVOLUTION) {
    return engine == 6 || engine == 12;
  }
  return request.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT ? engine == 7 || engine == 19
                                                           : engine == 17;
}

bool is_acceptable(const DnnDescriptor& configuration, const DnnRequest& request) {
  const DnnDescriptor engine =
      configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto notes = engine.get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviours = engine.get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE &&
            (request.dtype != TENON_FLOAT32 || request.allows_tf32));
  };
  // An engine without tensor cores may add the bias in a pass of its own, after rounding.
  const bool rounds_once = request.bias != DnnBias::fused ||
                           (request.dtype != TENON_FLOAT16 && request.dtype != TENON_BFLOAT16) ||
                           std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) != 0;
  // Compiling at run time would hold up each new shape.
  return std::ranges::all_of(notes, is_harmless) && rounds_once &&
         std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         !is_winograd(engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX), request);
}

/// The best first.
std::vector<DnnDescriptor> suggestions(const Dnn& dnn, const DnnDescriptor& graph,
                                       cudnnBackendHeurMode_t mode) {
  DnnDescriptor heuristics(dnn, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  if (!heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
           .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
           .try_to_finalize()) {
    return {};
  }
  return heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                        kMostSuggestions);
}

}  // namespace

std::optional<DnnPlan> DnnPlan::choose(const Dnn& dnn, cudnnHandle_t handle,
                                       const DnnConvolution& shapes, const DnnRequest& request) {
  std::vector<DnnDescriptor> operations = GraphBuilder(dnn, shapes, request).operations();
  DnnDescriptor graph(dnn, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (!std::ranges::all_of(operations, &DnnDescriptor::try_to_finalize) ||
      !graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
           .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
           .try_to_finalize()) {
    return std::nullopt;
  }
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // The last resorts for a fused bias are slower than another way of adding it.
    if (mode == CUDNN_HEUR_MODE_FALLBACK && request.bias == DnnBias::fused) {
      break;
    }
    for (const DnnDescriptor& configuration : suggestions(dnn, graph, mode)) {
      DnnDescriptor plan(dnn, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      if (is_acceptable(configuration, request) &&
          plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
              .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
              .try_to_finalize()) {
        const int64_t bytes = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
        if (bytes <= kMostWorkspace) {
          return DnnPlan(plan, request, bytes);
        }
      }
    }
  }
  return std::nullopt;
}

void DnnPlan::run(const Dnn& dnn, cudnnHandle_t handle, const DnnAddresses& addresses) const {
  static constexpr int64_t kIds[] = {kX, kWeight, kY, kBias};
  void* const operands[] = {addresses.x, addresses.weight, addresses.y, addresses.bias};
  const size_t count = request_.bias == DnnBias::fused ? 4 : 3;
  DnnDescriptor pack(dnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, kIds)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
           static_cast<const void*>(operands))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, addresses.workspace)
      .finalized();
  dnn.check(dnn.BackendExecute(handle, plan_.native(), pack.native()));
}

}  // namespace tenon::gpu
