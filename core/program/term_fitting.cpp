#include "program/term_fitting.hpp"

#include <bit>
#include <cmath>

#include "program/solver.hpp"

namespace tenon::detail {
namespace {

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

std::string place_text(const TermPlace& place) {
  constexpr std::array kWhat = {"a size",    "a size",   "a stride",
                                "an offset", "a number", "an attribute"};
  return fmt::format("{} in {}", kWhat[static_cast<size_t>(place.kind)],
                     place.call != nullptr ? "its call of " + std::string(place.call->op->name)
                                           : "a result or a temporary");
}

std::optional<Term> formula_for(Solver& solver, const std::vector<Scalar>& seen,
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

[[noreturn]] void refuse_number(const std::vector<Dim>& dims, const std::vector<DimSizes>& runs,
                                const std::vector<Scalar>& seen, const TermPlace& place) {
  std::string values;
  for (size_t i = 0; i < runs.size(); ++i) {
    const bool changes = i == 0 || !is_same_number(seen[i], seen[i - 1]);
    if (i + 1 == runs.size() || (changes && values.size() < 120)) {
      values += fmt::format("{}{}{}", i == 0 ? "" : "; ", seen[i].real(), at_sizes(dims, runs[i]));
    }
  }
  fail<ExportError>(
      "export: {} depends on the size in a way that no formula gives: it is {}. Narrow the "
      "range, or compute it with ops.",
      place_text(place), values);
}

}  // namespace

int64_t fit_terms(Blueprint& blueprint, Probes& probes, const std::vector<DimSizes>& runs) {
  blueprint.dims = probes.dims();
  struct Open {
    Term* term;
    TermPlace place;
    std::vector<Scalar> seen;
  };
  std::vector<const Trace*> traces;
  for (const DimSizes& sizes : runs) {
    traces.push_back(&probes.at(sizes));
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
  for (const std::vector<InputSize>& sizes : probes.input_sizes()) {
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
      refuse_number(blueprint.dims, runs, open[0].seen, open[0].place);
    }
  }
  blueprint.expressions = solver.expressions();
  return solver.period();
}

bool terms_fit(Blueprint& blueprint, const DimSizes& sizes, const Trace& trace) {
  const Variables variables(blueprint, sizes);
  bool holds = true;
  size_t next = 0;
  for_each_term(blueprint, [&](const Term& term, const TermPlace& place) {
    const Scalar seen = trace.numbers[next++];
    holds = holds && ((place.size != nullptr && variables.integer(*place.size) == 1) ||
                      is_what_was_seen(variables[term], seen, precision_of(place)));
  });
  return holds;
}

}  // namespace tenon::detail
