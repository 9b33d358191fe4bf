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

constexpr std::array<std::string_view, 27> kBranches = {
    "strided",         "transposed",   "negative_stride", "zero_stride",
    "misaligned",      "scalar",       "not_finite",      "tail",
    "multiple",        "larger",       "single",          "longer_rows",
    "higher_rank",     "in_place",     "attribute",       "last_dim",
    "inner_dim",       "sentinel",     "only_sentinels",  "long_sum",
    "cached_strides",  "cached_shape", "cached_batch",    "cached_attribute",
    "cached_contents", "cached_dtype", "cache_full"};
constexpr std::array<std::string_view, 3> kPaths = {"any", "contiguous", "general"};
constexpr std::array<std::string_view, 13> kMistakes = {"wrong_first",
                                                        "wrong_last",
                                                        "wrong_middle",
                                                        "slightly_wrong",
                                                        "unwritten_last",
                                                        "write_before",
                                                        "write_after",
                                                        "changed_input",
                                                        "failure",
                                                        "dirty_accumulator",
                                                        "shared_accumulator",
                                                        "narrow_accumulator",
                                                        "none"};
constexpr const char* kFailure = "this branch was never written";

template <class Enum>
void read(std::istream& words, const auto& names, Enum& value) {
  std::string word;
  words >> word;
  const auto* found = std::ranges::find(names, word);
  value = static_cast<Enum>(found - names.begin());
  words.setstate(found == names.end() ? std::ios::failbit : std::ios::goodbit);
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

/// Element i becomes its sum with element j of `other`.
void add_to(const Elements& result, int64_t i, const Elements& other, int64_t j) {
  if (sdk::is_float(result.tensor.dtype)) {
    result.set(i, result.get(i) + other.get(j));
  } else {
    result.set_integer(i, static_cast<int64_t>(static_cast<uint64_t>(result.integer(i)) +
                                               static_cast<uint64_t>(other.integer(j))));
  }
}

/// A sum that is kept in 11 bits or its own 8, a float64 one in 24, an int64 in 32 and an int32 in
/// a float. Narrower integers saturate.
class NarrowSum {
 public:
  explicit NarrowSum(const Elements& result) : result_(result) {}

  void add(const Elements& a, int64_t i, const Elements* b = nullptr, int64_t j = 0) {
    const uint32_t dtype = result_.tensor.dtype;
    if (sdk::is_float(dtype)) {
      const int bits = dtype == TENON_FLOAT64 ? 24 : dtype == TENON_BFLOAT16 ? 8 : 11;
      real_ = rounded_to_bits(real_ + a.get(i) * (b != nullptr ? b->get(j) : 1), bits);
      return;
    }
    const auto sum = static_cast<int64_t>(
        static_cast<uint64_t>(a.integer(i)) * (b != nullptr ? b->integer(j) : 1) + whole_);
    const auto [lowest, highest] = range_of(result_);
    whole_ = dtype == TENON_INT64 ? static_cast<int32_t>(sum)
             : dtype == TENON_INT32
                 ? static_cast<int64_t>(static_cast<float>(static_cast<int32_t>(sum)))
                 : std::clamp(sum, lowest, highest);
  }

  void store(int64_t i) const {
    sdk::is_float(result_.tensor.dtype) ? result_.set(i, real_) : result_.set_integer(i, whole_);
  }

 private:
  const Elements& result_;
  double real_ = 0;
  int64_t whole_ = 0;
};

/// For reduce, scan and matmul.
void sum_narrowly(Call call) {
  const Elements x = in(call);
  const Elements result = out(call);
  if (call.op == TENON_OP_MATMUL) {
    const Elements b = in(call, 1);
    const int64_t m = x.tensor.dl.shape[x.tensor.dl.ndim - 2];
    const int64_t k = last_size(&x.tensor);
    const int64_t n = last_size(&b.tensor);
    for (int64_t i = 0; i < result.size; ++i) {
      NarrowSum sum(result);
      for (int64_t j = 0; j < k; ++j) {
        sum.add(x, i / n * k + j, &b, (i / n / m * k + j) * n + i % n);
      }
      sum.store(i);
    }
    return;
  }
  const int dim = static_cast<int>(call.attrs[0].as.i);
  const std::vector<int64_t> starts = x.line_starts(dim);
  const int64_t step = x.line_step(dim);
  for (int64_t line = 0; line < std::ssize(starts); ++line) {
    NarrowSum sum(result);
    for (int64_t j = 0; j < x.tensor.dl.shape[dim]; ++j) {
      sum.add(x, starts[line] + j * step);
      sum.store(call.op == TENON_OP_SCAN ? starts[line] + j * step : line);
    }
  }
}

TenonStatus make_mistake(const Mutant& mutant, Call call, Run right) {
  const Elements result = out(call, mutant.output);
  Edited copy(call);
  const Elements before = copy.detach(call.input_count + mutant.output);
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
      std::memcpy(result.address(result.size - 1), before.address(result.size - 1),
                  result.element_bytes);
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
      return host().fail(TENON_FAILED, kFailure);
    case Mistake::dirty_accumulator:
      for (int64_t i = 0; i < result.size; ++i) {
        add_to(result, i, before, i);
      }
      break;
    case Mistake::shared_accumulator:
      for (int64_t i = 1; i < result.size; ++i) {
        add_to(result, i, result, i - 1);
      }
      break;
    case Mistake::narrow_accumulator:
      sum_narrowly(call);
      break;
    case Mistake::none:
      break;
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

std::vector<std::string> Mutant::symptoms() const {
  switch (mistake) {
    case Mistake::write_before:
    case Mistake::write_after:
      return {"KERNEL-3: "};
    case Mistake::changed_input:
      // In place, the input is the output.
      return {"KERNEL-4: ", " elements are wrong)"};
    case Mistake::failure:
      return {kFailure};
    default:
      return {" elements are wrong)"};
  }
}

void Mutant::install() const {
  wrap(op, [mutant = *this](Call call, Run right) {
    return mutant.is_taken_by(call) ? make_mistake(mutant, call, right) : right(call);
  });
}

}  // namespace tenon::faults
