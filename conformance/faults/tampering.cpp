#include "faults/tampering.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tenon/sdk/dtypes.hpp>

namespace tenon::faults {
namespace {

template <class To>
To load(uint32_t dtype, const char* address) {
  return sdk::dispatch(dtype, [&]<class T>(T value) {
    std::memcpy(&value, address, sizeof value);
    return sdk::convert<To>(value);
  });
}

template <class From>
void store(From value, uint32_t dtype, char* address) {
  sdk::dispatch(dtype, [&]<class T>(T) {
    const T element = sdk::convert<T>(value);
    std::memcpy(address, &element, sizeof element);
  });
}

std::vector<int64_t> contiguous_strides(const TenonTensor& tensor) {
  std::vector<int64_t> strides(tensor.dl.ndim, 1);
  for (int d = tensor.dl.ndim - 1; d > 0; --d) {
    strides[d - 1] = strides[d] * tensor.dl.shape[d];
  }
  return strides;
}

/// The inputs are read first, since the kernel may run in place.
template <class T>
void rewrite_as(uint32_t op, const std::function<T(T, T, T)>& formula,
                T (Elements::*get)(int64_t) const, void (Elements::*set)(int64_t, T) const) {
  wrap(op, [=](Call call, Run right) {
    Edited before(call);
    const Elements a = before.detach(0);
    const Elements b = before.detach(call.input_count - 1);
    const TenonStatus status = right(call);
    const Elements result = out(call);
    for (int64_t i = 0; i < result.size && status == TENON_OK; ++i) {
      (result.*set)(i, formula((a.*get)(i), (b.*get)(i), (result.*get)(i)));
    }
    return status;
  });
}

Numbers line_of(const Elements& elements, int64_t start, int dim) {
  Numbers line(elements.tensor.dl.shape[dim]);
  const int64_t step = elements.line_step(dim);
  for (int64_t i = 0; i < std::ssize(line); ++i) {
    line[i] = elements.get(start + i * step);
  }
  return line;
}

double to_bits(double value, int bits, double (*round)(double)) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::isfinite(value) ? std::ldexp(round(std::ldexp(fraction, bits)), exponent - bits)
                              : value;
}

}  // namespace

Elements::Elements(const TenonTensor* of)
    : tensor(*of), size(tenon_numel(of)), element_bytes(of->dl.dtype.bits / 8) {}

char* Elements::address(int64_t i) const {
  int64_t offset = 0;
  for (int32_t d = tensor.dl.ndim - 1; d >= 0; i /= tensor.dl.shape[d--]) {
    offset += i % tensor.dl.shape[d] * tensor.dl.strides[d];
  }
  return static_cast<char*>(tenon_data(&tensor)) + offset * element_bytes;
}

double Elements::get(int64_t i) const { return load<double>(tensor.dtype, address(i)); }
int64_t Elements::integer(int64_t i) const { return load<int64_t>(tensor.dtype, address(i)); }
void Elements::set(int64_t i, double value) const { store(value, tensor.dtype, address(i)); }
void Elements::set_integer(int64_t i, int64_t value) const {
  store(value, tensor.dtype, address(i));
}

Numbers Elements::all() const {
  Numbers values(size);
  for (int64_t i = 0; i < size; ++i) {
    values[i] = get(i);
  }
  return values;
}

int64_t Elements::line_step(int dim) const { return contiguous_strides(tensor)[dim]; }

std::vector<int64_t> Elements::line_starts(int dim) const {
  const int64_t step = line_step(dim);
  std::vector<int64_t> starts(size / tensor.dl.shape[dim]);
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    starts[i] = i / step * step * tensor.dl.shape[dim] + i % step;
  }
  return starts;
}

std::pair<int64_t, int64_t> range_of(const Elements& elements) {
  if (elements.tensor.dtype == TENON_BOOL || elements.tensor.dtype == TENON_UINT8) {
    return {0, elements.tensor.dtype == TENON_BOOL ? 1 : 255};
  }
  const int64_t highest = INT64_MAX >> (64 - 8 * elements.element_bytes);
  return {-highest - 1, highest};
}

