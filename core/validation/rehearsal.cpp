#include "validation/rehearsal.hpp"

#include <algorithm>
#include <cstring>

#include "numerics/judged_call.hpp"

namespace tenon::detail::validation {
namespace {

/// NaN in every floating-point dtype, and then a value that differs in every bit.
constexpr unsigned char kPoison = 0xff;
constexpr unsigned char kSecondPoison = 0;

bool is_filled(const unsigned char* element, int64_t bytes, unsigned char value) {
  return element[0] == value && std::count(element, element + bytes, value) == bytes;
}

/// The offset of the first element for which `test` holds.
template <class Test>
std::optional<int64_t> find_element(const std::vector<Range>& runs, int64_t bytes, Test test) {
  for (const Range run : runs) {
    for (int64_t offset = run.begin; offset < run.end; offset += bytes) {
      if (test(offset)) {
        return offset;
      }
    }
  }
  return std::nullopt;
}

/// The kernel is not to blame if the copies that show its work are wrong.
void check_copies(const StandIn& memory, const Image& image) {
  memory.write(image);
  if (memory.read().bytes != image.bytes) {
    plugin_broke("ALLOC-5", "`download` does not give the {} bytes that `upload` was given",
                 image.range.size());
  }
}

void check_workspace(const StandIn& memory, int64_t bytes) {
  const Image start = memory.guards();
  const Image now = memory.read();
  for (const Range guard : {Range{start.range.begin, 0}, Range{bytes, start.range.end}}) {
    if (const std::optional<int64_t> offset = now.difference(start, guard)) {
      check_copies(memory, start);
      plugin_broke("KERNEL-3", "it wrote byte {} of a workspace of {} bytes", *offset, bytes);
    }
  }
}

}  // namespace

std::string Rehearsal::Operand::element_at(int64_t offset) const {
  const int64_t bytes = element_bytes(tensor);
  const int64_t distance = (offset & -bytes) - static_cast<int64_t>(tensor.dl.byte_offset);
  return fmt::format("{}[{}]", name, distance / bytes);
}

Image Rehearsal::Operand::read(const KernelCall& launch) const {
  return Image::read(launch, tensor.dl.data, extent_of(tensor).value_or(Range()));
}

std::optional<int64_t> Rehearsal::Operand::difference(const Image& a, const Image& b) const {
  for (const Range run : runs) {
    if (const std::optional<int64_t> offset = a.difference(b, run)) {
      return offset;
    }
  }
  return std::nullopt;
}

Rehearsal::Rehearsal(const KernelCall& launch) : launch_(launch) {
  const TenonCall& call = launch.call;
  const auto operand = [](const TenonTensor& tensor, const TensorParameter& parameter) {
    std::optional<std::vector<Range>> runs = runs_of(tensor);
    if (!runs) {
      throw CannotRehearse{"an operand is in too many pieces"};
    }
    return Operand{tensor, parameter.name, std::move(*runs)};
  };
  for (size_t i = 0; i < call.output_count; ++i) {
    outputs_.push_back(operand(*call.outputs[i], launch.entry.op.outputs[i]));
    outputs_.back().unused = holds_vectors(launch.entry.op, i) && call.attrs[0].as.i == 0;
  }
  for (size_t i = 0; i < call.input_count; ++i) {
    if (call.inputs[i] == nullptr || is_scalar(*call.inputs[i])) {
      continue;
    }
    const auto same = std::ranges::find_if(outputs_, [&](const Operand& output) {
      return are_identical(output.tensor, *call.inputs[i],
                           launch.device->has(TENON_DEVICE_HOST_ADDRESSABLE));
    });
    Operand& holder =
        same != outputs_.end()
            ? *same
            : inputs_.emplace_back(operand(*call.inputs[i], launch.entry.op.inputs[i]));
    holder.before = holder.read(launch);
  }
}

Status Rehearsal::perform(unsigned char poison) {
  std::vector<const TenonTensor*> inputs(launch_.call.inputs,
                                         launch_.call.inputs + launch_.call.input_count);
  std::vector<const TenonTensor*> outputs;
  std::deque<StandIn> stand_ins;
  std::vector<Image> starts;
  for (const Operand& output : outputs_) {
    const StandIn& stand_in = stand_ins.emplace_back(launch_, output.tensor);
    Image& start = starts.emplace_back(stand_in.guards());
    for (const Range run : output.runs) {
      if (output.before) {
        std::memcpy(start.at(run.begin), output.before->at(run.begin), run.size());
      } else {
        std::memset(start.at(run.begin), poison, run.size());
      }
    }
    stand_in.write(start);
    outputs.push_back(&stand_in.tensor);
    const auto is_output = [&](const TenonTensor* input) {
      return input != nullptr && are_identical(output.tensor, *input,
                                               launch_.device->has(TENON_DEVICE_HOST_ADDRESSABLE));
    };
    std::ranges::replace_if(inputs, is_output, &stand_in.tensor);
  }

  TenonCall call = launch_.call;
  call.inputs = inputs.data();
  call.outputs = outputs.data();
  std::vector<int64_t> workspace_sizes;
  const auto lend = [&](uint64_t bytes, void** buffer, uint64_t* offset) {
    StandIn& memory = stand_ins.emplace_back(launch_, bytes);
    workspace_sizes.push_back(static_cast<int64_t>(bytes));
    *buffer = memory.tensor.dl.data;
    *offset = memory.tensor.dl.byte_offset;
    return memory.queue_guards();
  };
  Status status =
      launch_.complete([&] { return launch_.invoke(launch_.entry.kernel.run, call, lend); });
  if (status.code == TENON_DEVICE_LOST) {
    return status;
  }
  if (status.code == TENON_OUT_OF_MEMORY) {
    throw CannotRehearse{status.message};
  }

  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].result = stand_ins[i].read();
    try {
      check_output(outputs_[i], starts[i], status);
    } catch (const Violation&) {
      check_copies(stand_ins[i], starts[i]);
      throw;
    }
  }
  for (size_t i = 0; i < workspace_sizes.size(); ++i) {
    check_workspace(stand_ins[outputs_.size() + i], workspace_sizes[i]);
  }
  for (const Operand& input : inputs_) {
    if (const auto offset =
            input.before ? input.difference(*input.before, input.read(launch_)) : std::nullopt) {
      plugin_broke("KERNEL-4", "it changed the input {}", input.element_at(*offset));
    }
  }
  return status;
}

