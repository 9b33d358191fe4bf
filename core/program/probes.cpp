#include "program/probes.hpp"

#include <tenon/functions.hpp>

namespace tenon::detail {

Probes::Probes(const ExportedFunction& function, TensorList examples, const ExportOptions& options)
    : function_(function), examples_(examples), options_(options) {
  for (const Tensor& example : examples) {
    std::vector<InputSize>& sizes = input_sizes_.emplace_back();
    for (const int64_t size : example.sizes()) {
      sizes.push_back({.offset = size});
    }
  }
  for (const auto& [input, given_axis, dim, scale, offset] : options.dynamic_sizes) {
    if (input >= examples.size()) {
      fail<ValueError>("export: a dynamic size is for input {}, and there are {}", input,
                       examples.size());
    }
    const std::string& name = options.input_names[input];
    const int64_t axis = given_axis < 0 ? given_axis + examples[input].dim() : given_axis;
    if (axis < 0 || axis >= examples[input].dim()) {
      fail<ValueError>("export: the input \"{}\" has the shape {}, and so no dimension {}", name,
                       examples[input].sizes(), given_axis);
    }
    const auto is_it = [&](const Dim& d) {
      return d.name == dim.name && d.min == dim.min && d.max == dim.max;
    };
    const size_t position = std::ranges::find_if(dims_, is_it) - dims_.begin();
    if (position == dims_.size()) {
      dims_.push_back(dim);
      check_dims(dims_);
    }
    if (input_sizes_[input][axis].dim >= 0 || scale < 1 || scale > 1 << 20 ||
        offset < -kLargestDim || offset > kLargestDim || scale * dim.min + offset < 1) {
      fail<ValueError>(
          "export: dimension {} of the input \"{}\" is given twice, or as {}*{} + {}, which must "
          "rise with {} and be 1 or more",
          axis, name, scale, dim.name, offset, dim.name);
    }
    const int64_t size = examples[input].size(axis);
    const int64_t value = (size - offset) / scale;
    if (scale * value + offset != size || value < dim.min || value > dim.max) {
      fail<ValueError>(
          "export: the example of \"{}\" has the size {} in dimension {}, which no {} from {} to "
          "{} gives",
          name, size, axis, dim.name, dim.min, dim.max);
    }
    if (position == example_sizes_.size()) {
      example_sizes_.push_back(value);
    } else if (example_sizes_[position] != value) {
      fail<ValueError>("export: {} is {} in the example of \"{}\", and {} before it", dim.name,
                       value, name, example_sizes_[position]);
    }
    input_sizes_[input][axis] = {static_cast<int32_t>(position), scale, offset};
  }
}

std::vector<Tensor> Probes::inputs_at(const DimSizes& sizes) const {
  const bool zeroes = std::ranges::count(with_zeros_, sizes) != 0;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < examples_.size(); ++i) {
    Tensor input = examples_[i].detach();
    for (int64_t axis = 0; axis < input.dim(); ++axis) {
      if (const auto [dim, scale, offset] = input_sizes_[i][axis]; dim >= 0) {
        const Tensor positions = arange(scale * sizes[dim] + offset, input.device());
        input = input.index_select(axis, positions.remainder(input.size(axis)));
      }
    }
    inputs.push_back(input.clone(MemoryFormat::Contiguous));
    if (zeroes && (input.dtype() == kInt64 || input.dtype() == kInt32)) {
      inputs.back().zero_();
    }
  }
  return inputs;
}

Trace Probes::run(const DimSizes& sizes) {
  const auto attempt = [&] {
    const std::vector<Tensor> inputs = inputs_at(sizes);
    Trace trace = trace_of(function_, inputs, options_);
    for (const Tensor& input : inputs) {
      input.device().synchronize();
    }
    return trace;
  };
  if (sizes == example_sizes_) {
    return attempt();
  }
  try {
    try {
      return attempt();
    } catch (const IndexError&) {
      with_zeros_.push_back(sizes);
      return attempt();
    }
  } catch (const ExportError&) {
    throw;
  } catch (const Error& error) {
    fail<ExportError>("export: it fails{}, which the range allows: {}", at_sizes(dims_, sizes),
                      error.what());
  }
}

void Probes::share_constants(Trace& trace) const {
  if (traces_.empty()) {
    return;
  }
  const StoredTensors& others = traces_.begin()->second.tensors;
  for (auto& [key, tensor] : trace.tensors) {
    if (const auto other = others.find(key);
        other != others.end() && have_same_bytes(other->second, tensor)) {
      tensor = other->second;
    }
  }
}

const Trace& Probes::at(const DimSizes& sizes) {
  if (!has_run(sizes)) {
    Trace trace = run(sizes);
    share_constants(trace);
    outlines_.try_emplace(trace.structure, std::exchange(trace.blueprint, {}));
    traces_.emplace(sizes, std::move(trace));
  }
  return traces_.at(sizes);
}

std::vector<DimSizes> Probes::all_run() const {
  std::vector<DimSizes> all;
  for (const auto& [sizes, trace] : traces_) {
    all.push_back(sizes);
  }
  return all;
}

}  // namespace tenon::detail