const TenonTensor* operand(Call call, size_t k) {
  return k < call.input_count ? call.inputs[k] : call.outputs[k - call.input_count];
}

bool all_contiguous(Call call) {
  for (size_t k = 0; k < call.input_count + call.output_count; ++k) {
    if (const TenonTensor* tensor = operand(call, k); tensor != nullptr && !is_contiguous(tensor)) {
      return false;
    }
  }
  return true;
}

bool is_in_place(Call call) {
  return std::any_of(call.inputs, call.inputs + call.input_count, [&](const TenonTensor* input) {
    return input != nullptr && tenon_data(input) == tenon_data(call.outputs[0]);
  });
}

bool has_stride(const TenonTensor* tensor, bool (*test)(int64_t stride)) {
  for (int32_t d = 0; d < tensor->dl.ndim && !is_scalar(tensor); ++d) {
    if (tensor->dl.shape[d] > 1 && test(tensor->dl.strides[d])) {
      return true;
    }
  }
  return false;
}

Edited::Edited(Call original)
    : call_(original),
      tensors_(original.input_count + original.output_count),
      pointers_(tensors_.size()),
      attrs_(original.attrs, original.attrs + original.attr_count) {
  for (size_t k = 0; k < tensors_.size(); ++k) {
    if (const TenonTensor* given = operand(original, k)) {
      tensors_[k] = *given;
      tensors_[k].dl.shape =
          memory_.emplace_back(given->dl.shape, given->dl.shape + given->dl.ndim).data();
      pointers_[k] = &tensors_[k];
    }
  }
  call_.inputs = pointers_.data();
  call_.outputs = pointers_.data() + call_.input_count;
  call_.attrs = attrs_.data();
}

void Edited::set_strides(size_t k, const int64_t* strides) {
  DLTensor& dl = tensors_[k].dl;
  const int64_t bytes = dl.dtype.bits / 8;
  auto lowest = static_cast<int64_t>(dl.byte_offset);
  int64_t highest = lowest;
  for (int32_t d = 0; d < dl.ndim; ++d) {
    (strides[d] < 0 ? lowest : highest) += (dl.shape[d] - 1) * strides[d] * bytes;
  }
  if (lowest >= 0 && highest < static_cast<int64_t>(tensors_[k].buffer_bytes)) {
    dl.strides = memory_.emplace_back(strides, strides + dl.ndim).data();
  }
}

void Edited::take_as_contiguous(size_t k) {
  set_strides(k, contiguous_strides(tensors_[k]).data());
}

Elements Edited::detach(size_t k) {
  const TenonTensor before = tensors_[k];
  const Elements source(&before);
  TenonTensor& copy = tensors_[k];
  copy.flags = TENON_TENSOR_CONTIGUOUS;
  copy.buffer_bytes = source.size * source.element_bytes;
  copy.dl.data = memory_.emplace_back(copy.buffer_bytes / 8 + 1).data();
  copy.dl.byte_offset = 0;
  copy.dl.strides = memory_.emplace_back(contiguous_strides(copy)).data();
  for (int64_t i = 0; i < source.size; ++i) {
    std::memcpy(static_cast<char*>(copy.dl.data) + i * source.element_bytes, source.address(i),
                source.element_bytes);
  }
  return Elements(&copy);
}

void Edited::change(size_t k, const std::function<double(double)>& function) {
  if (pointers_[k] != nullptr && sdk::is_float(tensors_[k].dtype)) {
    const Elements copy = detach(k);
    for (int64_t i = 0; i < copy.size; ++i) {
      copy.set(i, function(copy.get(i)));
    }
  }
}

TenonStatus wrong_if(bool wrong, Call call, Run right, int64_t i) {
  const TenonStatus status = right(call);
  if (wrong) {
    out(call).set(i, out(call).get(i) == 0 ? 1 : 0);
  }
  return status;
}

