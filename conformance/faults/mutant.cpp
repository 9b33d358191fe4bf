#include "faults/mutant.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <sstream>
#include <tenon/sdk/dtypes.hpp>

#include "faults/tampering.hpp"

namespace tenon::faults {
namespace {

constexpr std::array<std::string_view, 17> kBranches = {
    "strided",     "transposed", "negative_stride", "zero_stride", "misaligned", "scalar",
    "not_finite",  "tail",       "multiple",        "larger",      "single",     "longer_rows",
    "higher_rank", "in_place",   "attribute",       "last_dim",    "inner_dim"};
constexpr std::array<std::string_view, 3> kPaths = {"any", "contiguous", "general"};
constexpr std::array<std::string_view, 9> kMistakes = {
    "wrong_first",  "wrong_last",  "wrong_middle",  "slightly_wrong", "unwritten_last",
    "write_before", "write_after", "changed_input", "failure"};

template <class Enum>
void read(std::istream& words, const auto& names, Enum& value) {
  std::string word;
  words >> word;
  const auto* found = std::ranges::find(names, word);
  value = static_cast<Enum>(found - names.begin());
  words.setstate(found == names.end() ? std::ios::failbit : std::ios::goodbit);
}

bool is_taken(const Mutant& mutant, Call call) {
  const int64_t number = mutant.number;
  if (mutant.branch == Branch::attribute) {
    return call.attrs[mutant.operand].as.i == number;
  }
  const TenonTensor* tensor = operand(call, mutant.operand);
  if (tensor == nullptr ||
      (mutant.path != Path::any && all_contiguous(call) != (mutant.path == Path::contiguous))) {
    return false;
  }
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
    case Branch::higher_rank:
      return tensor->dl.ndim > number;
    case Branch::in_place:
      return tenon_data(tensor) == tenon_data(call.outputs[0]);
    default:
      return (call.attrs[0].as.i == last) == (mutant.branch == Branch::last_dim);
  }
}

void spoil(const Elements& result, int64_t i) {
  if (sdk::is_float(result.tensor.dtype)) {
    const double right = result.get(i);
    result.set(i, std::isfinite(right) ? -right - std::copysign(1, right) : 0);
  } else {
    result.set_integer(i, result.integer(i) ^ 1);
  }
}

/// The byte just outside the operand's extent.
char* beside(const Elements& elements, bool after) {
  const DLTensor& dl = elements.tensor.dl;
  int64_t offset = 0;
  for (int32_t d = 0; d < dl.ndim; ++d) {
    offset += (dl.strides[d] > 0) == after ? (dl.shape[d] - 1) * dl.strides[d] : 0;
  }
  return elements.address(0) + offset * elements.element_bytes +
         (after ? elements.element_bytes : -1);
}

TenonStatus make_mistake(const Mutant& mutant, Call call, Run right) {
  const Elements result = out(call, mutant.output);
  uint64_t last = 0;
  std::memcpy(&last, result.address(result.size - 1), result.element_bytes);
  const TenonStatus status = right(call);
  switch (mutant.mistake) {
    case Mistake::wrong_first:
      spoil(result, 0);
      break;
    case Mistake::wrong_last:
      spoil(result, result.size - 1);
      break;
    case Mistake::wrong_middle:
      spoil(result, result.size / 2);
      break;
    case Mistake::slightly_wrong:
      for (int64_t i = 0; i < result.size; ++i) {
        result.set(i, result.get(i) * (1 + (result.element_bytes == 2 ? 0x1p-4 : 0x1p-10)));
      }
      break;
    case Mistake::unwritten_last:
      std::memcpy(result.address(result.size - 1), &last, result.element_bytes);
      break;
    case Mistake::write_before:
    case Mistake::write_after:
      *beside(result, mutant.mistake == Mistake::write_after) = 0;
      break;
    case Mistake::changed_input:
      for (size_t i = 0; i < call.input_count; ++i) {
        if (call.inputs[i] != nullptr && !is_scalar(call.inputs[i])) {
          *in(call, i).address(0) ^= 1;
        }
      }
      break;
    case Mistake::failure:
      return host().fail(TENON_FAILED, "this branch was never written");
  }
  return status;
}

}  // namespace

std::string Mutant::name() const {
  std::ostringstream text;
  text << "mutant:" << op << ':' << dtype << ':' << kBranches[static_cast<size_t>(branch)] << ':'
       << operand << ':' << number << ':' << kPaths[static_cast<size_t>(path)] << ':'
       << kMistakes[static_cast<size_t>(mistake)] << ':' << output;
  return text.str();
}

std::optional<Mutant> Mutant::parse(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, ':', ' ');
  std::istringstream words(text);
  std::string first;
  Mutant mutant;
  words >> first >> mutant.op >> mutant.dtype;
  read(words, kBranches, mutant.branch);
  words >> mutant.operand >> mutant.number;
  read(words, kPaths, mutant.path);
  read(words, kMistakes, mutant.mistake);
  words >> mutant.output;
  return first == "mutant" && words ? std::optional(mutant) : std::nullopt;
}

void Mutant::install() const {
  wrap(op, [mutant = *this](Call call, Run right) {
    return call.dtype == mutant.dtype && is_taken(mutant, call) ? make_mistake(mutant, call, right)
                                                                : right(call);
  });
}

}  // namespace tenon::faults
