#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <ranges>
#include <tenon/autograd.hpp>
#include <tenon/custom_function.hpp>
#include <tenon/functions.hpp>

#include "autograd/pullback.hpp"
#include "autograd/sampling.hpp"
#include "autograd/saved_tensor.hpp"
#include "autograd/tangents.hpp"

namespace tenon::detail {
namespace {

using autograd::AutogradContext;
using autograd::variable_list;

using Forward = std::function<variable_list(AutogradContext&)>;
using Backward = std::function<variable_list(AutogradContext&, variable_list)>;

std::optional<size_t> position_in(TensorList list, const Tensor& tensor) {
  const auto found = std::ranges::find_if(list, [&](const Tensor& x) { return x.is_same(tensor); });
  return found == list.end() ? std::nullopt : std::optional<size_t>(found - list.begin());
}

bool shares_storage(std::span<const Tensor> list, const Tensor& tensor) {
  return std::ranges::any_of(list, [&](const Tensor& x) {
    return x.defined() && impl(x).storage.get() == impl(tensor).storage.get();
  });
}

bool broadcasts_to(IntArrayRef from, IntArrayRef to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t a, int64_t b) { return a == b || a == 1; });
}

}  // namespace

class FunctionNode final : public Node {
 public:
  FunctionNode(std::string name, TensorList inputs, Backward backward)
      : name_(std::move(name)), backward_(std::move(backward)) {
    for (const Tensor& input : inputs) {
      const bool is_hidden = is_on(kPerSampleLayer) && current_sampling->hides(name_, input);
      edges_.push_back(input.defined() && is_on(kAutogradLayer) && !is_hidden ? gradient_edge(input)
                                                                              : Edge{});
      context_.needs_grad_.push_back(static_cast<bool>(edges_.back().node));
    }
    edges = edges_;
  }

  /// The outputs refer to this node if any input requires grad.
  variable_list run(TensorList inputs, const Forward& forward, const Backward& jvp) {
    variable_list made;
    {
      const ScopedValue without_tangents(in_forward_mode, false);
      const NoGradGuard no_grad;
      made = forward(context_);
    }
    const variable_list to_save = std::exchange(context_.saved_, {});
    const variable_list dirty = std::exchange(context_.dirty_, {});
    const variable_list constant = std::exchange(context_.non_differentiable_, {});
    const bool records = std::ranges::count(context_.needs_grad_, true) != 0;
    note_writes(dirty, inputs, made, constant, records);

    outputs_.resize(made.size());
    outputs = outputs_;
    variable_list results(made.size());
    for (size_t i = 0; i < made.size(); ++i) {
      const Tensor& output = made[i];
      if (!output.defined()) {
        continue;
      }
      outputs_[i].describe(output);
      const Edge edge{NodeRef::share(this), static_cast<uint32_t>(i)};
      const bool is_dirty = position_in(dirty, output) && position_in(made, output) == i;
      if (!records || !is_continuous(output.dtype()) || position_in(constant, output)) {
        results[i] = is_dirty || !output.requires_grad() ? output : output.detach();
      } else if (is_dirty) {
        record_write(output, edge);
        results[i] = output;
      } else {
        results[i] = new_handle(output, inputs, made);
        set_history(results[i], edge);
      }
    }
    if (records) {
      save(to_save, inputs, made, results);
      forward_only = in_forward_mode && !needs_history(edges);
      RunningJvp::propagate(edges, NodeRef::share(this), [&](const variable_list& tangents) {
        return jvp ? stated_tangents(jvp, inputs, results, tangents)
                   : derived_tangents(results, tangents);
      });
    }
    return results;
  }

  std::string name() const override { return name_ + "Backward"; }

  void check() override {
    const std::scoped_lock lock(mutex_);
    check_saved();
  }

