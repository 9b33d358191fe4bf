// The kernels. Tenon has checked the shapes, broadcast the inputs and allocated the outputs.
// `tenon ops --describe OP` prints an op's contract, and a skeleton to paste here.
#include "kernels.hpp"

#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/kernel.hpp>

#include "stream.hpp"

namespace {

namespace sdk = tenon::sdk;

// With `copy` for any strides, Tenon can adapt every call to a kernel that takes fewer layouts,
// and compute 16-bit floats with a kernel for float32.
void copy_kernel(const sdk::Arguments& args) {
  const std::array views = {args.input_view(0), args.output_view(0)};
  sdk::for_each_run(views, INT64_MAX, [](const std::array<sdk::Line, 2>& lines) {
    const sdk::Line x = lines[0];
    const sdk::Line out = lines[1];
    sdk::dispatch(x.dtype, [&]<class From>(From) {
      sdk::dispatch(out.dtype, [&]<class To>(To) {
        // Within one dtype the bits stay, but a bool becomes 0 or 1.
        constexpr bool kMoves = std::is_same_v<From, To> && !std::is_same_v<To, sdk::Bool>;
        for (int64_t i = 0; i < out.size; ++i) {
          if constexpr (kMoves) {
            out.at<To>(i) = x.at<To>(i);
          } else {
            out.at<To>(i) = sdk::convert<To>(x.at<From>(i));
          }
        }
      });
    });
  });
}

void fill_kernel(const sdk::Arguments& args) {
  sdk::dispatch(args.dtype(), [&]<class T>(T) {
    const auto out = args.output<T>(0);
    const T value = args.attr<T>(TENON_FILL_VALUE);
    for (int64_t i = 0, count = out.numel(); i < count; ++i) {
      out[i] = value;
    }
  });
}

void add_kernel(const sdk::Arguments& args) {
  sdk::elementwise<TENON_DTYPES_FLOAT>(args, [](auto a, auto b) { return a + b; });
}

void mul_kernel(const sdk::Arguments& args) {
  sdk::elementwise<TENON_DTYPES_FLOAT>(args, [](auto a, auto b) { return a * b; });
}

// New kernels go here.

template <auto kernel>
void submit_kernel(const TenonCall* call) {
  submit(call->stream, call->op_name, [args = sdk::Arguments(*call)] { kernel(args); });
}

template <auto kernel>
TenonStatus launch(const TenonCall* call) {
  return sdk::guarded<submit_kernel<kernel>>(call);
}

// Tenon gives a kernel only what its entry declares, and conformance tries all of that.
constexpr TenonKernel kKernels[] = {
    {TENON_KERNEL(TENON_OP_COPY, TENON_DTYPES_ALL, launch<copy_kernel>),
     .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_FILL, TENON_DTYPES_ALL, launch<fill_kernel>),
     .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPES_FLOAT, launch<add_kernel>),
     .layout = TENON_LAYOUT_STRIDED, .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS},
    {TENON_KERNEL(TENON_OP_MUL, TENON_DTYPES_FLOAT, launch<mul_kernel>),
     .layout = TENON_LAYOUT_STRIDED, .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS},
    // New entries go here.
};

}  // namespace

std::span<const TenonKernel> kernel_table() { return kKernels; }
