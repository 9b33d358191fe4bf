#include "bench/problems.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "cases/samples.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

struct Sizes {
  int64_t rows, columns;           // of activations
  int64_t side;                    // of square matrices
  int64_t images, channels, edge;  // of square images
  int64_t sequences, heads, length, depth;
  int64_t tokens, classes;
};

/// The large images are those of ResNet's first stage, and the large attention is GPT-2's.
constexpr Sizes kSizes[] = {{8, 32, 16, 1, 4, 8, 1, 2, 16, 16, 4, 64},
                            {128, 768, 256, 2, 32, 28, 1, 4, 128, 64, 96, 1000},
                            {2048, 4096, 2048, 32, 64, 56, 4, 12, 1024, 64, 256, 32000}};

enum class Work : uint8_t { bytes, square, vector, convolution, attention, attention_backward };

struct Pattern {
  std::string_view op;
  std::string call;
  Work work = Work::bytes;
  std::string_view variant = "";
};

/// For the ops that are not elementwise, and for second problems of those that are.
const std::vector<Pattern>& patterns() {
  const std::string window = " stride=(1,1) padding=(1,1) dilation=(1,1) groups=1";
  const std::string max = " kernel=(3,3) stride=(2,2) padding=(1,1) dilation=(1,1) ceil_mode=false";
  const std::string average =
      " kernel=(2,2) stride=(2,2) padding=(0,0) ceil_mode=false count_padding=true divisor=0";
  const std::string per_channel = " [{channels}] [{channels}]";
  static const std::vector<Pattern> all = {
      {"copy", "{x} -> {x}", Work::bytes, "transposed"},
      {"add", "{x} [{columns}]", Work::bytes, "broadcast"},
      {"iota", "-> [{elements}]"},
      {"random_bits", "-> [{elements}] seed=1 offset=0"},
      {"reduce", "{x} dim=1 combiner=sum"},
      {"reduce", "{x} dim=0 combiner=sum", Work::bytes, "columns"},
      {"scan", "{x} dim=1 combiner=sum"},
      {"scatter", "{x} {x}:index({columns}) {x} dim=1 combiner=sum"},
      {"argmax", "{x} dim=1"},
      {"gather", "{x} {x}:index({columns}) dim=1"},
      {"sort", "{x} dim=1 descending=false"},
      {"matmul", "{square} {square}", Work::square},
      {"matmul", "[1,{side}] {square}", Work::vector, "vector"},
      {"matmul_bias", "{square} {square} [{side}]", Work::square},
      {"csr_matmul", "[{rows}]:offsets({classes}) [{classes}]:index({rows}) [{classes}] {x}"},
      {"coo_matmul",
       "[{classes}]:index({rows}) [{classes}]:index({rows}) [{classes}] {x} height={rows}"},
      {"qr", "[{rows},{tokens}] vectors=true full=false"},
      {"cholesky", "[{tokens},{tokens}]:definite"},
      {"solve", "[{tokens},{tokens}]:invertible [{tokens},{channels}]"},
      {"solve_triangular", "[{tokens},{tokens}]:dominant [{tokens},{rows}] upper=true unit=false"},
      {"eigh", "[{tokens},{tokens}] vectors=true"},
      {"svd", "[{tokens},{tokens}] vectors=true full=false"},
      {"fft", "[{rows},{columns},2] inverse=false"},
      {"int8_matmul", "{square} {square}", Work::square},
      {"softmax", "{x} dim=1"},
      {"log_softmax", "{x} dim=1"},
      {"softmax_backward", "{x}:unit {x}:probability dim=1"},
      {"log_softmax_backward", "{x}:unit {x}:negative dim=1"},
      {"convolution", "{image} {filter}:unit [{channels}]" + window, Work::convolution},
      {"convolution_backward_input", "{image} {filter}:unit -> {image}" + window,
       Work::convolution},
      {"convolution_backward_weight", "{image}:unit {image} -> {filter}" + window,
       Work::convolution},
      {"max_pool", "{image}" + max},
      {"max_pool_backward", "{pooled} {pooled}:index(1) -> {image}" + max},
      {"avg_pool", "{image}" + average},
      {"avg_pool_backward", "{pooled} -> {image}" + average},
      {"layer_norm", "{x} [{columns}] [{columns}] eps=1e-5"},
      {"layer_norm_backward", "{x}:unit {x} [{columns}] [{rows},1]:unit [{rows},1]:probability"},
      {"rms_norm", "{x} [{columns}] eps=1e-5"},
      {"rms_norm_backward", "{x}:unit {x} [{columns}] [{rows},1]:probability"},
      {"batch_norm", "{image}" + per_channel + " eps=1e-5"},
      {"batch_norm_backward",
       "{image}:unit {image}" + per_channel + ":unit [{channels}]:positive eps=1e-5"},
      {"batch_norm_inference", "{image}" + per_channel + per_channel + ":positive eps=1e-5"},
      {"attention", "{q}:unit {q}:unit {q} - scale=0.125 causal=false", Work::attention},
      {"attention_backward",
       "{q}:unit {q}:unit {q}:unit {q}:unit - {q}:unit {lse}:positive scale=0.125 causal=false",
       Work::attention_backward},
      {"cross_entropy", "{logits} [{tokens}]:index({classes}) ignore_index=-100"},
      {"cross_entropy_backward",
       "[{tokens}] {logits} [{tokens}]:index({classes}) [{tokens}]:positive [{tokens}]:positive "
       "ignore_index=-100"},
  };
  return all;
}

