#include "products/onednn.hpp"

#include <string>

namespace tenon_cpu {
namespace {

using dnnl::memory;

// How many multiplications in a product take as long as one unit of work_per_thread.
constexpr int64_t multiplications_per_unit = 8;

memory::data_type data_type(uint32_t dtype) {
  return dtype == TENON_FLOAT32    ? memory::data_type::f32
         : dtype == TENON_BFLOAT16 ? memory::data_type::bf16
                                   : memory::data_type::f16;
}

memory::dims sizes_of(const View& view) {
  memory::dims sizes(view.rank);
  for (int d = 0; d < view.rank; ++d) {
    sizes[d] = view.dims[d].size;
  }
  return sizes;
}

bool has(dnnl::cpu_isa wanted) {
  const auto bits = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

// The layout of `shape` that `desc` describes, unless it is blocked.
std::optional<View> as_strided(const memory::desc& desc, View shape, uint32_t dtype) {
  if (desc.get_format_kind() != memory::format_kind::blocked || desc.get_inner_nblks() != 0 ||
      desc.get_padded_dims() != desc.get_dims()) {
    return std::nullopt;
  }
  const memory::dims strides = desc.get_strides();
  shape.dtype = dtype;
  for (int d = 0; d < shape.rank; ++d) {
    shape.dims[d].stride = strides[d];
  }
  return shape;
}

// Keeps oneDNN's status, which the handler of last resort would lose.
template <class Function>
void calling_onednn(const Function& function) {
  try {
    function();
  } catch (const dnnl::error& error) {
    const std::string message = std::string("oneDNN: ") + error.what();
    fail(error.status == dnnl_out_of_memory ? TENON_OUT_OF_MEMORY : TENON_FAILED, message.c_str());
  }
}

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed: plans may be released while the process exits.
  static const auto& cpu = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_fpmath_mode(dnnl::fpmath_mode::strict);
  result.set_deterministic(true);
  return result;
}

std::vector<uint32_t> compute_dtypes(uint32_t dtype) {
  // Where oneDNN only emulates a 16-bit float, float32 is faster.
  if ((dtype == TENON_BFLOAT16 && has(dnnl::cpu_isa::avx512_core_bf16)) ||
      (dtype == TENON_FLOAT16 && has(dnnl::cpu_isa::avx512_core_fp16))) {
    return {dtype, TENON_FLOAT32};
  }
  if (dtype == TENON_FLOAT32 || dtype == TENON_BFLOAT16 || dtype == TENON_FLOAT16) {
    return {TENON_FLOAT32};
  }
  return {};
}

bool has_vnni() { return has(dnnl::cpu_isa::avx512_core_vnni) || has(dnnl::cpu_isa::avx2_vnni); }

memory::desc describe(const View& layout) {
  memory::dims strides(layout.rank);
  for (int d = 0; d < layout.rank; ++d) {
    strides[d] = layout.dims[d].stride;
  }
  return {sizes_of(layout), data_type(layout.dtype), strides};
}

memory::desc describe(const View& shape, uint32_t dtype, memory::format_tag format) {
  return {sizes_of(shape), data_type(dtype), format};
}

bool is_optimised(const dnnl::primitive_desc_base& descriptor) {
  return descriptor &&
         std::string_view(descriptor.impl_info_str()).find("ref") == std::string::npos;
}

// The objects of one run. Steps run one after another.
class Primitive::Execution {
 public:
  explicit Execution(const TenonCall& call) : call_(call), stream_(engine()) {}

  void bind(int id, const memory::desc& desc, void* data) {
    memories_[count_] = memory(desc, engine(), data);
    arguments_[count_] = {id, memories_[count_].get()};
    ++count_;
  }

  void run(const Step& step) {
    if (const size_t bytes = step.scratchpad.get_size()) {
      bind(DNNL_ARG_SCRATCHPAD, step.scratchpad, workspace(call_, bytes));
    }
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(step.primitive.get(), stream_.get(), count_, arguments_),
        "could not execute a primitive");
    stream_.wait();
    count_ = 0;
  }

