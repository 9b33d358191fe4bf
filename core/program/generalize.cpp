#include "program/generalize.hpp"

#include <bit>
#include <cmath>
#include <tenon/functions.hpp>
#include <tenon/operators.hpp>

#include "program/probes.hpp"
#include "program/program.hpp"
#include "program/solver.hpp"

namespace tenon::detail {
namespace {

using Place = TermPlace::Kind;

constexpr int64_t kFirstWalk = 8;
constexpr int kMostRounds = 16;

/// The dtype that a real number in that place has been rounded to.
DType precision_of(const TermPlace& place) {
  return place.call != nullptr && place.call->op->id == TENON_OP_FILL ? place.call->dtype
                                                                      : kFloat64;
}

bool is_same_number(Scalar a, Scalar b) {
  return a.is_floating_point()
             ? std::bit_cast<int64_t>(a.real()) == std::bit_cast<int64_t>(b.real())
             : a.to<int64_t>() == b.to<int64_t>();
}

bool is_what_was_seen(Scalar made, Scalar seen, DType dtype) {
  if (!seen.is_floating_point()) {
    return is_same_number(made, seen);
  }
  const double slack = slack_of_reals(dtype);
  return is_same_number(made, seen) ||
         std::abs(rounded_to(made, dtype).real() - seen.real()) <= slack * std::abs(seen.real());
}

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

std::string place_text(const TermPlace& place) {
  constexpr std::array kWhat = {"a size",    "a size",   "a stride",
                                "an offset", "a number", "an attribute"};
  return fmt::format("{} in {}", kWhat[static_cast<size_t>(place.kind)],
                     place.call != nullptr ? "its call of " + std::string(place.call->op->name)
                                           : "a result or a temporary");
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

  static std::optional<Term> formula_for(Solver& solver, const std::vector<Scalar>& seen,
                                         const TermPlace& place) {
    if (std::ranges::all_of(seen, [&](Scalar value) { return is_same_number(value, seen[0]); })) {
      return Term{seen[0]};
    }
    std::vector<double> reals;
    Solver::Column integers;
    for (const Scalar value : seen) {
      reals.push_back(value.real());
      integers.push_back(value.to<int64_t>());
    }
    if (seen[0].is_floating_point()) {
      return solver.real(reals, precision_of(place));
    }
    return seen[0].type() == kInt64 ? solver.integer(integers) : std::nullopt;
  }

  [[noreturn]] void refuse_number(const std::vector<DimSizes>& runs,
                                  const std::vector<Scalar>& seen, const TermPlace& place) const {
    std::string values;
    for (size_t i = 0; i < runs.size(); ++i) {
      const bool changes = i == 0 || !is_same_number(seen[i], seen[i - 1]);
      if (i + 1 == runs.size() || (changes && values.size() < 120)) {
        values +=
            fmt::format("{}{}{}", i == 0 ? "" : "; ", seen[i].real(), at_sizes(dims_, runs[i]));
      }
    }
    fail<ExportError>(
        "export: {} depends on the size in a way that no formula gives: it is {}. Narrow the "
        "range, or compute it with ops.",
        place_text(place), values);
  }

  /// Gives each term a formula that fits all usual runs. Returns the period of the floor divisions.
  int64_t solve() {
    const std::vector<DimSizes> runs = usual_runs();
    solved_ = {probes_.blueprint_of(probes_.at(base_)), probes_.at(base_).tensors};
    Blueprint& blueprint = solved_.blueprint;
    blueprint.dims = dims_;
    struct Open {
      Term* term;
      TermPlace place;
      std::vector<Scalar> seen;
    };
    std::vector<const Trace*> traces;
    for (const DimSizes& sizes : runs) {
      traces.push_back(&probes_.at(sizes));
    }
    std::vector<Open> open;
    for_each_term(blueprint, [&](Term& term, const TermPlace& place) {
      Open& added = open.emplace_back(Open{&term, place});
      for (const Trace* trace : traces) {
        added.seen.push_back(trace->numbers[open.size() - 1]);
      }
    });
    Solver solver(runs);
    size_t declared = 0;
    for (const std::vector<InputSize>& sizes : probes_.input_sizes()) {
      for (const InputSize& size : sizes) {
        *open[declared++].term = size.dim < 0 ? Term{size.offset} : solver.declare(size);
      }
    }
    open.erase(open.begin(), open.begin() + declared);
    std::ranges::stable_sort(open, {}, [](const Open& o) { return o.place.kind; });
    // One that fails may still follow from those that come after it.
    for (size_t left = 0; !open.empty(); left = open.size()) {
      std::vector<std::vector<Scalar>> failed;
      std::erase_if(open, [&](const Open& o) {
        const auto is_it = [&](const auto& f) {
          return std::ranges::equal(f, o.seen, is_same_number);
        };
        if (failed.size() >= 8 || std::ranges::any_of(failed, is_it)) {
          return false;
        }
        const std::optional<Term> term = formula_for(solver, o.seen, o.place);
        if (term) {
          *o.term = *term;
        } else {
          failed.push_back(o.seen);
        }
        return term.has_value();
      });
      if (!open.empty() && open.size() == left) {
        refuse_number(runs, open[0].seen, open[0].place);
      }
    }
    blueprint.expressions = solver.expressions();
    return solver.period();
  }

  /// Whether the formulas give the very graph that the function does.
  bool predicts(const DimSizes& sizes) {
    const Trace& trace = probes_.at(sizes);
    if (trace.structure != probes_.at(base_).structure || changed_constant(trace)) {
      return false;
    }
    const Variables variables(solved_.blueprint, sizes);
    bool holds = true;
    size_t next = 0;
    for_each_term(solved_.blueprint, [&](const Term& term, const TermPlace& place) {
      const Scalar seen = trace.numbers[next++];
      holds = holds && ((place.size != nullptr && variables.integer(*place.size) == 1) ||
                        is_what_was_seen(variables[term], seen, precision_of(place)));
    });
    return holds;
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
      found = found ||
              (place.kind == Place::size && !term.is_literal() && variables.integer(term) <= 1);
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
