#include "program/generalize.hpp"

#include <bit>
#include <tenon/functions.hpp>
#include <tenon/operators.hpp>

#include "program/probes.hpp"
#include "program/program.hpp"
#include "program/term_fitting.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kFirstWalk = 8;
constexpr int kMostRounds = 16;

/// Equal but for the order of sums, which another layout may change.
bool are_same_results(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.sizes() != b.sizes() || a.numel() == 0) {
    return a.dtype() == b.dtype() && a.sizes() == b.sizes();
  }
  if (!is_continuous(a.dtype())) {
    return equal(a.cpu(), b.cpu());
  }
  const DType wide = a.is_complex() ? kComplexDouble : kFloat64;
  const Tensor x = a.cpu().to(wide);
  const Tensor y = b.cpu().to(wide);
  const DType real = real_of(a.dtype());
  const double tolerance = real == kFloat64 ? 1e-11 : (real == kFloat32 ? 1e-5 : 1e-2);
  const auto largest = where(isfinite(y), abs(y), 0).max().item<double>();
  return isclose(x, y, 0, tolerance * largest, /*equal_nan=*/true).all().item<bool>();
}

class Generalization {
 public:
  Generalization(const ExportedFunction& function, TensorList examples,
                 const ExportOptions& options, Device device)
      : probes_(function, examples, options), dims_(probes_.dims()), device_(device) {}

  Trace finish() && {
    const Trace& example = probes_.at(probes_.example_sizes());
    if (dims_.empty()) {
      return {probes_.blueprint_of(example), example.tensors};
    }
    find_base();
    walk(kFirstWalk);
    for (int round = 0; round < kMostRounds; ++round) {
      const int64_t period = solve();
      if (!is_confirmed_elsewhere()) {
        continue;
      }
      // It takes two steps of a quotient to tell its divisor.
      if (walked_ > 2 * period) {
        confirm_the_ends();
        return std::move(solved_);
      }
      walk(std::min(2 * walked_, 2 * period + 1));
    }
    fail<ExportError>(
        "export: each further size refutes the formulas found for its numbers so far");
  }

 private:
  static DimSizes with(DimSizes sizes, size_t d, int64_t value) {
    sizes[d] = value;
    return sizes;
  }

  /// The same sequence on every machine.
  int64_t next_below(int64_t count) {
    seed_ = seed_ * 6364136223846793005 + 1442695040888963407;
    return static_cast<int64_t>((seed_ >> 20) % static_cast<uint64_t>(count));
  }

  bool are_alike(const DimSizes& a, const DimSizes& b) {
    return probes_.at(a).structure == probes_.at(b).structure &&
           probes_.at(a).ones == probes_.at(b).ones;
  }

  [[noreturn]] void refuse_branch(const DimSizes& a, const DimSizes& b,
                                  std::string_view more = "") {
    const std::vector<std::string>& first = probes_.at(a).structure;
    const std::vector<std::string>& second = probes_.at(b).structure;
    const auto [x, y] = std::ranges::mismatch(first, second);
    std::string how = fmt::format("its numbers{} do not follow from those{}", at_sizes(dims_, b),
                                  at_sizes(dims_, a));
    if (x != first.end()) {
      const std::string one = x->substr(0, x->find(' '));
      const std::string other = y->substr(0, y->find(' '));
      how = fmt::format("step {} is {}{}, and {}{}{}", x - first.begin(), one, at_sizes(dims_, a),
                        other, one == other ? " of other operands" : "", at_sizes(dims_, b));
    }
    fail<ExportError>(
        "export: what it does depends on the size: {}{}. Narrow the range, or take the branch or "
        "the loop out.",
        how, more);
  }

  /// Finds small sizes at which the function does what it does at the large ones.
  void find_base() {
    for (const Dim& dim : dims_) {
      base_.push_back(std::max<int64_t>(dim.min, 2));
    }
    for (size_t d = 0; d < dims_.size(); ++d) {
      const int64_t max = dims_[d].max;
      int64_t& size = base_[d];
      // A slice of all of a table can save a copy, so the very end may differ from the rest.
      int64_t far = max;
      if (!are_alike(base_, with(base_, d, far)) && max - size > 1) {
        far = max - 1;
      }
      const DimSizes first = base_;
      while (!are_alike(base_, with(base_, d, far))) {
        size = std::max(size + 1, std::min(size + size / 2, (size + far) / 2));
        if (size >= far) {
          refuse_branch(first, with(first, d, far));
        }
      }
      far_.push_back(far);
    }
    for (size_t d = 0; d < dims_.size(); ++d) {
      probes_.at(with(base_, d, far_[d]));
      probes_.at(with(base_, d, base_[d] + 1));
    }
  }

  /// Runs each dim at that many consecutive sizes from the base, in another order than the others.
  void walk(int64_t length) {
    std::vector<DimSizes> steps(length - walked_, base_);
    for (size_t d = 0; d < dims_.size(); ++d) {
      for (size_t i = 0; i < steps.size(); ++i) {
        steps[i][d] += (walked_ + static_cast<int64_t>(i)) % (dims_[d].max - base_[d] + 1);
        std::swap(steps[i][d], steps[next_below(static_cast<int64_t>(i) + 1)][d]);
      }
    }
    for (const DimSizes& sizes : steps) {
      probes_.at(sizes);
    }
    walked_ = length;
  }

