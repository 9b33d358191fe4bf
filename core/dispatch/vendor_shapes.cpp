#include "dispatch/vendor_shapes.hpp"

#include "dispatch/declared_op.hpp"
#include "runtime/host_services.hpp"

namespace tenon::detail {
namespace {

TenonShape shape_of(IntArrayRef sizes) {
  TenonShape shape{.rank = std::ssize(sizes)};
  std::ranges::copy(sizes, shape.sizes);
  return shape;
}

void ask_plugin(const DeclaredOp& op, const Call& call, Inferred& result) {
  std::array<TenonShape, kMaxInputs + kMaxOutputs> shapes;
  std::array<const TenonShape*, kMaxInputs> inputs{};
  std::array<TenonShape*, kMaxOutputs> outputs{};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined()) {
      inputs[i] = &(shapes[i] = shape_of(call.in(i).sizes()));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    outputs[i] = &(shapes[kMaxInputs + i] = shape_of(result.shapes[i]));
  }
  const TenonShapeCall question{.struct_size = sizeof question,
                                .op = op.id,
                                .dtype = static_cast<uint32_t>(result.dtype),
                                .input_count = static_cast<uint32_t>(call.inputs.size()),
                                .output_count = static_cast<uint32_t>(call.outputs.size()),
                                .attr_count = static_cast<uint32_t>(call.attrs.size()),
                                .inputs = inputs.data(),
                                .outputs = outputs.data(),
                                .attrs = reinterpret_cast<const TenonAttr*>(call.attrs.data()),
                                .host = &host_services,
                                .user_data = op.declared.user_data};
  if (const TenonStatus status = op.declared.shape(&question); status != TENON_OK) {
    throw_failure(status, op.name);
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const auto& [rank, sizes] = *outputs[i];
    if (rank < 0 || rank > TENON_MAX_RANK) {
      fail("{}: the plugin's shape rule gave {} a rank of {}", op.name, op.outputs[i].name, rank);
    }
    const IntArrayRef shape(sizes, rank);
    if (op.family == Family::elementwise
            ? shape != result.shapes[i]
            : std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      fail("{}: the plugin's shape rule gave {} the impossible shape {}", op.name,
           op.outputs[i].name, shape);
    }
    result.shapes[i] = shape;
  }
}

/// No kernel sees an empty operand, so the host has to know the result of a call that has one.
void check_empty_operands(const DeclaredOp& op, const Call& call, const Inferred& result) {
  const auto shapes = std::span(result.shapes).first(call.outputs.size());
  const auto is_empty = [](IntArrayRef shape) { return std::ranges::count(shape, 0) != 0; };
  if (std::ranges::all_of(shapes, is_empty)) {
    return;
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && call.in(i).numel() == 0) {
      if ((op.declared.flags & TENON_VENDOR_OP_ZERO_IF_EMPTY) == 0) {
        fail("{}: {} has no elements, and the plugin does not say what the result then is", op.name,
             op.inputs[i].name);
      }
      return;
    }
  }
  if (std::ranges::any_of(shapes, is_empty)) {
    fail("{}: only some of the outputs would have elements, which no kernel can be given", op.name);
  }
}

}  // namespace

void infer_vendor_shapes(const Call& call, Inferred& result) {
  const auto& op = static_cast<const DeclaredOp&>(call.op);
  if (op.family != Family::elementwise) {
    const auto first = std::ranges::find_if(call.inputs, [](TensorRef x) { return x->defined(); });
    std::ranges::fill(result.shapes, Dims((*first)->sizes()));
  }
  if (op.declared.shape != nullptr) {
    ask_plugin(op, call, result);
  }
  check_empty_operands(op, call, result);
}

}  // namespace tenon::detail