  void apply(const BackwardStep& step) override {
    AutogradContext context = context_;
    context.saved_ = take_saved(step.keeps_graph);
    context.needs_grad_.assign(step.wanted.begin(), step.wanted.end());
    variable_list gradients;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const OutputInfo& output = outputs_[i];
      Tensor& gradient = gradients.emplace_back(std::move(step.gradients[i]));
      if (!gradient.defined() && context.materializes_ && output.device != nullptr) {
        gradient = zeros(output.shape, dtype(output.dtype).device(Device(*output.device)));
      }
    }
    variable_list results = backward_(context, std::move(gradients));
    while (results.size() > edges_.size() && !results.back().defined()) {
      results.pop_back();
    }
    if (results.size() != edges_.size()) {
      fail("{}: backward returned {} gradients, and forward took {} arguments", name_,
           results.size(), edges_.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (step.wanted[i] == 0 || !results[i].defined()) {
        continue;
      }
      const IntArrayRef shape = edges_[i].node->outputs[edges_[i].output].shape;
      if (!broadcasts_to(shape, results[i].sizes())) {
        fail("{}: argument {} has the shape {}, and backward returned a gradient of shape {}",
             name_, i, shape, results[i].sizes());
      }
      step.results[i] = std::move(results[i]);
    }
  }

 private:
  struct Saved {
    SavedTensor tensor;
    /// Where its gradient goes: to an output of this node, which must not own itself, or to `edge`.
    std::optional<uint32_t> output;
    Edge edge;
  };

