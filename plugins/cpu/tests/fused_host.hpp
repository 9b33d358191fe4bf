// Writes fused kernels step by step, and runs them through the plugin's compile extension.
#pragma once

#include <stdlib.h>
#include <tenon/extensions/compile.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "raw_host.hpp"

namespace tenon_cpu::test {

constexpr uint32_t parallel = TENON_LOOP_PARALLEL;
constexpr uint32_t vector = TENON_LOOP_VECTOR;

inline const TenonCompileTable& compile_table() {
  return *reinterpret_cast<const TenonCompileTable*>(plugin().extensions[0]);
}

// Sets a variable, or with null unsets it, for its own lifetime.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) {
      old_ = old;
    }
    set(value);
  }
  Setting(const Setting&) = delete;
  ~Setting() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) const { value ? setenv(name_, value, 1) : unsetenv(name_); }

  const char* name_;
  std::optional<std::string> old_;
};

// Each method adds a step, and gives its number. The dtypes of the operands come first.
class Steps {
 public:
  Steps(const std::vector<uint32_t>& inputs, const std::vector<uint32_t>& outputs)
      : input_count_(inputs.size()) {
    for (const auto& dtypes : {inputs, outputs}) {
      for (const uint32_t dtype : dtypes) {
        operands_.push_back({sizeof(TenonFusedOperand), dtype, 1});
      }
    }
  }

  int loop(int64_t count, uint32_t flags) {
    const int index = add({.kind = TENON_STEP_LOOP, .flags = flags, .count = count});
    counts_.push_back(count);
    return index;
  }
  void end() {
    counts_.pop_back();
    add({.kind = TENON_STEP_END});
  }
  int constant(uint32_t dtype, double value) {
    return add({.kind = TENON_STEP_CONSTANT,
                .dtype = dtype,
                .value = {TENON_ATTR_FLOAT, 0, {.f = value}}});
  }
  int position(uint32_t dtype, std::vector<int64_t> strides, int64_t offset = 0) {
    return add({.kind = TENON_STEP_POSITION, .dtype = dtype, .offset = offset}, std::move(strides));
  }
  int load(uint32_t operand, std::vector<int64_t> strides, int64_t offset = 0) {
    const uint32_t dtype = operands_[operand].dtype;
    return add({.kind = TENON_STEP_LOAD, .dtype = dtype, .operand = operand, .offset = offset},
               std::move(strides));
  }
  void store(uint32_t operand, int value, std::vector<int64_t> strides, int64_t offset = 0) {
    add({.kind = TENON_STEP_STORE, .operand = operand, .offset = offset}, std::move(strides),
        {value});
  }
  int apply(uint32_t op, const std::vector<int>& args) {
    return add({.kind = TENON_STEP_APPLY, .dtype = steps_[args.back()].dtype, .op = op}, {}, args);
  }
  int cast(int value, uint32_t dtype) {
    return add({.kind = TENON_STEP_APPLY, .dtype = dtype, .op = TENON_OP_COPY}, {}, {value});
  }
  int reduce(uint32_t combiner, int value, int loop) {
    return add({.kind = TENON_STEP_REDUCE, .dtype = steps_[value].dtype, .op = combiner}, {},
               {value, loop});
  }
  int recall(int value) {
    return add({.kind = TENON_STEP_RECALL, .dtype = steps_[value].dtype}, {}, {value});
  }

  // Ends the loops that are open. It points into this object.
  const TenonFusedKernel* kernel() {
    while (!counts_.empty()) {
      end();
    }
    step_pointers_.clear();
    operand_pointers_.clear();
    for (size_t i = 0; i < steps_.size(); ++i) {
      steps_[i].strides = strides_[i].data();
      step_pointers_.push_back(&steps_[i]);
    }
    for (const TenonFusedOperand& operand : operands_) {
      operand_pointers_.push_back(&operand);
    }
    kernel_ = {sizeof kernel_,
               input_count_,
               uint32_t(operands_.size() - input_count_),
               uint32_t(steps_.size()),
               operand_pointers_.data(),
               step_pointers_.data()};
    return &kernel_;
  }

 private:
  int add(TenonStep step, std::vector<int64_t> strides = {}, const std::vector<int>& args = {}) {
    step.struct_size = sizeof step;
    step.depth = counts_.size();
    std::ranges::fill(step.args, -1);
    std::ranges::copy(args, step.args);
    if (step.kind == TENON_STEP_LOAD || step.kind == TENON_STEP_STORE) {
      int64_t last = step.offset;
      for (size_t d = 0; d < counts_.size(); ++d) {
        last += std::max<int64_t>(strides[d], 0) * (counts_[d] - 1);
      }
      operands_[step.operand].length = std::max(operands_[step.operand].length, last + 1);
    }
    steps_.push_back(step);
    strides_.push_back(std::move(strides));
    return static_cast<int>(steps_.size()) - 1;
  }

  uint32_t input_count_;
  std::vector<TenonFusedOperand> operands_;
  std::vector<TenonStep> steps_;
  std::vector<std::vector<int64_t>> strides_;
  std::vector<int64_t> counts_;  // of the open loops
  std::vector<const TenonFusedOperand*> operand_pointers_;
  std::vector<const TenonStep*> step_pointers_;
  TenonFusedKernel kernel_{};
};

// Throws the plugin's reason if it compiles none.
class Compiled {
 public:
  explicit Compiled(Steps steps) : Compiled(std::vector{std::move(steps)}) {}
  explicit Compiled(std::vector<Steps> list) : list_(std::move(list)), handles_(list_.size()) {
    for (Steps& steps : list_) {
      kernels_.push_back(steps.kernel());
    }
    check(compile_table().compile(nullptr, kernels_.size(), kernels_.data(), handles_.data()));
  }
  Compiled(const Compiled&) = delete;
  ~Compiled() {
    for (void* handle : handles_) {
      if (handle != nullptr) {
        compile_table().release(nullptr, handle);
      }
    }
  }

  bool has(size_t index) const { return handles_[index] != nullptr; }

  void run(const std::vector<const void*>& operands, size_t index = 0) const {
    const TenonFusedKernel& kernel = *kernels_[index];
    std::deque<TenonTensor> tensors;
    std::vector<const TenonTensor*> pointers;
    for (const void* data : operands) {
      pointers.push_back(&tensors.emplace_back(
          TenonTensor{sizeof(TenonTensor), 0, 0, {.data = const_cast<void*>(data), .ndim = 1}}));
    }
    Blocks blocks;
    const TenonCall call = {.struct_size = sizeof call,
                            .input_count = kernel.input_count,
                            .output_count = kernel.output_count,
                            .inputs = pointers.data(),
                            .outputs = pointers.data() + kernel.input_count,
                            .host = &host,
                            .plan = handles_[index],
                            .workspace = workspace,
                            .host_data = &blocks};
    check(compile_table().run(&call));
  }

 private:
  std::vector<Steps> list_;
  std::vector<const TenonFusedKernel*> kernels_;
  std::vector<void*> handles_;
};

}  // namespace tenon_cpu::test
