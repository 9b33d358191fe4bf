// Einstein summation: the operands are contracted from left to right, each pair by one matmul.
#include <bitset>

#include "ops/lists.hpp"

namespace tenon {
namespace {

/// A label is a letter's code, or for a dimension under the ellipsis, its distance from the end.
constexpr size_t kLabelCount = 128;
static_assert(kMaxRank < 'A');
using LabelSet = std::bitset<kLabelCount>;

LabelSet set_of_labels(IntArrayRef labels) {
  LabelSet set;
  for (const int64_t label : labels) {
    set.set(label);
  }
  return set;
}

/// A tensor, and a label for each of its dimensions.
struct Term {
  Tensor value;
  Dims labels;

  LabelSet set() const { return set_of_labels(labels); }
  int64_t dim_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// Those of its labels that are in `wanted`, in its order.
  Dims among(const LabelSet& wanted) const {
    Dims found;
    for (const int64_t label : labels) {
      if (wanted[label]) {
        found.push_back(label);
      }
    }
    return found;
  }
  Dims dims_of(IntArrayRef some) const {
    Dims dims;
    for (const int64_t label : some) {
      dims.push_back(dim_of(label));
    }
    return dims;
  }
  Term summed_to(const LabelSet& kept) const {
    const Dims dims = dims_of(among(~kept));
    return dims.empty() ? *this : Term{sum(value, dims), among(kept)};
  }
};

class Equation {
 public:
  Equation(std::string_view text, TensorList operands) : text_(text) {
    std::string bare(text);
    std::erase(bare, ' ');
    const size_t arrow = bare.find("->");
    std::string_view inputs = std::string_view(bare).substr(0, arrow);
    if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
      refuse(fmt::format("it is not for {} operands", operands.size()));
    }
    sizes_.fill(1);
    for (const Tensor& operand : operands) {
      const size_t comma = std::min(inputs.find(','), inputs.size());
      add_operand(inputs.substr(0, comma), operand);
      inputs.remove_prefix(std::min(comma + 1, inputs.size()));
    }
    if (arrow == std::string::npos) {
      output = labels_in("...", unlabelled_);
      for (size_t letter = 'A'; letter < kLabelCount; ++letter) {
        if (uses_[letter] == 1) {
          output.push_back(static_cast<int64_t>(letter));
        }
      }
      return;
    }
    output = labels_in(std::string_view(bare).substr(arrow + 2), unlabelled_);
    for (const int64_t label : output) {
      if (uses_[label] == 0 || std::ranges::count(output, label) > 1) {
        refuse(fmt::format("{} must be in an operand, and once in the output", name_of(label)));
      }
    }
  }

  Dims shape_of(IntArrayRef labels) const {
    Dims shape;
    for (const int64_t label : labels) {
      shape.push_back(sizes_[label]);
    }
    return shape;
  }

  /// No label is twice in one.
  std::vector<Term> terms;
  Dims output;

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    fail("einsum: cannot use \"{}\": {}", text_, reason);
  }

  static std::string name_of(int64_t label) {
    return label < 'A' ? "the ellipsis" : std::string(1, static_cast<char>(label));
  }

  Dims labels_in(std::string_view text, int64_t under_ellipsis) const {
    Dims labels;
    const size_t ellipsis = text.find("...");
    for (size_t i = 0; i < text.size(); ++i) {
      if (i == ellipsis) {
        while (under_ellipsis > 0) {
          labels.push_back(--under_ellipsis);
        }
        i += 2;
      } else if ((text[i] >= 'A' && text[i] <= 'Z') || (text[i] >= 'a' && text[i] <= 'z')) {
        labels.push_back(text[i]);
      } else {
        refuse(fmt::format("\"{}\" is not letters with at most one ellipsis", text));
      }
    }
    return labels;
  }

  void add_operand(std::string_view text, const Tensor& operand) {
    const int64_t unlabelled = operand.dim() - std::ssize(labels_in(text, 0));
    Term term{operand, labels_in(text, unlabelled)};
    if (std::ssize(term.labels) != operand.dim()) {
      refuse(fmt::format("\"{}\" does not fit the shape {}", text, operand.sizes()));
    }
    unlabelled_ = std::max(unlabelled_, unlabelled);
    for (int64_t d = 0; d < operand.dim(); ++d) {
      const int64_t label = term.labels[d];
      const int64_t size = operand.sizes()[d];
      const int64_t own = operand.sizes()[term.dim_of(label)];
      if (size != own || (size != 1 && sizes_[label] != 1 && size != sizes_[label])) {
        refuse(fmt::format("{} has the size {} in the shape {}, and also the size {}",
                           name_of(label), size, operand.sizes(),
                           size != own ? own : sizes_[label]));
      }
      sizes_[label] = size == 1 ? sizes_[label] : size;
      ++uses_[label];
    }
    for (int64_t d = operand.dim() - 1; d > 0; --d) {
      if (const int64_t twin = term.dim_of(term.labels[d]); twin != d) {
        term.value = term.value.diagonal(0, twin, d).movedim(-1, twin);
        term.labels.erase(d);
      }
    }
    terms.push_back(std::move(term));
  }

