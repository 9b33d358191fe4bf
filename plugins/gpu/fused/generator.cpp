// In the source, pN is an operand, iN the iteration at a depth, and vN, aN, rN and wN are a step's
// value, accumulator, recalled values and pack.
#include "fused/generator.hpp"

#include <algorithm>
#include <tenon/sdk/dtypes.hpp>

#include "fused/expressions.hpp"
#include "fused/mapping.hpp"
#include "fused/text.hpp"

namespace tenon::gpu {
namespace {

/// A thread's recalled values are in registers only if its loops are unrolled.
constexpr int64_t kMostUnrolled = 16;
/// A longer sum of equal terms would drift past its bound in float32.
constexpr int64_t kLongestFloatSum = 8192;

int64_t rounded_up_quotient(int64_t a, int64_t b) { return (a + b - 1) / b; }

class FunctionPrinter {
 public:
  /// `width` is 1, or kPackSize.
  FunctionPrinter(std::string& text, const TenonFusedKernel& kernel, const Mapping& mapping,
                  int width)
      : text_(text),
        kernel_(kernel),
        mapping_(mapping),
        width_(width),
        index_(mapping.needs_64_bits ? "i64" : "int"),
        is_recalled_(kernel.step_count) {
    for (const TenonStep* step : mapping.steps) {
      if (step->kind == TENON_STEP_RECALL) {
        is_recalled_[step->args[0]] = true;
      }
    }
  }

  GeneratedKernel::Function print(const std::string& name) {
    std::string parameters;
    for (uint32_t i = 0; i < kernel_.input_count + kernel_.output_count; ++i) {
      parameters += filled(i < kernel_.input_count ? "$0const $1* __restrict__ p$2" : "$0$1* p$2",
                           i > 0 ? ", " : "", stored_type(kernel_.operands[i]->dtype), i);
    }
    open("extern \"C\" __global__ void __launch_bounds__($0) $1($2)", mapping_.block, name,
         parameters);
    const bool packs_items = mapping_.packs_items && width_ > 1;
    const int64_t items = mapping_.items / (packs_items ? width_ : 1);
    const int teams = mapping_.block / mapping_.team;
    const char* counter = mapping_.needs_64_bits ? "u64" : "unsigned";
    line("const int lane = threadIdx.x % $0;", mapping_.team);
    // A team past the end stays for the others' shuffles, and stores nothing.
    open("for ($0 first = ($0)blockIdx.x * $1; first < $2; first += ($0)gridDim.x * $1)", counter,
         teams, items);
    line("$0 item = first + threadIdx.x / $1;", counter, mapping_.team);
    line("const bool live = item < $0;", items);
    line(mapping_.team == 1 ? "if (!live) break;" : "item = live ? item : 0;");
    for (size_t d = mapping_.parallel_depth; d-- > 0;) {
      const int unit = packs_items && d + 1 == mapping_.parallel_depth ? width_ : 1;
      line(d > 0 ? "const $0 i$1 = item % $2 * $3; item /= $2;" : "const $0 i$1 = item * $3;",
           index_, d, step(d).count / unit, unit);
    }
    for (size_t at = 0; at < is_recalled_.size(); ++at) {
      if (is_recalled_[at]) {
        line("$0 r$1[$2];", value_type(step(at).dtype), at,
             turns(mapping_.loops[at].back()) * width_);
      }
    }
    const size_t begin = mapping_.parallel_depth;
    const size_t end = kernel_.step_count - begin;
    packs_items ? print_pack(begin, end) : print_steps(begin, end);
    close();
    close();
    return {name, rounded_up_quotient(items, teams)};
  }

 private:
  const TenonStep& step(size_t at) const { return *mapping_.steps[at]; }

  /// How often one thread goes round the loop.
  int64_t turns(size_t loop) const {
    return rounded_up_quotient(step(loop).count,
                               Mapping::is_shared(step(loop)) ? mapping_.team * width_ : 1);
  }

  bool is_in_shared_loop(size_t at) const {
    return step(at).depth > 0 && Mapping::is_shared(step(mapping_.loops[at].back()));
  }

  template <class... Parts>
  void line(std::string_view pattern, const Parts&... parts) {
    text_.append(2 * indent_, ' ').append(filled(pattern, parts...)).push_back('\n');
  }

