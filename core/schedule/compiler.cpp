#include "schedule/compiler.hpp"

#include <deque>
#include <map>
#include <mutex>

#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/tables.hpp"
#include "schedule/handles.hpp"

namespace tenon::detail {
namespace {

constexpr uint32_t kFewestOperands = 4;

std::optional<TenonCompileTable> read_compile_table(const Plugin& plugin) {
  const auto table = read_extension<TenonCompileTable>(plugin, TENON_COMPILE_NAME,
                                                       offsetof(TenonCompileTable, release));
  if (table && (table->supports == nullptr || table->compile == nullptr || table->run == nullptr)) {
    fail("its {} table needs supports, compile and run", TENON_COMPILE_NAME);
  }
  return table;
}

struct CompilerRegistry {
  ProcessMutex mutex;
  std::map<const Plugin*, std::optional<TenonCompileTable>> tables;
  std::map<std::pair<const DeviceState*, std::string>, std::weak_ptr<void>> handles;
};

CompilerRegistry& compiler_registry() {
  static auto* const instance = new CompilerRegistry;
  return *instance;
}

/// A kernel as the plugin sees it. It points into the FusedKernel.
class AbiKernel {
 public:
  AbiKernel(const FusedKernel& kernel, const Schedule& schedule) {
    for (const auto* side : {&kernel.inputs, &kernel.outputs}) {
      for (const int32_t index : *side) {
        const Formula::Array& array = schedule.arrays[index];
        operand_list_.push_back(&operands_.emplace_back(
            sizeof(TenonFusedOperand), static_cast<uint32_t>(array.dtype), array.length));
      }
    }
    for (const FusedKernel::Step& step : kernel.steps) {
      TenonStep& fields = steps_.emplace_back(step.fields);
      fields.struct_size = sizeof(TenonStep);
      fields.strides = step.strides.empty() ? nullptr : step.strides.data();
      step_list_.push_back(&fields);
    }
    described_ = {.struct_size = sizeof(TenonFusedKernel),
                  .input_count = static_cast<uint32_t>(kernel.inputs.size()),
                  .output_count = static_cast<uint32_t>(kernel.outputs.size()),
                  .step_count = static_cast<uint32_t>(steps_.size()),
                  .operands = operand_list_.data(),
                  .steps = step_list_.data()};
  }
  AbiKernel(const AbiKernel&) = delete;
  AbiKernel& operator=(const AbiKernel&) = delete;

  const TenonFusedKernel* get() const { return &described_; }

 private:
  std::deque<TenonFusedOperand> operands_;
  std::deque<TenonStep> steps_;
  std::vector<const TenonFusedOperand*> operand_list_;
  std::vector<const TenonStep*> step_list_;
  TenonFusedKernel described_;
};

std::string identity_of(const FusedKernel& kernel, const Schedule& schedule) {
  std::string key = to_string(kernel);
  for (const auto* side : {&kernel.inputs, &kernel.outputs}) {
    for (const int32_t index : *side) {
      key += fmt::format(" {} {}", schedule.arrays[index].dtype, schedule.arrays[index].length);
    }
    key += ';';
  }
  return key;
}

/// The distinct kernels of some schedules, and their handles.
class KernelBatch {
 public:
  explicit KernelBatch(DeviceState& device) : device_(device) {}

  /// Where the kernel's handle will be.
  const std::shared_ptr<void>* add(const FusedKernel& kernel, const Schedule& schedule) {
    const auto [entry, is_new] = handles_.try_emplace(identity_of(kernel, schedule));
    if (is_new) {
      const std::scoped_lock lock(compiler_registry().mutex);
      const auto known = compiler_registry().handles.find({&device_, entry->first});
      entry->second = known == compiler_registry().handles.end() ? nullptr : known->second.lock();
    }
    if (is_new && !entry->second) {
      missing_.push_back(entry);
      kernel_list_.push_back(kernels_.emplace_back(kernel, schedule).get());
    }
    return &entry->second;
  }

