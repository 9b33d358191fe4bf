// oneDNN primitives as plans: any operand layout and dtype, on several threads at once.
#pragma once

#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <span>
#include <vector>

#include "base/threads.hpp"
#include "base/view.hpp"

namespace tenon_cpu {

const dnnl::engine& engine();

// Strict arithmetic, and scratch memory from the caller, which lets threads share a primitive.
dnnl::primitive_attr attributes();

// The dtypes in which oneDNN may compute for `dtype`, the best first. None for float64, which it
// lacks, or for integers, which it saturates.
std::vector<uint32_t> compute_dtypes(uint32_t dtype);

// Without these instructions, oneDNN saturates the sum of each two int8 products in 16 bits.
bool has_vnni();

dnnl::memory::desc describe(const View& layout);
dnnl::memory::desc describe(const View& shape, uint32_t dtype, dnnl::memory::format_tag format);

// False if oneDNN has no implementation, or only its reference code, which is far slower than ours.
bool is_optimised(const dnnl::primitive_desc_base& descriptor);

// A primitive, and the copies that bring operands to and from the layouts that it wants.
class Primitive {
 public:
  struct Operand {
    int id;       // DNNL_ARG_*
    View layout;  // with the primitive's dimensions
  };

  // The last operand is the output. They are computed on in `dtype`.
  Primitive(const dnnl::primitive_desc_base& descriptor, uint32_t dtype,
            std::span<const Operand> operands);

  // `operands` have the layouts that the constructor saw.
  void run(const TenonCall& call, std::span<const Operand> operands) const;

 private:
  struct Step {
    dnnl::primitive primitive;
    dnnl::memory::desc scratchpad;
  };

  // From the operand, through `staging` by our copy, through `reorder`, to what the primitive
  // wants. Either step may be absent.
  struct Route {
    std::optional<View> staging;
    std::optional<Step> reorder;
    dnnl::memory::desc plain;
    dnnl::memory::desc wanted;
  };

  class Execution;

  static Route route(const View& layout, const dnnl::memory::desc& wanted, uint32_t dtype,
                     bool is_output);

  Step step_;
  std::vector<Route> routes_;
};

// Gives nothing where oneDNN cannot do the job well.
using MakePrimitive = std::optional<Primitive> (*)(const TenonCall& call);

// What `prepare` makes.
class Plan {
 public:
  // `multiplications` decides how many threads pay.
  Plan(const TenonCall& call, MakePrimitive make, int64_t multiplications);

  // False, having done nothing, if there is no primitive.
  bool run(const TenonCall& call, std::span<const Primitive::Operand> operands) const;

 private:
  MakePrimitive make_;
  int threads_;
  std::optional<Primitive> primitive_;
};

template <Plan (*make_plan)(const TenonCall&)>
void add_planned_kernel(KernelList& kernels, uint32_t op, TenonDTypes dtypes,
                        TenonStatus (*run)(const TenonCall*)) {
  TenonKernel& kernel = add_kernel(kernels, op, dtypes, run);
  kernel.prepare = [](const TenonCall* call, void** plan) -> TenonStatus {
    try {
      *plan = new Plan(make_plan(*call));
      return TENON_OK;
    } catch (...) {
      return status_of_exception();
    }
  };
  kernel.release_plan = [](TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); };
}

}  // namespace tenon_cpu
