// Kernels that are written with the SDK's helpers, and queued.
#pragma once

#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/kernel.hpp>

#include "stream.hpp"

namespace queued {

namespace sdk = tenon::sdk;

constexpr TenonDTypes kInt32 = TENON_DTYPE(TENON_INT32);
constexpr TenonDTypes kFloat32 = TENON_DTYPE(TENON_FLOAT32);
constexpr TenonDTypes kNumbers = kInt32 | kFloat32 | TENON_DTYPE(TENON_BFLOAT16);

inline void copy(const sdk::Arguments& args) {
  const std::array views{args.output_view(0), args.input_view(0)};
  sdk::dispatch_among<kNumbers>(args.dtype(), [&]<class To>(To) {
    sdk::dispatch_among<kNumbers>(views[1].dtype, [&]<class From>(From) {
      sdk::for_each_run(views, 256, [](const std::array<sdk::Line, 2>& lines) {
        for (int64_t i = 0; i < lines[0].size; ++i) {
          if constexpr (std::is_same_v<To, From>) {
            lines[0].at<To>(i) = lines[1].at<From>(i);
          } else {
            lines[0].at<To>(i) = sdk::convert<To>(lines[1].at<From>(i));
          }
        }
      });
    });
  });
}

inline void add(const sdk::Arguments& args) {
  sdk::elementwise<kNumbers>(args, [](auto a, auto b) { return sdk::add(a, b); });
}

inline void less(const sdk::Arguments& args) {
  sdk::elementwise<kFloat32>(args, [](auto a, auto b) { return a < b; });
}

inline void on_integers(const sdk::Arguments& args) {
  sdk::elementwise<kInt32>(args, [op = args.op()](int32_t a, int32_t b) {
    // clang-format off
    switch (op) {
      case TENON_OP_SUB:         return sdk::sub(a, b);
      case TENON_OP_MUL:         return sdk::mul(a, b);
      case TENON_OP_DIV:         return sdk::div(a, b);
      case TENON_OP_FMOD:        return sdk::fmod(a, b);
      case TENON_OP_POW:         return sdk::pow(a, b);
      case TENON_OP_SHIFT_LEFT:  return sdk::shift_left(a, b);
      case TENON_OP_SHIFT_RIGHT: return sdk::shift_right(a, b);
      case TENON_OP_MAXIMUM:     return sdk::maximum(a, b);
      default:                   return sdk::minimum(a, b);
    }
    // clang-format on
  });
}

inline void reduce(const sdk::Arguments& args) {
  const std::array views{args.input_view(0), args.output_view(0)};
  sdk::dispatch_among<kNumbers>(args.dtype(), [&]<class T>(T) {
    sdk::for_each_line(views, args.attr<int>(TENON_REDUCE_DIM), [&](const auto& lines) {
      const sdk::Line &x = lines[0], &out = lines[1];
      sdk::Wide<T> total = sdk::widen(x.at<T>(0));
      for (int64_t i = 1; i < x.size; ++i) {
        total = sdk::combine(args.attr<int>(TENON_REDUCE_COMBINER), total, sdk::widen(x.at<T>(i)));
      }
      out.at<T>(0) = sdk::convert<T>(total);
    });
  });
}

/// Its entry takes contiguous operands.
inline void gather(const sdk::Arguments& args) {
  const sdk::Array<const float> x = args.input<float>(0);
  const sdk::Array<const int64_t> index = args.input<int64_t>(1);
  const sdk::Array<float> out = args.output<float>(0);
  const int dim = args.attr<int>(TENON_GATHER_DIM);
  const int64_t inner = args.output_view(0).numel(dim + 1);
  for (int64_t i = 0; i < out.numel(); ++i) {
    if (index[i] < 0 || index[i] >= x.size(dim)) {
      throw sdk::Failure(TENON_BAD_INDEX, "an index is out of range");
    }
    out[i] = x.data()[(i / inner / out.size(dim) * x.size(dim) + index[i]) * inner + i % inner];
  }
}

using Body = void (*)(const sdk::Arguments&);

inline void launch(const TenonCall* call) {
  call->stream->enqueue(call->op_name, [body = reinterpret_cast<Body>(call->user_data),
                                        args = sdk::Arguments(*call)] { body(args); });
}

inline TenonKernel entry(uint32_t op, TenonDTypes dtypes, Body body,
                         uint32_t flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS,
                         uint32_t layout = TENON_LAYOUT_STRIDED) {
  return {TENON_KERNEL(op, dtypes, sdk::guarded<launch>), .layout = layout, .flags = flags,
          .user_data = reinterpret_cast<void*>(body)};
}

inline const TenonKernel kKernels[] = {
    entry(TENON_OP_COPY, kNumbers, copy, 0),
    entry(TENON_OP_ADD, kNumbers, add),
    entry(TENON_OP_LT, kFloat32, less, 0, TENON_LAYOUT_DENSE),
    entry(TENON_OP_SUB, kInt32, on_integers),
    entry(TENON_OP_MUL, kInt32, on_integers),
    entry(TENON_OP_DIV, kInt32, on_integers),
    entry(TENON_OP_FMOD, kInt32, on_integers),
    entry(TENON_OP_POW, kInt32, on_integers),
    entry(TENON_OP_SHIFT_LEFT, kInt32, on_integers),
    entry(TENON_OP_SHIFT_RIGHT, kInt32, on_integers),
    entry(TENON_OP_MAXIMUM, kInt32, on_integers),
    entry(TENON_OP_MINIMUM, kInt32, on_integers),
    entry(TENON_OP_REDUCE, kNumbers, reduce, 0),
    entry(TENON_OP_GATHER, kFloat32, gather, 0, TENON_LAYOUT_CONTIGUOUS),
};

}  // namespace queued