std::string bracketed(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string filled_in(const std::string& call, const Sizes& s) {
  return fmt::format(fmt::runtime(call), fmt::arg("rows", s.rows), fmt::arg("columns", s.columns),
                     fmt::arg("elements", s.rows * s.columns), fmt::arg("side", s.side),
                     fmt::arg("channels", s.channels), fmt::arg("tokens", s.tokens),
                     fmt::arg("classes", s.classes), fmt::arg("x", bracketed({s.rows, s.columns})),
                     fmt::arg("square", bracketed({s.side, s.side})),
                     fmt::arg("image", bracketed({s.images, s.channels, s.edge, s.edge})),
                     fmt::arg("pooled", bracketed({s.images, s.channels, s.edge / 2, s.edge / 2})),
                     fmt::arg("filter", bracketed({s.channels, s.channels, 3, 3})),
                     fmt::arg("q", bracketed({s.sequences, s.heads, s.length, s.depth})),
                     fmt::arg("lse", bracketed({s.sequences, s.heads, s.length, 1})),
                     fmt::arg("logits", bracketed({s.tokens, s.classes})));
}

int64_t multiply_adds(Work work, const Sizes& s) {
  const int64_t scores = s.sequences * s.heads * s.length * s.length * s.depth;
  switch (work) {
    case Work::square:
      return s.side * s.side * s.side;
    case Work::vector:
      return s.side * s.side;
    case Work::convolution:
      return s.images * s.channels * s.edge * s.edge * s.channels * 9;
    case Work::attention:
      return 2 * scores;
    case Work::attention_backward:
      return 5 * scores;
    default:
      return 0;
  }
}

/// Its first sample, which has the domains and attributes that suit it, with larger operands.
Pattern elementwise_pattern(const Op& op, DType dtype) {
  const Case sample = parse_samples(op, dtype).at(0);
  std::vector<std::string> words;
  for (const OperandSpec& input : sample.inputs) {
    words.push_back(input.domain == Domain::any ? "{x}"
                                                : "{x}:" + std::string(name_of(input.domain)));
  }
  if (op.needs_output) {
    words.emplace_back("-> {x}");
  }
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    words.push_back(fmt::format("{}={}", op.attrs[i].name, sample.attrs[i]));
  }
  return {op.name, fmt::to_string(fmt::join(words, " "))};
}

}  // namespace

std::string Problem::name() const {
  return fmt::format("{}.{}.{}{}{}", op->name, to_string(dtype), kSizeNames[size],
                     variant.empty() ? "" : ".", variant);
}

std::string Problem::shapes() const {
  const Case c = parse_sample(*op, dtype, call);
  std::string text = bracketed(c.inputs.empty() ? c.outputs[0].shape : c.inputs[0].shape);
  if (op->family == detail::Family::matrix && c.inputs.size() > 1) {
    text += ' ' + bracketed(c.inputs[1].shape);
  } else if (!variant.empty()) {
    text += ' ' + variant;
  }
  return text;
}

std::vector<Problem> problems_of(const Op& op, DType dtype, size_t size) {
  std::vector<Problem> problems;
  if (!op.has_kernels() || !detail::contains(op.dtypes, dtype)) {
    return problems;
  }
  const auto add = [&](const Pattern& pattern) {
    problems.push_back({&op, dtype, size, std::string(pattern.variant),
                        filled_in(pattern.call, kSizes[size]),
                        2 * static_cast<double>(multiply_adds(pattern.work, kSizes[size]))});
  };
  if (op.family == detail::Family::elementwise) {
    add(elementwise_pattern(op, dtype));
  }
  for (const Pattern& pattern : patterns()) {
    if (pattern.op == op.name) {
      add(pattern);
    }
  }
  return problems;
}

std::optional<Problem> find_problem(const std::string& name) {
  for (const LabelledOp& known : labelled_ops()) {
    if (!name.starts_with(known.label + '.')) {
      continue;
    }
    for (const DType dtype : detail::kAllDTypes) {
      for (size_t size = 0; size < kSizeNames.size(); ++size) {
        for (Problem& problem : problems_of(known.op, dtype, size)) {
          if (problem.name() == name) {
            return std::move(problem);
          }
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace tenon::cli
