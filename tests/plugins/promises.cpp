#include "promises.hpp"

#include <algorithm>

#include "fixture.hpp"

namespace fixture {
namespace {

bool is_contiguous(const DLTensor& tensor) {
  int64_t expected = 1;
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    if (tensor.shape[d] != 1 && tensor.strides[d] != expected) {
      return false;
    }
    expected *= tensor.shape[d];
  }
  return true;
}

bool has_dtype(const DLTensor& tensor, uint32_t dtype) {
  constexpr DLDataType types[] = {
      {kDLBool, 8, 1}, {kDLUInt, 8, 1},   {kDLInt, 8, 1},     {kDLInt, 16, 1},   {kDLInt, 32, 1},
      {kDLInt, 64, 1}, {kDLFloat, 16, 1}, {kDLBfloat, 16, 1}, {kDLFloat, 32, 1}, {kDLFloat, 64, 1}};
  return dtype < std::size(types) && tensor.dtype.code == types[dtype].code &&
         tensor.dtype.bits == types[dtype].bits && tensor.dtype.lanes == 1;
}

void check_operand(const TenonTensor& tensor, const TenonKernel& kernel) {
  const DLTensor& dl = tensor.dl;
  const int max_rank = kernel.max_rank != 0 ? kernel.max_rank : TENON_MAX_RANK;
  require(tensor.struct_size >= sizeof(TenonTensor), "an operand's struct_size is too small");
  require((tensor.flags & TENON_TENSOR_SCALAR) == 0, "an operand is a scalar in host memory");
  require(has_dtype(dl, tensor.dtype), "an operand's dtype and dl.dtype differ");
  require(dl.ndim > 0, "an operand has no dimensions");
  require(dl.ndim <= max_rank, "an operand has more dimensions than max_rank");
  require(dl.strides != nullptr, "an operand has no strides");
  require(*std::min_element(dl.shape, dl.shape + dl.ndim) > 0, "an operand is empty");
  require(is_contiguous(dl) || kernel.layout == TENON_LAYOUT_STRIDED,
          "an operand is not contiguous");
  require(is_contiguous(dl) == ((tensor.flags & TENON_TENSOR_CONTIGUOUS) != 0),
          "an operand's TENON_TENSOR_CONTIGUOUS flag disagrees with its strides");
  require(dl.byte_offset % std::max<uint32_t>(kernel.alignment, dl.dtype.bits / 8) == 0,
          "an operand is misaligned");
  const Extent bytes = extent(tensor);
  require(bytes.begin >= 0 && static_cast<uint64_t>(bytes.end) <= tensor.buffer_bytes,
          "an operand reaches outside its buffer");
}

// Calls `visit` with the offset of each byte of each element.
void for_each_byte(const DLTensor& tensor, int dim, int64_t offset, auto visit) {
  const int64_t bytes = tensor.dtype.bits / 8;
  if (dim == tensor.ndim) {
    for (int64_t i = 0; i < bytes; ++i) {
      visit(offset + i);
    }
    return;
  }
  for (int64_t i = 0; i < tensor.shape[dim]; ++i) {
    for_each_byte(tensor, dim + 1, offset + i * tensor.strides[dim] * bytes, visit);
  }
}

// Exact, by marking bytes: it must not share the reasoning of the host's own analysis.
void check_overlap(const TenonTensor& output, std::vector<const TenonTensor*> others) {
  const Extent range = extent(output);
  std::erase_if(others, [&](const TenonTensor* other) {
    return other->dl.data != output.dl.data || extent(*other).end <= range.begin ||
           extent(*other).begin >= range.end;
  });
  if (others.empty() && is_contiguous(output.dl)) {
    return;
  }
  std::vector<bool> written(range.end - range.begin);
  for_each_byte(output.dl, 0, output.dl.byte_offset, [&](int64_t byte) {
    require(!written[byte - range.begin], "an output overlaps itself");
    written[byte - range.begin] = true;
  });
  for (const TenonTensor* other : others) {
    for_each_byte(other->dl, 0, other->dl.byte_offset, [&](int64_t byte) {
      require(byte < range.begin || byte >= range.end || !written[byte - range.begin],
              "an output overlaps another operand");
    });
  }
}

}  // namespace

void check_promises(const TenonCall& call, const TenonKernel& kernel, bool elementwise) {
  require(call.struct_size >= sizeof(TenonCall), "the call's struct_size is too small");
  require(call.op == kernel.op, "the call is for another op");
  require((kernel.dtypes & TENON_DTYPE(call.dtype)) != 0, "the call's dtype was not declared");
  std::vector<const TenonTensor*> earlier(call.inputs, call.inputs + call.input_count);
  for (const TenonTensor* input : earlier) {
    check_operand(*input, kernel);
    const DLTensor& out = call.outputs[0]->dl;
    require(!elementwise || std::equal(out.shape, out.shape + out.ndim, input->dl.shape,
                                       input->dl.shape + input->dl.ndim),
            "an input of an elementwise op does not have the output's shape");
  }
  for (const TenonTensor* output : std::span(call.outputs, call.output_count)) {
    check_operand(*output, kernel);
    check_overlap(*output, earlier);
    earlier.push_back(output);
  }
}

}  // namespace fixture
