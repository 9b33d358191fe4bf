// vmap on the device must give what a loop over the examples gives on the oracle.
#include <fmt/ranges.h>

#include <cstring>
#include <map>
#include <set>
#include <tenon/func.hpp>
#include <tenon/functions.hpp>

#include "cases/samples.hpp"
#include "checks/checks.hpp"
#include "checks/device_access.hpp"
#include "checks/expectation.hpp"
#include "checks/kernel_watch.hpp"
#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

constexpr int kExamples = 3;

/// For each input, the dimension that has the examples: 0, -1, or none.
using InDims = std::vector<std::optional<int64_t>>;

bool can_be_batched(const Op& op, const Case& c, size_t input) {
  const detail::TensorParameter& parameter = op.inputs[std::min(input, op.inputs.size() - 1)];
  const bool gives_sizes =
      parameter.name == op.sized_by && (!parameter.variadic || c.inputs[input].dtype == kBool);
  return c.inputs[input].layout < Layout::number && !gives_sizes;
}

/// All first, and all last; and each input first, last and absent while the others are not.
std::set<InDims> ways_to_batch(const Op& op, const Case& c) {
  std::set<InDims> ways;
  const auto add = [&](size_t input, std::optional<int64_t> own, std::optional<int64_t> others) {
    InDims dims(c.inputs.size());
    for (size_t i = 0; i < dims.size(); ++i) {
      dims[i] = can_be_batched(op, c, i) ? (i == input ? own : others) : std::nullopt;
    }
    if (dims != InDims(dims.size())) {
      ways.insert(dims);
    }
  };
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    add(i, 0, 0);
    add(i, -1, -1);
    add(i, 0, {});
    add(i, -1, {});
    add(i, {}, 0);
    add(i, -1, 0);
  }
  return ways;
}

std::string in_words(const InDims& dims) {
  std::vector<std::string> names;
  for (const std::optional<int64_t> dim : dims) {
    names.push_back(dim ? std::to_string(*dim) : "None");
  }
  return fmt::format("({})", fmt::join(names, ", "));
}

class VmapCheck {
 public:
  VmapCheck(const Op& op, const Case& c) : op_(op), case_(c), attrs_(op, c) {
    case_.mode = c.mode == Mode::vmap ? Mode::forward : Mode::backward;
    for (int round = 0; round < kExamples; ++round) {
      drawn_.push_back(make_inputs(op, case_, 1, round));
    }
  }

  void run(HostOperands& reported, Reach& reach) {
    const std::set<InDims> ways = ways_to_batch(op_, case_);
    if (ways.empty()) {
      inapplicable("the result's shape depends on the values of the only input");
    }
    for (const InDims& dims : ways) {
      std::vector<HostOperands> loop;
      for (int i = 0; i < kExamples; ++i) {
        loop.push_back(example(dims, i));
      }
      reported = loop[0];
      const func::Tensors got = mapped(dims, loop, false, reach);
      for (int i = 0; i < kExamples; ++i) {
        reported = loop[i];
        judge(dims, loop[i], i, got, reach);
      }
      if (case_.is_backward()) {
        judge_whole(dims, loop, mapped(dims, loop, true, reach), reach);
      }
    }
  }

 private:
  HostOperands example(const InDims& dims, int number) const {
    HostOperands made;
    for (size_t i = 0; i < dims.size(); ++i) {
      made.inputs.push_back(drawn_[dims[i] ? number : 0][i]);
    }
    try {
      const std::vector<HostArray> results = Oracle(op_, case_, made.inputs).results();
      for (const HostArray& result : results) {
        if (!detail::contains(device_.info.dtypes, result.dtype)) {
          inapplicable("the device lacks the result's dtype");
        }
      }
      if (case_.is_backward()) {
        if (!is_floating_point(results[0].dtype)) {
          inapplicable("the op is not differentiable");
        }
        made.inputs.push_back(make_gradient(case_, results[0], number));
      }
    } catch (const Error& refusal) {
      inapplicable(refusal.what());
    }
    return made;
  }

  Tensor batch_of(const std::vector<HostOperands>& loop, size_t input,
                  std::optional<int64_t> dim) const {
    if (loop[0].inputs[input].layout == Layout::absent) {
      return {};
    }
    func::Tensors each;
    for (const HostOperands& one : loop) {
      each.push_back(upload(oracle_device(), one.inputs[input].values));
    }
    return upload(device_, download(dim ? stack(each, *dim) : each[0]));
  }

  func::Tensors call_once(const func::Tensors& inputs) const {
    func::Tensors outputs(op_.outputs.size());
    if (op_.needs_output) {
      const OperandSpec& spec = case_.outputs[0];
      outputs[0] = inputs[0].new_empty(spec.shape, spec.dtype);
    }
    return invoke(op_, attrs_.get(), inputs, outputs);
  }

