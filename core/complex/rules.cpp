// Executes a call that has a complex operand, as real calls. An op without a rule here is refused.
//
// Every rule is holomorphic, so the op's own derivatives hold. Batched operands pass through to the
// real calls.
#include <cmath>
#include <numbers>

#include "complex/formulas.hpp"
#include "dispatch/job.hpp"
#include "dispatch/outputs.hpp"

namespace tenon::detail::on_complex {
namespace {

/// A checked call.
class ComplexCall {
 public:
  explicit ComplexCall(const Call& given) : call(given) { infer(call, inferred); }

  /// An elementwise op's input as a tensor on the call's device: complex, or its real precision.
  Tensor narrowest(size_t i) const {
    const Tensor& x = call.in(i);
    const DType dtype = x.is_complex() ? inferred.dtype : carrier_of(inferred.dtype);
    return is_number(x)
               ? full({}, rounded_to(number_value(x), dtype), TensorOptions(dtype).device(device()))
               : placed(x.to(dtype));
  }
  Tensor promoted(size_t i) const { return narrowest(i).to(inferred.dtype); }
  Tensor pairs(size_t i) const { return as_carrier(promoted(i)); }
  Tensor placed(const Tensor& x) const { return may_join(x) ? sent_to(x, device()) : x; }

  const Call& call;
  Inferred inferred;

 private:
  static bool may_join(const Tensor& x) { return x.dim() == 0 && x.device() == host_device(); }