  void reorder(const Step& step, const memory::desc& from, void* source, const memory::desc& to,
               void* target) {
    bind(DNNL_ARG_FROM, from, source);
    bind(DNNL_ARG_TO, to, target);
    run(step);
  }

 private:
  const TenonCall& call_;
  dnnl::stream stream_;
  memory memories_[5];
  dnnl_exec_arg_t arguments_[5];
  int count_ = 0;
};

Primitive::Route Primitive::route(const View& layout, const memory::desc& wanted, uint32_t dtype,
                                  bool is_output) {
  const std::optional<View> strided = as_strided(wanted, layout, dtype);
  const View plain = strided ? *strided : layout.contiguous_at(nullptr, dtype);
  Route route{.plain = strided ? wanted : describe(plain), .wanted = wanted};
  if (!same_layout(layout, plain)) {
    route.staging = plain;
  }
  if (!strided) {
    const dnnl::reorder::primitive_desc descriptor(engine(), is_output ? wanted : route.plain,
                                                   engine(), is_output ? route.plain : wanted,
                                                   attributes());
    route.reorder = Step{dnnl::reorder(descriptor), descriptor.scratchpad_desc()};
  }
  return route;
}

Primitive::Primitive(const dnnl::primitive_desc_base& descriptor, uint32_t dtype,
                     std::span<const Operand> operands)
    : step_{dnnl::primitive(descriptor.get()), descriptor.scratchpad_desc()} {
  host->log(TENON_LOG_DEBUG, (std::string("oneDNN chose ") + descriptor.impl_info_str()).c_str());
  for (const Operand& operand : operands) {
    routes_.push_back(route(operand.layout,
                            descriptor.query_md(dnnl::query::exec_arg_md, operand.id), dtype,
                            &operand == &operands.back()));
  }
}

void Primitive::run(const TenonCall& call, std::span<const Operand> operands) const {
  const size_t last = operands.size() - 1;
  Execution execution(call);
  View plain[4];
  void* wanted[4];
  for (size_t i = 0; i <= last; ++i) {
    const Route& route = routes_[i];
    plain[i] = route.staging.value_or(operands[i].layout);
    if (route.staging) {
      plain[i].data = workspace(call, route.plain.get_size());
      if (i != last) {
        copy(plain[i], operands[i].layout);
      }
    }
    wanted[i] = route.reorder ? workspace(call, route.wanted.get_size()) : plain[i].data;
    if (route.reorder && i != last) {
      execution.reorder(*route.reorder, route.plain, plain[i].data, route.wanted, wanted[i]);
    }
  }
  for (size_t i = 0; i <= last; ++i) {
    execution.bind(operands[i].id, routes_[i].wanted, wanted[i]);
  }
  execution.run(step_);

  const Route& route = routes_[last];
  if (route.reorder) {
    execution.reorder(*route.reorder, route.wanted, wanted[last], route.plain, plain[last].data);
  }
  if (route.staging) {
    copy(operands[last].layout, plain[last]);
  }
}

Plan::Plan(const TenonCall& call, MakePrimitive make, int64_t multiplications)
    : make_(make), threads_(threads_for(INT64_MAX, multiplications / multiplications_per_unit)) {
  const ThreadLimit limit(threads_);
  calling_onednn([&] { primitive_ = make(call); });
}

bool Plan::run(const TenonCall& call, std::span<const Primitive::Operand> operands) const {
  if (!primitive_) {
    return false;
  }
  // Inside the program's own parallel region oneDNN gets one thread, and some primitives are wrong
  // with fewer than they were made for. oneDNN's own cache makes this second plan cheap.
  if (threads_ > 1 && available_threads() < threads_) {
    return Plan(call, make_, 0).run(call, operands);
  }
  const ThreadLimit limit(threads_);
  calling_onednn([&] { primitive_->run(call, operands); });
  return true;
}

}  // namespace tenon_cpu