  /// One for each input; those that are no floats stand in for their own.
  static func::Tensors gradients_of(const func::Function& function, const func::Tensors& inputs,
                                    const Tensor& start) {
    const auto varies = [](const Tensor& x) { return x.defined() && x.is_floating_point(); };
    func::Tensors primals;
    std::ranges::copy_if(inputs, std::back_inserter(primals), varies);
    const auto in_place_of_primals = [&](const func::Tensors& given) {
      func::Tensors all = inputs;
      for (size_t i = 0, next = 0; i < all.size(); ++i) {
        all[i] = varies(all[i]) ? given[next++] : all[i];
      }
      return all;
    };
    const auto first = [&](const func::Tensors& x) { return function(in_place_of_primals(x))[0]; };
    func::Tensors all = in_place_of_primals(func::vjp(first, primals).second(start));
    std::ranges::replace_if(all, std::not_fn(varies), start);
    return all;
  }

  /// In a backward case, vmap goes around vjp, or `inside` it.
  func::Tensors mapped(const InDims& dims, const std::vector<HostOperands>& loop, bool inside,
                       Reach& reach) const {
    InDims all_dims = dims;
    // The gradient to start from lies last wherever the first input does.
    all_dims.resize(loop[0].inputs.size(), dims[0].value_or(0));
    func::Tensors arguments;
    for (size_t i = 0; i < all_dims.size(); ++i) {
      arguments.push_back(batch_of(loop, i, all_dims[i]));
    }
    const func::Function once = [&](const func::Tensors& x) { return call_once(x); };
    const auto pulled_back = [](const func::Function& function) {
      return func::Function([function](const func::Tensors& x) {
        return gradients_of(function, {x.begin(), x.end() - 1}, x.back());
      });
    };
    const func::Function function =
        inside ? pulled_back(func::vmap(once, {.in_dims = dims, .out_dims = {all_dims.back()}}))
               : func::vmap(case_.is_backward() ? pulled_back(once) : once, {.in_dims = all_dims});
    const detail::RouteProbe probe;
    const KernelWatch watch(op_.id);
    func::Tensors got = function(arguments);
    device_.current_stream().synchronize();
    reach.route = std::max(reach.route, probe.route());
    reach.any_kernel_ran |= watch.any_ran;
    reach.own_kernel_ran |= watch.own_ran;
    reach.inexact = watch.inexact;
    return got;
  }

  std::vector<std::optional<Expectation>> expectations(const HostOperands& operands,
                                                       const Case& judged) const {
    Oracle oracle(op_, case_, operands.inputs);
    std::vector<std::optional<Expectation>> all;
    if (!case_.is_backward()) {
      std::ranges::move(expect_results(op_, judged, operands, oracle, oracle.results()),
                        std::back_inserter(all));
      return all;
    }
    for (std::optional<HostArray>& wide : oracle.wide_gradients(operands.inputs.back().values)) {
      const HostOperand& input = operands.inputs[all.size()];
      all.push_back(wide ? std::optional(expect_derivative(op_, judged, operands,
                                                           "the gradient of " + input.name,
                                                           input.values.dtype, std::move(*wide)))
                         : std::nullopt);
    }
    return all;
  }

  void judge(const InDims& dims, const HostOperands& one, int number, const func::Tensors& got,
             const Reach& reach) const {
    auto expected = expectations(one, as_judged(case_, reach.inexact));
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::optional<Expectation>& wanted = expected[i]; wanted) {
        wanted->name += fmt::format(" of example {}, with in_dims {},", number, in_words(dims));
        compare(op_, one, *wanted, download(got[i][number]), {});
      }
    }
    if (is_factorisation(op_) && !case_.is_backward()) {
      std::vector<Expectation> wanted;
      std::vector<HostArray> factors;
      for (size_t i = 0; i < got.size(); ++i) {
        wanted.push_back(std::move(*expected[i]));
        factors.push_back(download(got[i][number]));
      }
      compare_factors(op_, as_judged(case_, reach.inexact), one, wanted, factors);
    }
  }

  /// The gradient of an input that the examples share is the sum of theirs.
  void judge_whole(const InDims& dims, const std::vector<HostOperands>& loop,
                   const func::Tensors& got, const Reach& reach) const {
    std::vector<func::Tensors> each(dims.size());
    for (const HostOperands& one : loop) {
      const auto wide = Oracle(op_, case_, one.inputs).wide_gradients(one.inputs.back().values);
      for (size_t i = 0; i < wide.size(); ++i) {
        if (const std::optional<HostArray>& gradient = wide[i]; gradient) {
          each[i].push_back(upload(oracle_device(), *gradient));
        }
      }
    }
    for (size_t i = 0; i < dims.size(); ++i) {
      if (!each[i].empty()) {
        const HostOperand& input = loop[0].inputs[i];
        const Tensor all = stack(each[i], dims[i].value_or(0));
        const std::string name = fmt::format("the gradient of {} through vmap, with in_dims {},",
                                             input.name, in_words(dims));
        compare(op_, loop[0],
                expect_derivative(op_, as_judged(case_, reach.inexact), loop[0], name,
                                  input.values.dtype, download(dims[i] ? all : all.sum(0))),
                download(got[i]), {});
      }
    }
  }

  const Op& op_;
  Case case_;
  AttrValues attrs_;
  DeviceState& device_ = default_device().state();
  /// The inputs of each example.
  std::vector<std::vector<HostOperand>> drawn_;
};

}  // namespace

void check_vmap(const Op& op, const Case& c, HostOperands& operands, Reach& reach) {
  VmapCheck(op, c).run(operands, reach);
}

}  // namespace tenon::conformance
