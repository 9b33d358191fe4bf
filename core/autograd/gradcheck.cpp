#include <algorithm>
#include <cmath>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>
#include <tenon/gradcheck.hpp>

#include "dispatch/carried.hpp"
#include "runtime/log.hpp"
#include "tensor/overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::autograd {

using namespace detail;

namespace {

using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

bool is_variable(const Tensor& x) { return x.defined() && x.requires_grad(); }

/// A complex tensor is checked as the pairs of its parts, and so is its gradient.
Tensor reals_of(const Tensor& x) { return x.is_complex() ? as_carrier(x) : x; }

Tensors variables_in(Tensors tensors) {
  std::erase_if(tensors, std::not_fn(is_variable));
  return tensors;
}

void check_perturbable(std::string_view caller, std::string_view role, const Tensors& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& x = tensors[i];
    if (!is_variable(x)) {
      continue;
    }
    if (const std::optional<int64_t> dim = self_overlap(x)) {
      fail(
          "{}: {} {} overlaps itself in dimension {} (shape {}, strides {}), so its elements "
          "cannot "
          "be perturbed one at a time. Pass a contiguous() copy of it.",
          caller, role, i, *dim, x.sizes(), x.strides());
    }
    if (carrier_of(x.dtype()) != kFloat64) {
      log_line(
          TENON_LOG_WARNING,
          fmt::format("{}: {} {} is {}, in which differences are likely too coarse. Use float64.",
                      caller, role, i, x.dtype()));
    }
  }
}

void check_inputs(std::string_view caller, const Tensors& inputs) {
  if (std::ranges::none_of(inputs, is_variable)) {
    fail<ValueError>("{}: no input requires grad", caller);
  }
  check_perturbable(caller, "input", inputs);
}

Dims index_of(int64_t position, IntArrayRef shape) {
  Dims index = shape;
  for (size_t d = shape.size(); d-- > 0; position /= shape[d]) {
    index[d] = position % shape[d];
  }
  return index;
}

/// The element at a row-major position, unknown to autograd.
Tensor element_of(const Tensor& x, int64_t position) {
  const Dims index = index_of(position, x.sizes());
  int64_t offset = impl(x).offset;
  for (size_t d = 0; d < index.size(); ++d) {
    offset += index[d] * x.strides()[d];
  }
  return make_alias(x, {}, {}, offset);
}

/// Changes one element for a scope. Its version goes back too, so that a graph which has saved the
/// tensor stays usable.
class Perturbation {
 public:
  Perturbation(const Tensor& x, int64_t position)
      : element_(element_of(x, position)),
        centre_(element_.item<double>()),
        version_(impl(x).storage->version) {}
  ~Perturbation() {
    element_.fill_(centre_);
    impl(element_).storage->version = version_;
  }
  Perturbation(const Perturbation&) = delete;
  Perturbation& operator=(const Perturbation&) = delete;

  void shift(double by) const { element_.fill_(centre_ + by); }

 private:
  Tensor element_;
  double centre_;
  uint32_t version_;
};

