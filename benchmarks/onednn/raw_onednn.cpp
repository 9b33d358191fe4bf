#include "onednn/raw_onednn.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

namespace bench {
namespace {

using dnnl::memory;
using tenon::Tensor;
using Tag = memory::format_tag;

constexpr memory::data_type kFloat = memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

memory wrap(const Tensor& x) {
  return {{x.sizes().vec(), kFloat, x.strides().vec()}, engine(), x.data_ptr()};
}

/// oneDNN gives a weight's groups a dimension of their own.
memory wrap_weight(const Tensor& weight, int64_t groups) {
  const memory::dims sizes = {groups, weight.size(0) / groups, weight.size(1), weight.size(2),
                              weight.size(3)};
  return wrap(groups == 1 ? weight : weight.view(sizes));
}

/// The shape of `plain` in another layout. Tag::undef keeps the layout.
memory::desc laid_out(const memory& plain, Tag tag) {
  return tag == Tag::undef ? plain.get_desc()
                           : memory::desc(plain.get_desc().get_dims(), kFloat, tag);
}

/// One implementation may wrap another, as in "jit_uni_ncsp:conv+ref:any".
bool is_reference_code(const dnnl::primitive_desc& primitive) {
  return std::string_view(primitive.impl_info_str()).find("ref") != std::string_view::npos;
}

struct Argument {
  int id;
  memory plain;
};

/// Adds the primitive, between reorders of whatever it wants in a layout of its own. One that
/// oneDNN lacks, or has only as scalar reference code, is left out.
void add_method(std::vector<Method>& methods, const std::string& layouts,
                const dnnl::primitive_desc& primitive, const std::vector<Argument>& inputs,
                const Argument& output) {
  if (!primitive || is_reference_code(primitive)) {
    return;
  }
  using Arguments = std::unordered_map<int, memory>;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps;
  const auto reorder = [&](const memory& from, const memory& to) {
    if (from != to) {
      steps.emplace_back(dnnl::reorder(from, to),
                         Arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    }
  };
  Arguments arguments{{DNNL_ARG_SCRATCHPAD, memory(primitive.scratchpad_desc(), engine())}};
  const auto stage = [&](const Argument& argument) {
    const memory::desc wanted = primitive.query_md(dnnl::query::exec_arg_md, argument.id);
    const bool fits = wanted == argument.plain.get_desc();
    return arguments[argument.id] = fits ? argument.plain : memory(wanted, engine());
  };

  for (const Argument& input : inputs) {
    reorder(input.plain, stage(input));
  }
  const memory result = stage(output);
  steps.emplace_back(dnnl::primitive(primitive), arguments);
  reorder(result, output.plain);

  methods.push_back({.name = fmt::format("{}, {}", layouts, primitive.impl_info_str()),
                     .run = [steps, stream = dnnl::stream(engine())]() mutable {
                       for (const auto& [step, step_arguments] : steps) {
                         step.execute(stream, step_arguments);
                       }
                       stream.wait();
                     }});
}

Method sgemm(const Tensor& a, const Tensor& b, const Tensor& out) {
  const auto form = [](const Tensor& x) { return x.is_contiguous() ? 'N' : 'T'; };
  return {.name = "sgemm",
          .run = [a_form = form(a), b_form = form(b), m = a.size(0), n = b.size(1), k = a.size(1),
                  a_data = a.data_ptr<float>(), lda = std::ranges::max(a.strides()),
                  b_data = b.data_ptr<float>(), ldb = std::ranges::max(b.strides()),
                  out_data = out.data_ptr<float>()] {
            dnnl::sgemm(a_form, b_form, m, n, k, 1, a_data, lda, b_data, ldb, 0, out_data, n);
          }};
}

void add_convolution(std::vector<Method>& methods, const Convolution& job,
                     const std::string& layouts, Tag image_tag, Tag weight_tag) {
  const memory x = wrap(job.x);
  const memory weight = wrap_weight(job.weight, job.groups);
  const memory y = wrap(job.y);
  const memory::desc x_desc = laid_out(x, image_tag);
  const memory::desc weight_desc = laid_out(weight, weight_tag);
  const memory::desc y_desc = laid_out(y, image_tag);
  const memory::dims stride(2, job.stride);
  const memory::dims padding(2, job.padding);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;

  const auto forward = [&](dnnl::prop_kind kind) {
    return dnnl::convolution_forward::primitive_desc(engine(), kind, kDirect, x_desc, weight_desc,
                                                     y_desc, stride, padding, padding,
                                                     own_scratchpad(), kAllowEmpty);
  };
  const auto training = forward(dnnl::prop_kind::forward_training);
  if (!training) {
    return;
  }
  switch (job.pass) {
    case Pass::forward:
      return add_method(methods, layouts, forward(dnnl::prop_kind::forward_inference),
                        {{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, weight}}, {DNNL_ARG_DST, y});
    case Pass::backward_input:
      return add_method(methods, layouts,
                        dnnl::convolution_backward_data::primitive_desc(
                            engine(), kDirect, x_desc, weight_desc, y_desc, stride, padding,
                            padding, training, own_scratchpad(), kAllowEmpty),
                        {{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_WEIGHTS, weight}},
                        {DNNL_ARG_DIFF_SRC, x});
    case Pass::backward_weight:
      return add_method(methods, layouts,
                        dnnl::convolution_backward_weights::primitive_desc(
                            engine(), kDirect, x_desc, weight_desc, y_desc, stride, padding,
                            padding, training, own_scratchpad(), kAllowEmpty),
                        {{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_SRC, x}},
                        {DNNL_ARG_DIFF_WEIGHTS, weight});
  }
}

}  // namespace

std::vector<Method> matmul_methods(const Tensor& a, const Tensor& b, const Tensor& out) {
  std::vector<Method> methods;
  const auto add = [&](const std::string& layouts, Tag b_tag) {
    add_method(methods, layouts,
               dnnl::matmul::primitive_desc(engine(), wrap(a).get_desc(), laid_out(wrap(b), b_tag),
                                            wrap(out).get_desc(), own_scratchpad()),
               {{DNNL_ARG_SRC, wrap(a)}, {DNNL_ARG_WEIGHTS, wrap(b)}}, {DNNL_ARG_DST, wrap(out)});
  };
  add("plain", Tag::undef);
  add("weights", Tag::any);
  if (a.dim() == 2) {
    methods.push_back(sgemm(a, b, out));
  }
  return methods;
}

std::vector<Method> convolution_methods(const Convolution& job) {
  std::vector<Method> methods;
  add_convolution(methods, job, "plain", Tag::undef, Tag::undef);
  add_convolution(methods, job, "weights", Tag::undef, Tag::any);
  add_convolution(methods, job, "any", Tag::any, Tag::any);
  add_convolution(methods, job, "nhwc", Tag::nhwc, Tag::any);
  add_convolution(methods, job, "nChw16c", Tag::nChw16c, Tag::any);
  add_convolution(methods, job, "nChw8c", Tag::nChw8c, Tag::any);
  return methods;
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace bench