  template <class... Parts>
  void open(std::string_view pattern, const Parts&... parts) {
    line("$0 {", filled(pattern, parts...));
    ++indent_;
  }

  void close() {
    --indent_;
    line("}");
  }

  void print_steps(size_t begin, size_t end) {
    for (size_t at = begin; at < end; ++at) {
      if (step(at).kind == TENON_STEP_LOOP) {
        print_loop(at);
        at = mapping_.ends[at];
      } else if (step(at).kind == TENON_STEP_STORE) {
        print_store(at);
      } else if (step(at).kind == TENON_STEP_REDUCE) {
        line("a$0 = $1;", at,
             combined_expression(step(at).op, accumulator_dtype(at), filled("a$0", at),
                                 filled("v$0", step(at).args[0])));
      } else {
        line("const $0 v$1 = $2;", value_type(step(at).dtype), at, value(at));
        if (is_recalled_[at]) {
          line("r$0[$1] = v$0;", at, recalled_index());
        }
      }
    }
  }

  /// The steps for `width_` iterations of the innermost loop, from the one that its variable has.
  void print_pack(size_t begin, size_t end) {
    const auto each_packed = [&](uint32_t kind, std::string_view pattern) {
      for (size_t at = begin; at < end; ++at) {
        if (step(at).kind == kind && mapping_.is_packed(at)) {
          const uint32_t operand = step(at).operand;
          line(pattern, stored_type(kernel_.operands[operand]->dtype), at, operand, position(at));
        }
      }
    };
    each_packed(TENON_STEP_LOAD, "const Pack<$0> w$1 = *(const Pack<$0>*)(p$2 + ($3));");
    each_packed(TENON_STEP_STORE, "Pack<$0> w$1;");
    line("#pragma unroll");
    open("for (int e = 0; e < $0; ++e)", width_);
    is_in_pack_ = true;
    print_steps(begin, end);
    is_in_pack_ = false;
    close();
    each_packed(TENON_STEP_STORE, "*(Pack<$0>*)(p$2 + ($3)) = w$1;");
  }

  void print_loop(size_t loop) {
    const size_t end = mapping_.ends[loop];
    std::vector<size_t> reductions;
    for (size_t at = loop + 1; at < end; ++at) {
      if (step(at).kind == TENON_STEP_REDUCE && static_cast<size_t>(step(at).args[1]) == loop) {
        reductions.push_back(at);
        line("$0 a$1 = $2;", value_type(accumulator_dtype(at)), at,
             neutral_expression(step(at).op, step(at).dtype));
      }
    }
    if (Mapping::is_shared(step(loop))) {
      if (turns(loop) * width_ <= kMostUnrolled) {
        line("#pragma unroll");
      }
      open("for ($0 turn = 0; turn < $1; ++turn)", index_, turns(loop));
      line("const $0 i$1 = (turn * $2 + lane) * $3;", index_, step(loop).depth, mapping_.team,
           width_);
      open("if (live && i$0 < $1)", step(loop).depth, step(loop).count);
      width_ > 1 ? print_pack(loop + 1, end) : print_steps(loop + 1, end);
      close();
    } else {
      if (end - loop <= kMostUnrolled) {
        line("#pragma unroll 8");  // so that a thread has several loads under way
      }
      open("for ($0 i$1 = 0; i$1 < $2; ++i$1)", index_, step(loop).depth, step(loop).count);
      print_steps(loop + 1, end);
    }
    close();
    for (const size_t at : reductions) {
      const uint32_t dtype = accumulator_dtype(at);
      line(is_in_shared_loop(at)
               ? "const $0 v$1 = across<$2>(a$1, []($3 x, $3 y) -> $3 { return $4; });"
               : "const $0 v$1 = a$1;",
           value_type(step(at).dtype), at, mapping_.team, value_type(dtype),
           combined_expression(step(at).op, dtype, "x", "y"));
    }
  }

  uint32_t accumulator_dtype(size_t at) const {
    const TenonStep& reduce = step(at);
    int64_t terms = 1;
    for (size_t d = step(reduce.args[1]).depth; d < reduce.depth; ++d) {
      const size_t loop = mapping_.loops[at][d];
      terms *= turns(loop) * (Mapping::is_shared(step(loop)) ? width_ : 1);
    }
    const bool drifts =
        reduce.op == TENON_COMBINE_SUM && reduce.dtype == TENON_FLOAT32 && terms > kLongestFloatSum;
    return drifts ? uint32_t{TENON_FLOAT64} : reduce.dtype;
  }