TenonStatus unwritten_from(int64_t first, Call call, Run right) {
  const Elements result = out(call);
  std::vector<uint64_t> before(std::max<int64_t>(result.size - first, 0));
  for (int64_t i = first; i < result.size; ++i) {
    std::memcpy(&before[i - first], result.address(i), result.element_bytes);
  }
  const TenonStatus status = right(call);
  for (int64_t i = first; i < result.size; ++i) {
    std::memcpy(result.address(i), &before[i - first], result.element_bytes);
  }
  return status;
}

void edit(uint32_t op, const std::function<void(Edited&)>& change) {
  wrap(op, [=](Call call, Run right) {
    Edited edited(call);
    change(edited);
    return right(edited);
  });
}

void spoil_if(uint32_t op, const Condition& condition) {
  wrap(op, [=](Call call, Run right) { return wrong_if(condition(call), call, right); });
}

void rewrite(uint32_t op, const std::function<double(double, double, double)>& formula) {
  rewrite_as(op, formula, &Elements::get, &Elements::set);
}

void rewrite_integers(uint32_t op,
                      const std::function<int64_t(int64_t, int64_t, int64_t)>& formula) {
  rewrite_as(op, formula, &Elements::integer, &Elements::set_integer);
}

void rewrite_lines(uint32_t op, const std::function<void(Call, const Numbers&, Numbers&)>& change) {
  wrap(op, [=](Call call, Run right) {
    const TenonStatus status = right(call);
    const int dim = static_cast<int>(call.attrs[0].as.i);
    const Elements result = out(call, call.output_count - 1);
    const std::vector<int64_t> sources = in(call).line_starts(dim);
    const std::vector<int64_t> targets = result.line_starts(dim);
    const int64_t step = result.line_step(dim);
    for (size_t line = 0; line < targets.size(); ++line) {
      const Numbers before = line_of(result, targets[line], dim);
      Numbers after = before;
      change(call, line_of(in(call), sources[line], dim), after);
      // A double does not hold every integer.
      const bool changed =
          std::memcmp(after.data(), before.data(), after.size() * sizeof(double)) != 0;
      for (int64_t i = 0; changed && i < std::ssize(after); ++i) {
        result.set(targets[line] + i * step, after[i]);
      }
    }
    return status;
  });
}

void rewrite_products(uint32_t op,
                      const std::function<double(const Numbers&, const Numbers&)>& dot) {
  wrap(op, [=](Call call, Run right) -> TenonStatus {
    if (!sdk::is_float(call.dtype)) {
      return right(call);
    }
    const int last = call.inputs[0]->dl.ndim - 1;
    const int64_t m = call.inputs[0]->dl.shape[last - 1];
    const int64_t n = last_size(call.inputs[1]);
    std::vector<Numbers> columns;
    for (const int64_t start : in(call, 1).line_starts(last - 1)) {
      columns.push_back(line_of(in(call, 1), start, last - 1));
    }
    int64_t row = 0;
    for (const int64_t start : in(call).line_starts(last)) {
      const Numbers left = line_of(in(call), start, last);
      for (int64_t j = 0; j < n; ++j) {
        out(call).set(row * n + j, dot(left, columns[row / m * n + j]));
      }
      ++row;
    }
    return TENON_OK;
  });
}

uint64_t scrambled(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

double rounded_to_bits(double value, int bits) {
  return to_bits(value, bits, [](double x) { return std::nearbyint(x); });
}

double cut_to_bits(double value, int bits) {
  return to_bits(value, bits, [](double x) { return std::trunc(x); });
}

double flushed(double value, uint32_t dtype) {
  const double normal = dtype == TENON_FLOAT64   ? 0x1p-1022
                        : dtype == TENON_FLOAT16 ? 0x1p-14
                                                 : 0x1p-126;
  return std::abs(value) < normal ? std::copysign(0.0, value) : value;
}

}  // namespace tenon::faults