  variable_list stated_tangents(const Backward& jvp, TensorList inputs, TensorList results,
                                variable_list tangents) {
    AutogradContext context = context_;
    context.saved_ = take_saved(true);
    for (size_t i = 0; i < inputs.size() && context.materializes_; ++i) {
      if (!tangents[i].defined() && inputs[i].defined() && is_continuous(inputs[i].dtype())) {
        tangents[i] = zeros_like(inputs[i]);
      }
    }
    variable_list found = jvp(context, std::move(tangents));
    if (found.size() != results.size()) {
      fail("{}: jvp returned {} tangents, and forward {} results", name_, found.size(),
           results.size());
    }
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i].defined() && results[i].defined() && found[i].sizes() != results[i].sizes()) {
        fail("{}: result {} has the shape {}, and jvp returned a tangent of shape {}", name_, i,
             results[i].sizes(), found[i].sizes());
      }
    }
    return found;
  }

  /// Backward is linear in the gradients that it gets, and its transpose is the tangents' rule.
  variable_list derived_tangents(TensorList results, const variable_list& tangents) {
    const auto varies = [](const Tensor& result) {
      return result.defined() && result.requires_grad();
    };
    variable_list probes;
    for (const Tensor& result : results | std::views::filter(varies)) {
      probes.push_back(zeros_like(result));
    }
    variable_list cotangents;
    const Pullback transposed("jvp", probes, [&](const variable_list& given) {
      variable_list gradients(results.size());
      for (size_t i = 0, next = 0; i < results.size(); ++i) {
        gradients[i] = varies(results[i]) ? given[next++] : Tensor();
      }
      std::vector<uint8_t> wanted(tangents.size());
      std::ranges::transform(tangents, wanted.begin(), &Tensor::defined);
      variable_list by_input(tangents.size());
      apply({gradients, wanted, by_input, true});
      variable_list found;
      for (size_t i = 0; i < by_input.size(); ++i) {
        if (!by_input[i].defined()) {
          continue;
        }
        if (!leads_to(by_input[i], given)) {
          fail(
              "jvp: the backward of {} cannot be differentiated, so it gives no tangent. Write it "
              "with Tenon's ops, or give the function a jvp.",
              name_);
        }
        found.push_back(by_input[i]);
        cotangents.push_back(tangents[i].to(by_input[i].options()).expand_as(by_input[i]));
      }
      return found;
    });
    const variable_list changes = transposed(cotangents, false);
    variable_list all(results.size());
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      all[i] = varies(results[i]) ? changes[next++] : Tensor();
    }
    return all;
  }

  void note_writes(TensorList dirty, TensorList inputs, TensorList made, TensorList constant,
                   bool records) const {
    for (const Tensor& tensor : dirty) {
      if (!tensor.defined() || !position_in(inputs, tensor) || !position_in(made, tensor)) {
        fail(
            "{}: a tensor that is marked dirty has to be an argument of forward, and one of its "
            "results",
            name_);
      }
      // It may have been written through its address, which counts no version.
      impl(tensor).storage->note_write();
      if (records && is_continuous(tensor.dtype())) {
        if (tensor.requires_grad() && position_in(constant, tensor)) {
          fail("{}: a dirty tensor that requires grad cannot be marked non-differentiable", name_);
        }
        if (in_forward_mode && impl(tensor).base.defined()) {
          fail("{}: jvp cannot follow a function that changes a view in place. Pass a clone().",
               name_);
        }
        check_recordable_write(name_, tensor);
      }
    }
  }

  /// The output under a handle that can take a history of its own. Over memory that an input or
  /// another output shows too, it is a view that cannot be written through while recording: their
  /// histories would miss the write.
  static Tensor new_handle(const Tensor& output, TensorList inputs, TensorList made) {
    const size_t index = &output - made.data();
    if (shares_storage(inputs, output) || shares_storage(made.first(index), output) ||
        shares_storage(made.subspan(index + 1), output)) {
      const WithoutLayers unrecorded(kAutogradLayer);
      return make_view(output, output.sizes(), output.strides(), impl(output).offset);
    }
    return make_alias(output);
  }

  void save(TensorList tensors, TensorList inputs, TensorList made, TensorList results) {
    for (const Tensor& tensor : tensors) {
      Saved& saved = saved_.emplace_back();
      if (!tensor.defined()) {
        continue;
      }
      saved.tensor.save(name_, tensor, checkpoint_);
      const std::optional<size_t> output = position_in(made, tensor);
      // An input that was returned unchanged is still the input.
      if (output && results[*output].requires_grad() &&
          (results[*output].is_same(tensor) || !position_in(inputs, tensor))) {
        saved.output = *output;
      } else {
        saved.edge = gradient_edge(tensor);
      }
    }
  }

  /// Needs `mutex_`.
  void check_saved() const {
    if (freed_) {
      throw_freed_graph(name_);
    }
    for (const Saved& saved : saved_) {
      saved.tensor.check(name_, "saved tensor");
    }
  }

  variable_list take_saved(bool keep) {
    std::unique_lock lock(mutex_);
    check_saved();
    freed_ = !keep && !saved_.empty();
    const std::vector<Saved> taken = keep ? saved_ : std::exchange(saved_, {});
    const CheckpointRef checkpoint = keep ? checkpoint_ : std::exchange(checkpoint_, nullptr);
    lock.unlock();
    variable_list values;
    for (const auto& [tensor, output, edge] : taken) {
      values.push_back(with_history(
          tensor.slot() != 0 ? recomputed(*checkpoint, tensor.slot(), name_) : tensor.value(),
          output ? Edge{NodeRef::share(this), *output} : edge));
    }
    return values;
  }

  std::string name_;
  Backward backward_;
  AutogradContext context_;
  std::vector<Edge> edges_;
  std::vector<OutputInfo> outputs_;
  /// Guards the rest, as several threads may run backward through one graph.
  std::mutex mutex_;
  bool freed_ = false;
  std::vector<Saved> saved_;
  CheckpointRef checkpoint_;
};

variable_list apply_function(std::string name, TensorList inputs, const Forward& forward,
                             Backward backward, const Backward& jvp) {
  const NodeRef node(new FunctionNode(std::move(name), inputs, std::move(backward)));
  return static_cast<FunctionNode*>(node.get())->run(inputs, forward, jvp);
}

std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  const std::string name = demangled ? demangled.get() : type.name();
  const size_t scope = name.rfind("::", name.find('<'));
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace tenon::detail