  Device device() const {
    bool has_tensor = false;
    for (const Tensor& x : call.inputs) {
      if (!is_number(x) && !may_join(x)) {
        return x.device();
      }
      has_tensor = has_tensor || !is_number(x);
    }
    if (call.out().defined()) {
      return call.out().device();
    }
    return has_tensor ? host_device() : default_device();
  }
};

[[noreturn]] void refuse_for_want_of_order(std::string_view op, DType dtype) {
  fail<TypeError>(
      "{} does not take {}, as complex numbers have no order. Use abs(), real() or imag() first.",
      op, dtype);
}

/// Of a reduction, a scan or a scatter.
int64_t combiner_of(const ComplexCall& c) {
  const int64_t combiner = c.call.integer(1);
  if (combiner == TENON_COMBINE_MAX || combiner == TENON_COMBINE_MIN) {
    refuse_for_want_of_order(kCombinerNames[combiner], c.inferred.dtype);
  }
  return combiner;
}

Tensor for_both_parts(const Tensor& index) {
  Dims shape = index.sizes();
  shape.push_back(2);
  return index.unsqueeze(-1).expand(shape);
}

Tensor copy_rule(const ComplexCall& c) {
  const Tensor& source = c.call.in(0);
  const Tensor& target = c.call.out();
  const auto copy = [&](const Tensor& to, const Tensor& from) {
    call(c.call.op, {from}, c.call.attrs, in_place(to));
  };
  if (!source.is_complex()) {
    copy(real(target), source);
    imag(target).zero_();
  } else if (target.is_complex()) {
    copy(as_carrier(target), as_carrier(source));
  } else if (target.dtype() == kBool) {
    copy(target, source != 0);
  } else {
    fail<TypeError>(
        "cannot convert {} to {}, which would drop the imaginary parts. Use real() or abs() first.",
        source.dtype(), target.dtype());
  }
  return {};
}

/// As in PyTorch, an optimizer takes each part for a parameter of its own.
Tensor step_rule(const ComplexCall& c) {
  Operands operands(c.call);
  for (size_t i = 0; i < c.call.inputs.size(); ++i) {
    operands.replace_input(i, as_carrier(c.call.in(i)));
  }
  for (size_t i = 0; i < c.call.outputs.size(); ++i) {
    operands.replace_output(i, as_carrier(c.call.out(i)));
  }
  dispatch(operands.call());
  return {};
}

Tensor additive_rule(const ComplexCall& c) {
  return joined(call(c.call.op, {c.pairs(0), c.pairs(1)}));
}

Tensor pow_rule(const ComplexCall& c) {
  constexpr double kMostMultiplied = 64;
  if (is_number(c.call.in(1))) {
    const Scalar n = number_value(c.call.in(1));
    if (equals(n, 0.5)) {
      return sqrt_of(c.promoted(0));
    }
    if (equals(n, std::floor(n.real())) && std::abs(n.real()) <= kMostMultiplied) {
      return whole_power(c.promoted(0), n.to<int64_t>());
    }
  }
  return power(c.promoted(0), c.promoted(1));
}

Tensor eq_rule(const ComplexCall& c) {
  const Tensor same = c.pairs(0) == c.pairs(1);
  return same.select(-1, 0) & same.select(-1, 1);
}

Tensor where_rule(const ComplexCall& c) {
  return joined(where(c.placed(c.call.in(0)).unsqueeze(-1), c.pairs(1), c.pairs(2)));
}

template <auto kSum, auto kProduct>
Tensor combining_rule(const ComplexCall& c) {
  return (combiner_of(c) == TENON_COMBINE_SUM ? kSum : kProduct)(c.call.in(0), c.call.integer(0));
}

Tensor gather_rule(const ComplexCall& c) {
  return joined(
      call(c.call.op, {as_carrier(c.call.in(0)), for_both_parts(c.call.in(1))}, c.call.attrs));
}

Tensor scatter_rule(const ComplexCall& c) {
  const Tensor& base = c.call.in(0);
  const Tensor& index = c.call.in(1);
  const int64_t dim = c.call.integer(0);
  const int64_t combiner = combiner_of(c);
  if (combiner == TENON_COMBINE_PROD) {
    fail<TypeError>("scatter has no product of {}", base.dtype());
  }
  Tensor source = c.call.in(2);
  if (combiner == TENON_COMBINE_REPLACE) {
    // A kernel may let any update win, and so could take the two parts from different ones.
    const Tensor last = scattered(zeros(base.sizes(), index.options()), dim, index,
                                  positions_along(index, dim), TENON_COMBINE_MAX);
    source = source.gather(dim, last.gather(dim, index));
  }
  return joined(
      scattered(as_carrier(base), dim, for_both_parts(index), as_carrier(source), combiner));
}

template <Tensor (*kFunction)(const Tensor&)>
Tensor unary_rule(const ComplexCall& c) {
  return kFunction(c.call.in(0));
}

struct ComplexRule {
  std::string_view op;
  /// Gives the result, or writes the outputs itself and gives nothing.
  Tensor (*run)(const ComplexCall& c);
};

constexpr auto kComplexRules = std::to_array<ComplexRule>({
    {"copy", copy_rule},
    {"transfer", copy_rule},
    {"add", additive_rule},
    {"sub", additive_rule},
    {"neg", [](const ComplexCall& c) { return joined(-c.pairs(0)); }},
    {"mul", [](const ComplexCall& c) { return product(c.narrowest(0), c.narrowest(1)); }},
    {"div", [](const ComplexCall& c) { return quotient(c.narrowest(0), c.narrowest(1)); }},
    {"pow", pow_rule},
    {"eq", eq_rule},
    {"where", where_rule},
    {"reduce", combining_rule<sum_along, product_along>},
    {"scan", combining_rule<running_sum, running_product>},
    {"gather", gather_rule},
    {"scatter", scatter_rule},
    {"matmul", [](const ComplexCall& c) { return matrix_product(c.call.in(0), c.call.in(1)); }},
    {"sqrt", unary_rule<sqrt_of>},
    {"exp", unary_rule<exp_of>},
    {"expm1", unary_rule<expm1_of>},
    {"log", unary_rule<log_of>},
    {"log1p", unary_rule<log1p_of>},
    {"log2", [](const ComplexCall& c) { return log_of(c.call.in(0)) / std::numbers::ln2; }},
    {"log10", [](const ComplexCall& c) { return log_of(c.call.in(0)) / std::numbers::ln10; }},
    {"sin", unary_rule<sin_of>},
    {"cos", unary_rule<cos_of>},
    {"tan", unary_rule<tan_of>},
    {"sinh", unary_rule<sinh_of>},
    {"cosh", unary_rule<cosh_of>},
    {"tanh", unary_rule<tanh_of>},
    {"sigmoid", unary_rule<sigmoid_of>},
    {"sgd_step", step_rule},
    {"sgd_momentum_step", step_rule},
    {"adam_step", step_rule},
    {"amsgrad_step", step_rule},
});

constexpr auto kOrderingOps = std::to_array<std::string_view>(
    {"lt", "maximum", "minimum", "argmax", "sort", "relu", "max_pool"});

void write_outputs(const Call& call, Results results) {
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.out(i).defined()) {
      deliver(call.op.name, std::move(results[i]), {&call.out(i), call.resizes_outputs});
    } else {
      call.out(i) = std::move(results[i]);
    }
  }
}

void execute_as_real_calls(const Call& call) {
  const Op& op = call.op;
  const WithoutLayers below_all;
  const auto operand = std::ranges::find_if(
      call.inputs, [](const Tensor& input) { return input.defined() && input.is_complex(); });
  const bool has_complex_input = operand != call.inputs.end();
  if (!has_complex_input && !op.needs_output) {
    write_outputs(call, call_for_all(op, call.inputs, call.attrs));
    return;
  }
  const auto* const rule = std::ranges::find(kComplexRules, op.name, &ComplexRule::op);
  if (rule == kComplexRules.end() || op.kind == OpKind::vendor) {
    const DType dtype = has_complex_input ? (*operand)->dtype() : call.out().dtype();
    if (std::ranges::find(kOrderingOps, op.name) != kOrderingOps.end()) {
      refuse_for_want_of_order(op.id == TENON_OP_LT ? "a comparison" : op.name, dtype);
    }
    fail<TypeError>("{} does not take {}", op.name, dtype);
  }
  if (Tensor result = rule->run(ComplexCall(call)); result.defined()) {
    write_outputs(call, std::move(result));
  }
}

const bool is_installed = (execute_on_complex = execute_as_real_calls) != nullptr;

}  // namespace
}  // namespace tenon::detail::on_complex
