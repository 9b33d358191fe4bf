#include "dispatch/launch.hpp"

#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local uint64_t declines = 0;

}  // namespace

const TenonTensor* NumberDescriptor::describe(Scalar value, DType dtype,
                                              const TenonTensor& output) {
  static constexpr std::array<int64_t, kMaxRank> kNoStrides{};
  store_element(value, dtype, &element_);
  descriptor_ = {.struct_size = sizeof(TenonTensor),
                 .flags = TENON_TENSOR_SCALAR,
                 .dtype = static_cast<uint16_t>(dtype),
                 .dl = {.data = &element_,
                        .device = {kDLCPU, 0},
                        .ndim = output.dl.ndim,
                        .dtype = to_dlpack(dtype),
                        .shape = output.dl.shape,
                        .strides = const_cast<int64_t*>(kNoStrides.data()),
                        .byte_offset = 0},
                 .buffer_bytes = sizeof element_};
  return &descriptor_;
}

TenonStatus lend_workspace(const TenonCall* call, uint64_t bytes, void** buffer, uint64_t* offset) {
  Launch& state = *static_cast<Launch*>(call->host_data);
  try {
    const uint64_t sane = std::clamp<uint64_t>(bytes, 1, uint64_t{1} << 62);
    state.workspaces.push_front(state.device.allocator.allocate(sane, state.stream));
  } catch (const OutOfMemoryError& error) {
    return host_services.fail(TENON_OUT_OF_MEMORY, error.what());
  } catch (const std::exception& error) {
    return host_services.fail(TENON_FAILED, error.what());
  }
  *buffer = state.workspaces.front()->buffer;
  *offset = state.workspaces.front()->offset;
  return TENON_OK;
}

TenonStatus run_with_plan(const TenonKernel& kernel, TenonCall& call, const Job& job) {
  std::array<TenonAttr, kMaxAttrs> without_values;
  for (uint32_t i = 0; i < call.attr_count; ++i) {
    without_values[i] = (job.call.op.value_attrs >> i & 1) != 0 ? TenonAttr() : call.attrs[i];
  }
  TenonCall outline = call;
  outline.attrs = without_values.data();
  std::shared_ptr<void> plan;
  if (const TenonStatus status = job.device.plans.find(kernel, outline, plan); status != TENON_OK) {
    return status;
  }
  call.plan = plan.get();
  return kernel.run(&call);
}

void handle_failure(TenonStatus status, const Job& job) {
  if (status != TENON_DECLINED) {
    // What check_later blames is a message, which says more than the name of its piece.
    const std::string_view blamed = blamed_for(job.call.op);
    const bool is_message = blamed.find(' ') != std::string_view::npos;
    throw_failure(
        status, fmt::format("{} on {}", is_message ? blamed : job.call.op.name, job.device.label));
  }
  ++declines;
  Observer* const watching = observer();
  if (watching == nullptr && !logs(TENON_LOG_DEBUG)) {
    return;
  }
  const std::string reason = take_failure(status);
  log_line(TENON_LOG_DEBUG, fmt::format("{} declined {} in {}: {}", job.device.label,
                                        job.call.op.name, job.dtype, reason));
  if (watching != nullptr) {
    watching->declined(reason);
  }
  // The error of an op with no other route gives it too.
  host_services.fail(status, reason.c_str());
}

uint64_t decline_count() { return declines; }

void note_decline() { ++declines; }

}  // namespace tenon::detail