  std::optional<std::string> changed_constant(const Trace& trace) {
    for (const auto& [key, tensor] : probes_.at(base_).tensors) {
      if (!have_same_bytes(tensor, trace.tensors.at(key))) {
        return key;
      }
    }
    return {};
  }

  /// The runs that formulas must explain.
  std::vector<DimSizes> usual_runs() {
    std::vector<DimSizes> runs = probes_.all_run();
    std::erase_if(runs, [&](const DimSizes& sizes) { return !are_alike(base_, sizes); });
    for (const DimSizes& sizes : runs) {
      if (const auto key = changed_constant(probes_.at(sizes))) {
        const Tensor& here = probes_.at(base_).tensors.at(*key);
        fail<ExportError>(
            "export: a constant depends on the size: one of {} {}{} is another, of the shape "
            "{},{}. "
            "Compute it with ops, such as arange().",
            here.dtype(), here.sizes(), at_sizes(dims_, base_),
            probes_.at(sizes).tensors.at(*key).sizes(), at_sizes(dims_, sizes));
      }
    }
    return runs;
  }

  /// Gives each term a formula that fits all usual runs. Returns the period of the floor divisions.
  int64_t solve() {
    const std::vector<DimSizes> runs = usual_runs();
    solved_ = {probes_.blueprint_of(probes_.at(base_)), probes_.at(base_).tensors};
    return fit_terms(solved_.blueprint, probes_, runs);
  }

  /// Whether the formulas give the very graph that the function does.
  bool predicts(const DimSizes& sizes) {
    const Trace& trace = probes_.at(sizes);
    return trace.structure == probes_.at(base_).structure && !changed_constant(trace) &&
           terms_fit(solved_.blueprint, sizes, trace);
  }

  /// Tries sizes that the formulas were not made from. False if they need another try.
  bool is_confirmed_elsewhere() {
    const auto nearby = [&] {
      DimSizes sizes = base_;
      for (size_t d = 0; d < dims_.size(); ++d) {
        sizes[d] += next_below(std::min(2 * walked_, dims_[d].max - base_[d] + 1));
      }
      return sizes;
    };
    std::vector<DimSizes> fresh;
    for (int attempt = 0; attempt < 32 && fresh.size() < dims_.size(); ++attempt) {
      if (const DimSizes sizes = nearby(); !probes_.has_run(sizes)) {
        fresh.push_back(sizes);
      }
    }
    for (size_t d = 0; d < dims_.size(); ++d) {
      // Code likes to treat round sizes in its own way.
      const int64_t middle = base_[d] + (dims_[d].max - base_[d]) / 8;
      const auto round = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(middle)));
      fresh.push_back(with(nearby(), d, std::max(round, base_[d])));
      fresh.push_back(with(nearby(), d, base_[d] + next_below(middle - base_[d] + 1)));
    }
    return std::ranges::all_of(
        fresh, [&](const DimSizes& sizes) { return !are_alike(base_, sizes) || predicts(sizes); });
  }

  /// Whether core or the function has cause to take another way at these sizes to the same result.
  bool may_differ(const DimSizes& sizes) {
    bool found = false;
    for (size_t d = 0; d < dims_.size(); ++d) {
      found = found || sizes[d] == dims_[d].min || sizes[d] == dims_[d].max;
    }
    const Variables variables(solved_.blueprint, sizes);
    for_each_term(solved_.blueprint, [&](const Term& term, const TermPlace& place) {
      found = found || (place.kind == TermPlace::Kind::size && !term.is_literal() &&
                        variables.integer(term) <= 1);
    });
    return found;
  }

  void compare_results(const DimSizes& sizes) {
    std::vector<Tensor> made;
    try {
      const ProgramState program(solved_.blueprint, solved_.tensors, device_);
      made = program.run_unfused(probes_.inputs_at(sizes));
      device_.synchronize();
    } catch (const Error& error) {
      refuse_branch(base_, sizes, fmt::format(", where the usual steps fail ({})", error.what()));
    }
    if (!std::ranges::equal(made, probes_.eager_at(sizes), are_same_results)) {
      refuse_branch(base_, sizes, ", where the usual steps give other results");
    }
  }

  /// Also runs the sizes below the base, and settles each run so far that was unlike it.
  void confirm_the_ends() {
    DimSizes lowest;
    for (size_t d = 0; d < dims_.size(); ++d) {
      lowest.push_back(dims_[d].min);
      const int64_t step = 1 + (base_[d] - dims_[d].min) / 64;
      for (int64_t size = dims_[d].min; size < base_[d]; size += step) {
        probes_.at(with(base_, d, size));
      }
      probes_.at(with(base_, d, dims_[d].max));
    }
    probes_.at(lowest);
    std::vector<DimSizes> others = probes_.all_run();
    std::erase_if(others, [&](const DimSizes& sizes) { return predicts(sizes); });
    for (const DimSizes& sizes : others) {
      if (!may_differ(sizes)) {
        refuse_branch(base_, sizes);
      }
    }
    for (const DimSizes& sizes : others) {
      compare_results(sizes);
    }
  }

  Probes probes_;
  const std::vector<Dim>& dims_;
  Device device_;
  DimSizes base_;
  DimSizes far_;
  int64_t walked_ = 0;
  uint64_t seed_ = 1;
  Trace solved_;
};

}  // namespace

Trace generalized(const ExportedFunction& function, TensorList examples,
                  const ExportOptions& options, Device device) {
  return Generalization(function, examples, options, device).finish();
}

}  // namespace tenon::detail