  std::string_view text_;
  std::array<int64_t, kLabelCount> sizes_;
  std::array<int64_t, kLabelCount> uses_{};
  int64_t unlabelled_ = 0;
};

/// A dimension of size 1 broadcasts, which is the same as not being there.
Term squeezed(const Term& term) {
  LabelSet kept;
  for (int64_t d = 0; d < term.value.dim(); ++d) {
    kept[term.labels[d]] = term.value.sizes()[d] != 1;
  }
  return kept == term.set() ? term : Term{term.value.squeeze(), term.among(kept)};
}

Dims joined(Dims a, IntArrayRef b, IntArrayRef c) {
  a.append(b);
  a.append(c);
  return a;
}

/// The product of two terms, summed over all labels but those that are `needed` later.
Term contracted(const Equation& equation, const Term& left, const Term& right,
                const LabelSet& needed) {
  const Term a = left.summed_to(needed | right.set());
  const Term b = right.summed_to(needed | left.set());
  const Dims batch = a.among(b.set() & needed);
  const Dims summed = a.among(~needed);
  const Dims rows = a.among(~b.set());
  const Dims columns = b.among(~a.set());
  const auto matrices = [&](const Term& term, IntArrayRef down, IntArrayRef across) {
    return term.value.permute(term.dims_of(joined(batch, down, across)))
        .reshape({product(equation.shape_of(batch)), product(equation.shape_of(down)),
                  product(equation.shape_of(across))});
  };
  Tensor x = matrices(a, rows, summed);
  Tensor y = matrices(b, summed, columns);
  if (!summed.empty() && !is_continuous(x.dtype()) && !is_continuous(y.dtype())) {
    // A sum above may have widened one.
    x = x.to(promote_types(x.dtype(), y.dtype()));
    y = y.to(x.dtype());
  }
  const Dims labels = joined(batch, rows, columns);
  return {in_shape(summed.empty() ? x * y : bmm(x, y), equation.shape_of(labels)), labels};
}

}  // namespace

/// Sums of products, as an equation such as "bij,bjk->bik" says: a letter for each dimension, or an
/// ellipsis for several that broadcast. Without "->", the output has the ellipsis and then the
/// letters that occur once, in order. Operands are contracted from left to right.
/// @op variadic accuracy=accumulated autocast=lower
/// @sample [2,3,4] [2,4,5] equation=bij,bjk->bki
/// @sample [2,1,3,4] [3,5,4] equation=...ij,...kj
/// @sample [3,4,3] equation=iji->j
/// @sample [2,3] [3,4,2] [4] equation=ij,jkl,k->i
Tensor einsum(std::string_view equation, TensorList operands, Out out) {
  const Tensor& first = first_of("einsum", operands);
  Equation parsed(equation, operands);
  std::vector<Term>& terms = parsed.terms;
  const LabelSet output = set_of_labels(parsed.output);
  if (terms.size() == 1) {
    const Term result = terms[0].summed_to(output);
    return deliver("einsum", result.value.permute(result.dims_of(parsed.output)), out);
  }
  std::ranges::transform(terms, terms.begin(), squeezed);
  // One matmul rounds once by itself.
  const bool one_step = terms.size() == 2 && ((terms[0].set() ^ terms[1].set()) & ~output).none();
  const bool widens =
      !one_step && is_half(first.dtype()) && common_dtype(operands) == first.dtype();
  std::vector<LabelSet> needed(terms.size(), output);
  for (size_t i = terms.size(); i-- > 0;) {
    terms[i].value = widens ? terms[i].value.to(kFloat32) : terms[i].value;
    if (i > 0) {
      needed[i - 1] = needed[i] | terms[i].set();
    }
  }
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    result = contracted(parsed, result, terms[i], needed[i]);
  }
  const Dims order = result.dims_of(Term{{}, parsed.output}.among(result.set()));
  const Tensor value = widens ? result.value.to(first.dtype()) : result.value;
  return deliver("einsum", value.permute(order).view(parsed.shape_of(parsed.output)), out);
}

}  // namespace tenon