  /// Returns the reason if the plugin declines any.
  std::string compile() {
    if (missing_.empty()) {
      return {};
    }
    const TenonCompileTable& table = *compile_table(device_.source);
    std::vector<void*> made(missing_.size(), nullptr);
    const TenonStatus status = table.compile(device_.handle, static_cast<uint32_t>(made.size()),
                                             kernel_list_.data(), made.data());
    if (status == TENON_DECLINED) {
      return take_failure(status);
    }
    device_.check(status, "compiling fused kernels");
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i] != nullptr) {
        missing_[i]->second = released_when_idle(device_, made[i], table.release);
      }
    }
    const std::scoped_lock lock(compiler_registry().mutex);
    std::erase_if(compiler_registry().handles,
                  [](const auto& entry) { return entry.second.expired(); });
    for (const auto& entry : missing_) {
      compiler_registry().handles[{&device_, entry->first}] = entry->second;
    }
    const auto left = std::ranges::count(made, nullptr);
    return left == 0 ? "" : fmt::format("it left {} of {} without a handle", left, made.size());
  }

 private:
  using Handles = std::map<std::string, std::shared_ptr<void>>;

  DeviceState& device_;
  Handles handles_;
  std::vector<Handles::iterator> missing_;
  std::deque<AbiKernel> kernels_;
  std::vector<const TenonFusedKernel*> kernel_list_;
};

}  // namespace

const TenonCompileTable* compile_table(const Plugin& plugin) {
  const std::scoped_lock lock(compiler_registry().mutex);
  auto& tables = compiler_registry().tables;
  auto found = tables.find(&plugin);
  if (found == tables.end()) {
    try {
      found = tables.emplace(&plugin, read_compile_table(plugin)).first;
    } catch (const Error& error) {
      fail<SetupError>("{}: {}", plugin.path.string(), error.what());
    }
  }
  return found->second ? &*found->second : nullptr;
}

Target target_of(const Plugin& plugin, TenonDevice* device) {
  TenonCompileLimits limits{.struct_size = sizeof limits};
  if (const auto ask = compile_table(plugin)->limits) {
    ask(device, &limits);
  }
  if (limits.max_operands != 0 && limits.max_operands < kFewestOperands) {
    fail<SetupError>("{}: its {} table takes {} operands; the least is {}", plugin.path.string(),
                     TENON_COMPILE_NAME, limits.max_operands, kFewestOperands);
  }
  return {limits.max_operands != 0 ? limits.max_operands : Target().max_operands,
          limits.max_recalled_bytes, std::max<uint64_t>(limits.parallelism, 1)};
}

CompiledSchedule::CompiledSchedule(DeviceState& device, Schedule schedule,
                                   std::vector<std::shared_ptr<void>> handles)
    : device_(device),
      run_(compile_table(device.source)->run),
      schedule_(std::move(schedule)),
      handles_(std::move(handles)) {}

void CompiledSchedule::run(std::span<const Tensor> arrays, const char* name) const {
  std::vector<Tensor> between;
  for (size_t i = arrays.size(); i < schedule_.arrays.size(); ++i) {
    between.push_back(allocate(device_, schedule_.arrays[i].dtype, {schedule_.arrays[i].length}));
  }
  std::vector<TensorRef> operands;
  for (size_t i = 0; i < handles_.size(); ++i) {
    const FusedKernel& kernel = schedule_.kernels[i];
    operands.clear();
    operands.reserve(kernel.inputs.size() + kernel.outputs.size());
    for (const auto* side : {&kernel.inputs, &kernel.outputs}) {
      for (const size_t index : *side) {
        operands.emplace_back(index < arrays.size() ? arrays[index]
                                                    : between[index - arrays.size()]);
      }
    }
    launch_handle(device_, run_, handles_[i].get(), operands, kernel.inputs.size(), name);
  }
}

Compilation compile_schedules(DeviceState& device, std::vector<Schedule> schedules) {
  KernelBatch batch(device);
  std::vector<std::vector<const std::shared_ptr<void>*>> places;
  for (const Schedule& schedule : schedules) {
    places.emplace_back();
    for (const FusedKernel& kernel : schedule.kernels) {
      places.back().push_back(batch.add(kernel, schedule));
    }
  }
  Compilation made{.declined_because = batch.compile()};
  for (size_t i = 0; i < schedules.size(); ++i) {
    std::vector<std::shared_ptr<void>> handles;
    for (const std::shared_ptr<void>* handle : places[i]) {
      handles.push_back(*handle);
    }
    made.schedules.push_back(std::ranges::count(handles, nullptr) != 0
                                 ? nullptr
                                 : std::make_shared<CompiledSchedule>(
                                       device, std::move(schedules[i]), std::move(handles)));
  }
  return made;
}

}  // namespace tenon::detail