void Rehearsal::check_output(const Operand& output, const Image& start,
                             const Status& status) const {
  Range gap{start.range.begin, 0};
  for (size_t i = 0; i <= output.runs.size(); ++i) {
    const bool is_last = i == output.runs.size();
    gap.end = is_last ? start.range.end : output.runs[i].begin;
    if (const std::optional<int64_t> offset = output.result.difference(start, gap)) {
      plugin_broke("KERNEL-3", "it wrote {}, which is {} the output", output.element_at(*offset),
                   is_last ? "after" : (i == 0 ? "before" : "a gap in"));
    }
    gap.begin = is_last ? 0 : output.runs[i].end;
  }
  if (status.code == TENON_DECLINED) {
    if (const std::optional<int64_t> offset = output.difference(output.result, start)) {
      plugin_broke("KERNEL-6", "it declined after it had written {}", output.element_at(*offset));
    }
  }
}

void Rehearsal::check_unwritten(const Operand& output, const Image& first) const {
  const int64_t bytes = element_bytes(output.tensor);
  const auto unwritten = find_element(output.runs, bytes, [&](int64_t offset) {
    return is_filled(first.at(offset), bytes, kPoison) &&
           is_filled(output.result.at(offset), bytes, kSecondPoison);
  });
  if (unwritten) {
    plugin_broke("KERNEL-2", "it did not write {}", output.element_at(*unwritten));
  }
  if (const auto offset = output.difference(first, output.result); offset && is_deterministic()) {
    plugin_broke("KERNEL-2", "{} depends on what the output held", output.element_at(*offset));
  }
}

Status Rehearsal::run() {
  Status status = perform(kPoison);
  // A result may be the poison by chance, but not two different poisons.
  const auto keeps_poison = [](const Operand& output) {
    const int64_t bytes = element_bytes(output.tensor);
    return !output.before && find_element(output.runs, bytes, [&](int64_t offset) {
      return is_filled(output.result.at(offset), bytes, kPoison);
    });
  };
  if (!status.ok() || std::ranges::none_of(outputs_, keeps_poison)) {
    return status;
  }
  std::vector<Image> first;
  first.reserve(outputs_.size());
  for (Operand& output : outputs_) {
    first.push_back(std::move(output.result));
  }
  status = perform(kSecondPoison);
  for (size_t i = 0; i < outputs_.size() && status.ok(); ++i) {
    if (!outputs_[i].unused) {
      check_unwritten(outputs_[i], first[i]);
    }
  }
  return status;
}

void Rehearsal::compare_with_outputs() const {
  for (const Operand& output : outputs_) {
    if (const auto offset = is_deterministic() && !output.unused
                                ? output.difference(output.result, output.read(launch_))
                                : std::nullopt) {
      plugin_broke("KERNEL-5",
                   "{} differs between two runs of the call, or depends on what the output held "
                   "(KERNEL-2) or on where it is",
                   output.element_at(*offset));
    }
  }
}

bool Rehearsal::is_deterministic() const {
  return (launch_.entry.kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0;
}

}  // namespace tenon::detail::validation