class Check {
 public:
  Check(std::string_view caller, const CheckedFunction& function, const Tensors& inputs,
        const GradcheckOptions& options)
      : caller_(caller),
        function_(function),
        inputs_(inputs),
        options_(options),
        variables_(variables_in(inputs)),
        outputs_(function(inputs)) {
    // If nothing requires grad the graph was cut, and then nothing may depend on the inputs.
    const bool any = std::ranges::any_of(outputs_, is_variable);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& output = outputs_[i];
      if (any ? is_variable(output) : output.defined() && is_continuous(output.dtype())) {
        checked_.push_back(i);
      }
    }
  }

  void run() const {
    // For each checked element of the outputs, the gradients of all variables, end to end.
    std::vector<Values> rows;
    for (const size_t o : checked_) {
      const Tensor& output = outputs_[o];
      for (int64_t j = 0; j < reals_of(output).numel(); ++j) {
        const Tensor weights = zeros_like(output);
        element_of(reals_of(weights), j).fill_(1);
        rows.push_back(backward_of(output, weights));
        if (differ(rows.back(), backward_of(output, weights), options_.nondet_tol)) {
          fail<GradcheckError>(
              "{}: two backward passes from output {} differ by more than nondet_tol, {}", caller_,
              o, options_.nondet_tol);
        }
      }
    }
    size_t column = 0;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      for (int64_t k = 0; is_variable(inputs_[i]) && k < reals_of(inputs_[i]).numel(); ++k) {
        compare(i, k, rows, column++);
      }
    }
    // Weights of 1 do not show a backward that forgets to multiply by them.
    for (const size_t o : checked_) {
      const Values found = backward_of(outputs_[o], zeros_like(outputs_[o]));
      if (differ(found, Values(found.size()), 0)) {
        fail<GradcheckError>("{}: backward from output {} is not multiplied by its gradient",
                             caller_, o);
      }
    }
  }

 private:
  /// NaN is left to the comparison with the differences.
  static bool differ(const Values& a, const Values& b, double tolerance) {
    return !std::ranges::equal(a, b,
                               [&](double x, double y) { return !(std::abs(x - y) > tolerance); });
  }

  static void append(Values& all, const Tensor& x) {
    const Values more = reals_of(x).to_vector<double>();
    all.insert(all.end(), more.begin(), more.end());
  }

  Values backward_of(const Tensor& output, const Tensor& weights) const {
    const Tensors gradients = output.requires_grad()
                                  ? grad({output}, variables_, {weights}, true, false, true)
                                  : Tensors(variables_.size());
    Values all;
    for (size_t i = 0; i < gradients.size(); ++i) {
      append(all, gradients[i].defined() ? gradients[i] : zeros_like(variables_[i]));
    }
    return all;
  }

  Values evaluate() const {
    const Tensors outputs = function_(inputs_);
    Values all;
    for (const size_t o : checked_) {
      if (o >= outputs.size() || !outputs[o].defined() ||
          outputs[o].sizes() != outputs_[o].sizes()) {
        fail("{}: the shape of output {} changes when an input is perturbed", caller_, o);
      }
      append(all, outputs[o]);
    }
    return all;
  }

  void compare(size_t input, int64_t position, const std::vector<Values>& rows,
               size_t column) const {
    const Tensor variable = reals_of(inputs_[input]);
    const Perturbation perturbation(variable, position);
    perturbation.shift(options_.eps);
    const Values above = evaluate();
    perturbation.shift(-options_.eps);
    const Values below = evaluate();
    size_t row = 0;
    for (const size_t o : checked_) {
      const Tensor output = reals_of(outputs_[o]);
      for (int64_t j = 0; j < output.numel(); ++j, ++row) {
        const double numerical = (above[row] - below[row]) / (2 * options_.eps);
        const double analytical = rows[row][column];
        if (!std::isfinite(numerical) || !(std::abs(analytical - numerical) <=
                                           options_.atol + options_.rtol * std::abs(numerical))) {
          fail<GradcheckError>(
              "{}: Jacobian mismatch for output {} at {} with respect to input {} at {}: backward "
              "gives {}, and differences give {}",
              caller_, o, IntArrayRef(index_of(j, output.sizes())), input,
              IntArrayRef(index_of(position, variable.sizes())), analytical, numerical);
        }
      }
    }
  }

  std::string_view caller_;
  const CheckedFunction& function_;
  const Tensors& inputs_;
  GradcheckOptions options_;
  Tensors variables_;
  Tensors outputs_;
  std::vector<size_t> checked_;
};

bool passes(std::string_view caller, const CheckedFunction& function, const Tensors& inputs,
            const GradcheckOptions& options) {
  try {
    Check(caller, function, inputs, options).run();
    return true;
  } catch (const GradcheckError&) {
    if (options.raise_exception) {
      throw;
    }
    return false;
  }
}

}  // namespace

bool gradcheck(const CheckedFunction& function, const Tensors& inputs,
               const GradcheckOptions& options) {
  const AutoGradMode recording(true);
  check_inputs("gradcheck", inputs);
  return passes("gradcheck", function, inputs, options);
}

bool gradgradcheck(const CheckedFunction& function, const Tensors& inputs, Tensors grad_outputs,
                   const GradcheckOptions& options) {
  const AutoGradMode recording(true);
  check_inputs("gradgradcheck", inputs);
  check_perturbable("gradgradcheck", "grad_output", grad_outputs);
  if (grad_outputs.empty()) {
    for (const Tensor& output : variables_in(function(inputs))) {
      grad_outputs.push_back(
          empty(output.sizes(), output.options()).uniform_(-1, 1).requires_grad_());
    }
  }
  Tensors all = inputs;
  all.insert(all.end(), grad_outputs.begin(), grad_outputs.end());
  const Tensors variables = variables_in(inputs);
  const auto gradients = [&](const Tensors&) {
    const Tensors outputs = variables_in(function(inputs));
    Tensors found = grad(outputs, variables, grad_outputs, true, true, true);
    // Each has to be checked, also one that a backward has cut from the graph.
    for (Tensor& gradient : found) {
      if (gradient.defined() && !gradient.requires_grad()) {
        gradient = gradient.detach().requires_grad_();
      }
    }
    return found;
  };
  return passes("gradgradcheck", gradients, all, options);
}

}  // namespace tenon::autograd