  void print_store(size_t at) {
    const std::string store = filled("$0 = v$1;", element(at), step(at).args[0]);
    if (mapping_.team == 1 || is_in_shared_loop(at)) {
      line("$0", store);
      return;
    }
    line(mapping_.rereads_outputs ? "__syncthreads(); if (lane == 0) $0 __syncthreads();"
                                  : "if (live && lane == 0) $0",
         store);
  }

  std::string value(size_t at) const {
    const TenonStep& own = step(at);
    const auto arg = [&](int k) { return filled("v$0", own.args[k]); };
    switch (own.kind) {
      case TENON_STEP_CONSTANT:
        return constant_expression(own.dtype, own.value);
      case TENON_STEP_POSITION:
        return filled("($0)($1)", value_type(own.dtype), position(at, "ll"));
      case TENON_STEP_LOAD:
        return element(at) + (own.dtype == TENON_BOOL ? " != 0" : "");
      case TENON_STEP_RECALL:
        return filled("r$0[$1]", own.args[0], recalled_index());
      case TENON_STEP_APPLY: {
        // A condition comes first, so a second argument has the op's T.
        const uint32_t t = step(own.args[own.args[1] >= 0 ? 1 : 0]).dtype;
        if (own.op == TENON_OP_POW && sdk::is_float(t) &&
            step(own.args[1]).kind == TENON_STEP_CONSTANT) {
          if (auto product = simple_power(step(own.args[1]).value.as.f, arg(0))) {
            return std::move(*product);
          }
        }
        return own.op == TENON_OP_COPY ? cast_expression(t, own.dtype, arg(0))
                                       : op_expression(own.op, t, arg(0), arg(1), arg(2));
      }
      default:
        throw sdk::Failure(TENON_FAILED, filled("a fused kernel has a step of kind $0", own.kind));
    }
  }

  std::string recalled_index() const {
    return is_in_pack_ ? filled("turn * $0 + e", width_) : "turn";
  }

  std::string element(size_t at) const {
    return is_in_pack_ && mapping_.is_packed(at)
               ? filled("w$0.at[e]", at)
               : filled("p$0[$1]", step(at).operand, position(at));
  }

  /// For an element, every partial sum lies inside the operand, and so fits the index type.
  std::string position(size_t at, const char* suffix = "") const {
    const TenonStep& own = step(at);
    std::string sum = filled("$0$1", own.offset, suffix);
    for (uint32_t d = 0; d < own.depth; ++d) {
      if (own.strides[d] != 0) {
        sum += filled(is_in_pack_ && d + 1 == own.depth ? " + (i$0 + e) * $1$2" : " + i$0 * $1$2",
                      d, own.strides[d], suffix);
      }
    }
    return sum;
  }

  std::string& text_;
  const TenonFusedKernel& kernel_;
  const Mapping& mapping_;
  const int width_;
  const char* const index_;
  std::vector<bool> is_recalled_;
  size_t indent_ = 0;
  bool is_in_pack_ = false;
};

}  // namespace

GeneratedSource generate_source(std::span<const TenonFusedKernel* const> kernels) {
  GeneratedSource source{std::string(prelude()), {}};
  for (const TenonFusedKernel* kernel : kernels) {
    const Mapping mapping(*kernel);
    const std::string name = filled("tenon_fused_$0", source.kernels.size());
    GeneratedKernel made{
        .threads = static_cast<unsigned>(mapping.block),
        // An element for each warp.
        .shared_bytes = mapping.team > 32 ? static_cast<unsigned>(mapping.team) / 32 * 8 : 0,
        .general = FunctionPrinter(source.text, *kernel, mapping, 1).print(name)};
    if (mapping.packed_operands != 0) {
      made.packed =
          FunctionPrinter(source.text, *kernel, mapping, kPackSize).print(name + "_packed");
    }
    for (uint32_t i = 0; i < kernel->input_count + kernel->output_count; ++i) {
      const int64_t bytes = kPackSize * sdk::element_size(kernel->operands[i]->dtype);
      made.alignments.push_back(
          (mapping.packed_operands >> i & 1) != 0 ? std::min<int64_t>(bytes, 16) : 1);
    }
    source.kernels.push_back(std::move(made));
  }
  return source;
}

}  // namespace tenon::gpu
