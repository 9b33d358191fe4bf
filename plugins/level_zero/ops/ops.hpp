// The host's half of each kernel.
#pragma once

#include <tenon/sdk/view.hpp>

#include "host/stream.hpp"

namespace tenon::level_zero {

using sdk::View;

struct Call {
  explicit Call(const TenonCall& call)
      : raw(call), gpu(Device::of(call.device).gpu), stream(Stream::of(call.stream)) {}

  View input(int i) const { return View::of(*raw.inputs[i]); }
  View output(int i = 0) const { return View::of(*raw.outputs[i]); }
  int64_t attribute(int i) const { return raw.attrs[i].as.i; }

  /// The address of new workspace.
  void* scratch(uint64_t bytes) const {
    void* buffer = nullptr;
    uint64_t offset = 0;
    sdk::check(raw.workspace(&raw, bytes, &buffer, &offset));
    return static_cast<char*>(buffer) + offset;
  }

  /// Launches the kernel's module for `dtype`.
  template <class Arguments>
  void launch(const Kernel& kernel, uint32_t dtype, uint64_t groups, const Arguments& arguments,
              std::initializer_list<const void*> addresses) const {
    const Spirv code = !kernel.in_bits.empty()  ? kernel.in_bits
                       : dtype == TENON_FLOAT64 ? kernel.in_double
                       : sdk::is_float(dtype)   ? kernel.in_float
                                                : kernel.in_integer;
    stream.launch({kernel.name, code, groups, std::as_bytes(std::span(&arguments, 1)), addresses,
                   raw.op_name});
  }

  const TenonCall& raw;
  const Gpu& gpu;
  Stream& stream;
};

// elementwise.cpp
void copy(const Call& call);
void where(const Call& call);
void fill(const Call& call);
void generate(const Call& call);
void arithmetic(const Call& call);
void function(const Call& call);

// reductions.cpp
void reduce(const Call& call);
void scan(const Call& call);
void argmax(const Call& call);
/// For partial results, too. The dtypes may differ, if they are computed in the same one.
void reduce_into(const Call& call, const View& out, const View& x, int dim, uint32_t combiner);

// indexing.cpp
void gather(const Call& call);
void scatter(const Call& call);
void sort(const Call& call);

// products.cpp
void matmul(const Call& call);

}  // namespace tenon::level_zero
