// Elementwise ops and generators.
#include <cstring>

#include "ops/geometry.hpp"
#include "ops/ops.hpp"

namespace tenon::level_zero {
namespace {

/// A tensor, or a number that travels in the arguments. By default, an input that goes unread.
struct Source {
  View view;
  Input input = {.is_scalar = 1};
  const void* address = nullptr;
};

Source scalar(uint32_t dtype, const void* value) {
  Source source = {.input = {.dtype = dtype, .is_scalar = 1}};
  std::memcpy(&source.input.scalar, value, sdk::element_size(dtype));
  if (dtype == TENON_BOOL) {
    source.input.scalar = source.input.scalar != 0 ? 1 : 0;
  }
  return source;
}

Source source_of(const Call& call, uint32_t i) {
  if (i >= call.raw.input_count) {
    return {};
  }
  const TenonTensor* tensor = call.raw.inputs[i];
  if ((tensor->flags & TENON_TENSOR_SCALAR) != 0) {
    return scalar(tensor->dtype, tenon_data(tensor));
  }
  return {View::of(*tensor), {.dtype = tensor->dtype}, tenon_data(tensor)};
}

/// `dtype` chooses the module. `addresses` follow the output's.
void map(const Call& call, const Kernel& kernel, uint32_t dtype, const Source& a, const Source& b,
         const Source& c, auto... addresses) {
  const View out = call.output();
  const MapArguments arguments = {.walk = walk_of(out, {&out, &a.view, &b.view, &c.view}),
                                  .inputs = {a.input, b.input, c.input},
                                  .op = call.raw.op,
                                  .dtype = out.dtype};
  call.launch(kernel, dtype, divide_up(out.numel(), kGroupElements), arguments,
              {address_of(out), addresses...});
}

void move(const Call& call, const Source& condition, const Source& a, const Source& b) {
  map(call, spirv::move, call.raw.dtype, condition, a, b, condition.address, a.address, b.address);
}

void move(const Call& call, const Source& x) {
  const uint8_t yes = 1;
  move(call, scalar(TENON_BOOL, &yes), x, {});
}

}  // namespace

void copy(const Call& call) {
  const Source x = source_of(call, 0);
  if (x.input.dtype == call.raw.dtype) {
    move(call, x);
    return;
  }
  const bool doubles = x.input.dtype == TENON_FLOAT64 || call.raw.dtype == TENON_FLOAT64;
  map(call, spirv::cast, doubles ? TENON_FLOAT64 : TENON_FLOAT32, x, {}, {}, x.address);
}

void where(const Call& call) {
  move(call, source_of(call, 0), source_of(call, 1), source_of(call, 2));
}

void fill(const Call& call) {
  const TenonAttr& given = call.raw.attrs[TENON_FILL_VALUE];
  move(call, sdk::dispatch(call.raw.dtype, [&]<class T>(T) {
         const T value = given.kind == TENON_ATTR_FLOAT ? sdk::convert<T>(given.as.f)
                                                        : sdk::convert<T>(given.as.i);
         return scalar(call.raw.dtype, &value);
       }));
}

void arithmetic(const Call& call) {
  const Source a = source_of(call, 0);
  const Source b = source_of(call, 1);
  map(call, spirv::arithmetic, call.raw.dtype, a, b, {}, a.address, b.address, call.stream.claim(),
      call.stream.failure());
}

void function(const Call& call) {
  const Source a = source_of(call, 0);
  const Source b = source_of(call, 1);
  map(call, spirv::functions, call.raw.dtype, a, b, {}, a.address, b.address);
}

void generate(const Call& call) {
  const View out = call.output();
  GenerateArguments arguments = {.count = static_cast<uint64_t>(out.shape[0]),
                                 .stride = out.strides[0],
                                 .op = call.raw.op,
                                 .dtype = out.dtype};
  if (call.raw.op == TENON_OP_RANDOM_BITS) {
    arguments.seed = call.attribute(TENON_RANDOM_BITS_SEED);
    arguments.offset = call.attribute(TENON_RANDOM_BITS_OFFSET);
  }
  call.launch(spirv::generate, out.dtype, divide_up(out.shape[0], 4 * kGroupSize), arguments,
              {address_of(out)});
}

}  // namespace tenon::level_zero
