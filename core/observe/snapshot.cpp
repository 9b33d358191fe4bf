#include "observe/snapshot.hpp"

#include <fmt/ranges.h>

#include <tenon/io.hpp>

#include "dispatch/transfer.hpp"

namespace tenon::detail {
namespace {

/// From its lowest element.
Placement placement_of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.sizes().vec(), tensor.strides().vec(),
          -reach(tensor.sizes(), tensor.strides()).low};
}

/// As far from an aligned address as it is now.
Placement aligned_alike(const Tensor& tensor) {
  Placement placement = placement_of(tensor);
  const TensorImpl& operand = impl(tensor);
  const int64_t unit = std::max<int64_t>(
      static_cast<int64_t>(operand.device->info.alignment) / tensor.element_size(), 1);
  placement.offset += (operand.offset - placement.offset) % unit;
  return placement;
}

/// In the language of OpDefinition::samples.
std::string attr_text(const AttrParameter& parameter, const Attr& attr) {
  if (attr.is_none()) {
    return "";
  }
  if (parameter.type == "ints") {
    return fmt::format("({})", fmt::join(attr.list().vec(), ","));
  }
  if (parameter.type == "combiner") {
    return std::string(kCombinerNames.at(attr.integer()));
  }
  // The `#` keeps -0.0 from reading as an integer.
  return attr.kind() == TENON_ATTR_FLOAT ? fmt::format("{:#}", attr.scalar().to<double>())
                                         : std::to_string(attr.integer());
}

/// Conformance's word for it.
std::string_view layout_name(const Tensor& operand) {
  if (!operand.defined() || is_number(operand)) {
    return operand.defined() ? "number" : "absent";
  }
  const IntArrayRef strides = operand.strides();
  if (operand.is_contiguous()) {
    return aligned_alike(operand).offset == 0 ? "contiguous" : "offset";
  }
  if (std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; })) {
    return "reversed";
  }
  if (reach(operand.sizes(), strides).extent() < operand.numel()) {
    return std::ranges::count(strides, 0) != 0 ? "expanded" : "overlapping";
  }
  return is_dense(operand) ? "transposed" : "stepped";
}

Tensor lent(const HostArray& values) {
  return from_blob(const_cast<std::byte*>(values.bytes.data()), values.shape, values.dtype);
}

}  // namespace

HostArray values_of(const Tensor& tensor) {
  if (tensor.is_contiguous()) {
    HostArray values(tensor.dtype(), tensor.sizes().vec());
    download(values.bytes.data(), tensor);
    return values;
  }
  const Placement placement = placement_of(tensor);
  std::vector<std::byte> memory(placement.end() * tensor.element_size());
  download(memory.data(), tensor);
  return placement.gather(memory.data());
}

Snapshot::Snapshot(const Job& launched) : job(launched) {
  const Call& call = job.call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    HostArray& values = inputs.emplace_back();
    if (const Tensor& input = call.in(i); input.defined() && is_number(input)) {
      values = HostArray(call.op.inputs[i].dtype.value_or(job.dtype), {});
      values.set(0, number_value(input));
    } else if (input.defined()) {
      values = values_of(input);
    }
  }
}

std::optional<size_t> Snapshot::output_in(size_t input) const {
  const Call& call = job.call;
  for (size_t i = 0; job.in_place && call.in(input).defined() && i < call.outputs.size(); ++i) {
    const DLTensor& read = impl(call.in(input)).descriptor.dl;
    const DLTensor& written = impl(call.out(i)).descriptor.dl;
    if (!is_number(call.in(input)) && static_cast<const void*>(read.data) == written.data &&
        read.byte_offset == written.byte_offset) {
      return i;
    }
  }
  return std::nullopt;
}

std::string Snapshot::describe() const {
  const Call& call = job.call;
  std::string text;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    text += fmt::format("\n  input  {}: {}{}", call.op.inputs[i].name,
                        !input.defined()   ? "absent"
                        : is_number(input) ? "the number " + inputs[i].show(0)
                                           : detail::describe(aligned_alike(input)),
                        output_in(i) ? ", written in place" : "");
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    text += fmt::format("\n  output {}: {}", call.op.outputs[i].name,
                        detail::describe(aligned_alike(call.out(i))));
  }
  for (size_t i = 0; i < call.attrs.size(); ++i) {
    text += fmt::format("{} {}={}", i == 0 ? "\n  with  " : "", call.op.attrs[i].name,
                        attr_text(call.op.attrs[i], call.attrs[i]));
  }
  return text;
}

void Snapshot::save(const std::string& path, const TenonKernel& kernel,
                    const std::vector<Expectation>& expected) const {
  const Call& call = job.call;
  const Op& op = call.op;
  io::Metadata metadata = {
      {kOperandsVersionKey, kOperandsVersion},
      {"name", fmt::format("recorded.{}.{}", op.name, job.dtype)},
      {"op", std::string(op.name)},
      {"dtype", std::string(to_string(job.dtype))},
      {"mode", "forward"},
      {"deterministic", (kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0 ? "1" : "0"},
      {"reduced_precision", (kernel.flags & TENON_KERNEL_REDUCED_PRECISION) != 0 ? "1" : "0"}};
  io::Tensors tensors;
  const auto place = [&](const std::string& name, const Tensor& operand) {
    metadata.emplace(name + ".layout", layout_name(operand));
    if (operand.defined() && !is_number(operand)) {
      metadata[name + ".strides"] = to_string(operand.strides());
      metadata[name + ".offset"] = std::to_string(aligned_alike(operand).offset);
    }
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::string name = fmt::format("input.{}", op.inputs[i].name);
    place(name, call.in(i));
    if (call.in(i).defined()) {
      tensors[name] = lent(inputs[i]);
    }
    if (const std::optional<size_t> output = output_in(i)) {
      metadata.emplace(fmt::format("output.{}.layout", op.outputs[*output].name), "in_place");
      metadata.emplace(fmt::format("output.{}.shares", op.outputs[*output].name), name);
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    place(fmt::format("output.{}", op.outputs[i].name), call.out(i));
    tensors[fmt::format("actual.{}", op.outputs[i].name)] = lent(outputs[i]);
  }
  for (const Expectation& one : expected) {
    tensors[(one.bounds.empty() ? "expected." : "exact.") + one.name] = lent(one.values);
    if (!one.bounds.empty()) {
      tensors["bound." + one.name] =
          from_blob(const_cast<double*>(one.bounds.data()), one.values.shape, kFloat64);
    }
  }
  for (size_t i = 0; i < call.attrs.size(); ++i) {
    metadata[fmt::format("attr.{}", op.attrs[i].name)] = attr_text(op.attrs[i], call.attrs[i]);
  }
  io::save_file(tensors, path, std::move(metadata));
}

}  // namespace tenon::detail
