// Which calls take a mutant's branch.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>
#include <tenon/sdk/dtypes.hpp>

#include "faults/mutant.hpp"
#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

using Words = std::vector<int64_t>;

/// A call, as the key of a mutant's cache and the part that this leaves out.
struct Split {
  Words key;
  Words rest;
};

Words words_of(const TenonAttr& attr) {
  return attr.kind == TENON_ATTR_INTS ? Words(attr.as.ints, attr.as.ints + attr.count)
                                      : Words{attr.as.i};
}

Split split(const Mutant& mutant, Call call) {
  Split parts;
  const Branch branch = mutant.branch;
  const auto add = [&](bool left_out, const Words& words) {
    Words& part = left_out ? parts.rest : parts.key;
    part.push_back(std::ssize(words));
    part.insert(part.end(), words.begin(), words.end());
  };
  add(branch == Branch::cached_dtype, {call.dtype});
  for (size_t i = 0; i < call.attr_count; ++i) {
    add(branch == Branch::cached_attribute && i == mutant.operand, words_of(call.attrs[i]));
  }
  // An attribute may change the outputs' shapes.
  const size_t outputs = branch == Branch::cached_attribute ? 0 : call.output_count;
  for (size_t k = 0; k < call.input_count + outputs; ++k) {
    const TenonTensor* tensor = operand(call, k);
    if (tensor == nullptr) {
      add(false, {});
      continue;
    }
    const DLTensor& dl = tensor->dl;
    add(branch == Branch::cached_shape || branch == Branch::cached_batch, {dl.shape[0]});
    add(branch == Branch::cached_shape, Words(dl.shape + 1, dl.shape + dl.ndim));
    add(branch == Branch::cached_batch, {tenon_numel(tensor)});
    Words strides;
    for (int32_t d = 0; d < dl.ndim && !is_contiguous(tensor); ++d) {
      strides.push_back(dl.strides[d]);
    }
    add(branch == Branch::cached_strides && k == mutant.operand, strides);
    if (branch == Branch::cached_contents && k == mutant.operand && !is_scalar(tensor)) {
      const Elements elements(tensor);
      add(false, {reinterpret_cast<intptr_t>(elements.address(0))});
      Words values;
      for (int64_t i = 0; i < std::min<int64_t>(elements.size, 64); ++i) {
        values.push_back(std::bit_cast<int64_t>(elements.get(i)));
      }
      add(true, values);
    }
  }
  return parts;
}

bool is_stale(const Mutant& mutant, Call call) {
  static std::mutex mutex;
  static std::map<Words, Words> cache;
  const std::scoped_lock lock(mutex);
  const auto [key, rest] = split(mutant, call);
  if (mutant.branch == Branch::cache_full) {
    cache.try_emplace(key);
    return std::ssize(cache) > mutant.number;
  }
  if (mutant.branch != Branch::cached_dtype && mutant.number == 1 && !cache.contains(key)) {
    cache.clear();
  }
  return cache.try_emplace(key, rest).first->second != rest;
}

bool is_sentinel(const Elements& elements, int64_t i, Sentinel sentinel) {
  const bool low = sentinel == Sentinel::lowest;
  if (sentinel < Sentinel::lowest) {
    return elements.get(i) == (sentinel == Sentinel::zero ? 0 : -1);
  }
  if (sdk::is_float(elements.tensor.dtype)) {
    return elements.get(i) == (low ? -INFINITY : INFINITY);
  }
  const auto [lowest, highest] = range_of(elements);
  return elements.integer(i) == (low ? lowest : highest);
}

int64_t count_sentinels(const TenonTensor* tensor, int64_t number) {
  const Elements elements(tensor);
  int64_t count = 0;
  for (int64_t i = 0; i < elements.size; ++i) {
    count += is_sentinel(elements, i, static_cast<Sentinel>(number)) ? 1 : 0;
  }
  return count;
}

bool suits(const Mutant& mutant, Call call, const TenonTensor* tensor) {
  const int64_t number = mutant.number;
  const int64_t size = tenon_numel(tensor);
  const int last = tensor->dl.ndim - 1;
  switch (mutant.branch) {
    case Branch::strided:
      return !is_contiguous(tensor) && !is_scalar(tensor);
    case Branch::transposed:
      return last_size(tensor) > 1 && tensor->dl.strides[last] > 1 &&
             has_stride(tensor, [](int64_t stride) { return stride == 1; });
    case Branch::negative_stride:
      return has_stride(tensor, [](int64_t stride) { return stride < 0; });
    case Branch::zero_stride:
      return has_stride(tensor, [](int64_t stride) { return stride == 0; });
    case Branch::misaligned:
      return is_contiguous(tensor) && tensor->dl.byte_offset % 16 != 0;
    case Branch::scalar:
      return is_scalar(tensor);
    case Branch::not_finite:
      return !std::ranges::all_of(Elements(tensor).all(),
                                  [](double x) { return std::isfinite(x); });
    case Branch::sentinel:
      return count_sentinels(tensor, number) > 0;
    case Branch::only_sentinels:
      return size > 1 && count_sentinels(tensor, number) == size;
    case Branch::tail:
      return size > number && size % number != 0;
    case Branch::multiple:
      return size % number == 0;
    case Branch::larger:
      return size > number;
    case Branch::single:
      return size == 1;
    case Branch::longer_rows:
      return last_size(tensor) > number;
    case Branch::long_sum:
      return tensor->dl.shape[call.op == TENON_OP_MATMUL ? last : call.attrs[0].as.i] > number &&
             (call.op == TENON_OP_MATMUL || call.attrs[1].as.i == TENON_COMBINE_SUM);
    case Branch::higher_rank:
      return tensor->dl.ndim > number;
    case Branch::in_place:
      return tenon_data(tensor) == tenon_data(call.outputs[0]);
    default:
      return (call.attrs[0].as.i == last) == (mutant.branch == Branch::last_dim);
  }
}

}  // namespace

bool Mutant::is_taken_by(const TenonCall& call) const {
  if (branch == Branch::cached_dtype) {
    return is_stale(*this, call) && call.dtype == dtype;
  }
  if (call.dtype != dtype) {
    return false;
  }
  if (branch >= Branch::cached_strides) {
    return is_stale(*this, call);
  }
  if (branch == Branch::attribute) {
    return call.attrs[operand].as.i == number;
  }
  const TenonTensor* tensor = faults::operand(call, operand);
  return tensor != nullptr &&
         (path == Path::any || all_contiguous(call) == (path == Path::contiguous)) &&
         suits(*this, call, tensor);
}

}  // namespace tenon::faults
