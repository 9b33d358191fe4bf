// The host's side of <tenon/extensions/compile.h>.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "schedule/schedule.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// The plugin's table in this version's shape, or null if it has none.
const TenonCompileTable* compile_table(const Plugin& plugin);
/// For an open device of a plugin that has the table.
Target target_of(const Plugin& plugin, TenonDevice* device);

/// A schedule whose kernels a plugin has compiled.
class CompiledSchedule {
 public:
  CompiledSchedule(DeviceState& device, Schedule schedule,
                   std::vector<std::shared_ptr<void>> handles);

  /// `arrays` are the formula's, each of one dimension. `name` lives for good.
  void run(std::span<const Tensor> arrays, const char* name) const;
  const Schedule& schedule() const { return schedule_; }

 private:
  DeviceState& device_;
  TenonStatus (*run_)(const TenonCall* call);
  Schedule schedule_;
  std::vector<std::shared_ptr<void>> handles_;
};

struct Compilation {
  /// Null where the plugin declined.
  std::vector<std::shared_ptr<const CompiledSchedule>> schedules;
  std::string declined_because;
};

/// The device's plugin has the table. It sees each distinct kernel once, and not at all while an
/// earlier schedule that has it is alive.
Compilation compile_schedules(DeviceState& device, std::vector<Schedule> schedules);

}  // namespace tenon::detail
