#include "schedule/promises.hpp"

#include <algorithm>
#include <set>

#include "dispatch/op.hpp"
#include "loops/nest.hpp"
#include "schedule/box.hpp"

namespace tenon::detail {
namespace {

struct BrokenPromise {
  std::string text;
};

class PromiseChecker {
 public:
  PromiseChecker(const FusedKernel& kernel, std::span<const Formula::Array> arrays,
                 const Target& target)
      : kernel_(kernel), target_(target) {
    for (const auto* list : {&kernel.inputs, &kernel.outputs}) {
      for (const int32_t array : *list) {
        if (array < 0 || array >= std::ssize(arrays) ||
            std::ranges::count(kernel.inputs, array) + std::ranges::count(kernel.outputs, array) >
                1) {
          throw BrokenPromise{fmt::format("array {} is missing, or is two operands", array)};
        }
        operands_.push_back(arrays[array]);
      }
    }
    if (operands_.size() > target.max_operands) {
      throw BrokenPromise{fmt::format("it has {} operands", operands_.size())};
    }
  }

  void check() {
    for (now_ = 0; now_ < std::ssize(kernel_.steps); ++now_) {
      check_step();
    }
    require(open_.empty(), "a loop has no END");
    for (size_t operand = kernel_.inputs.size(); operand < operands_.size(); ++operand) {
      check_output(operand);
    }
  }

 private:
  using Loops = std::vector<int32_t>;

  void require(bool condition, std::string_view otherwise) const {
    if (!condition) {
      throw BrokenPromise{fmt::format("step {}: {}", now_, otherwise)};
    }
  }

  const TenonStep& step(int32_t i) const { return kernel_.steps[i].fields; }
  DType dtype(int32_t i) const { return static_cast<DType>(step(i).dtype); }
  bool is_parallel(int32_t i) const { return (step(i).flags & TENON_LOOP_PARALLEL) != 0; }
  bool is_vector(int32_t i) const { return (step(i).flags & TENON_LOOP_VECTOR) != 0; }

  Dims counts(int32_t i) const {
    Dims sizes;
    for (const int32_t loop : around_[i]) {
      sizes.push_back(step(loop).count);
    }
    return sizes;
  }

  /// The loops around the place where its value is made.
  Loops home_of(int32_t value) const {
    require(value >= 0 && value < now_, "an argument is not an earlier step");
    const uint32_t kind = step(value).kind;
    require(kind != TENON_STEP_LOOP && kind != TENON_STEP_END && kind != TENON_STEP_STORE,
            "an argument has no value");
    if (kind == TENON_STEP_REDUCE) {
      require(std::ranges::count(open_, step(value).args[1]) == 0, "a reduction is not finished");
    }
    return around_[kind == TENON_STEP_REDUCE ? step(value).args[1] : value];
  }

  /// Gives the argument's dtype.
  DType use(size_t arg) const {
    const Loops home = home_of(step(now_).args[arg]);
    require(home.empty() || std::ranges::count(open_, home.back()) > 0,
            "a value is used after the END of its loop");
    return dtype(step(now_).args[arg]);
  }

  void check_step() {
    const TenonStep& s = step(now_);
    if (s.kind == TENON_STEP_END) {
      require(!open_.empty(), "it ends no loop");
      require(!is_parallel(open_.back()) || now_ + std::ssize(open_) == std::ssize(kernel_.steps),
              "the END of a PARALLEL loop is not among the last steps");
      open_.pop_back();
    }
    around_.push_back(open_);
    require(s.struct_size == sizeof s && s.depth == open_.size(), "its size or depth is wrong");
    require(s.dtype <= TENON_FLOAT64, "its dtype does not exist");
    require(!is_half(dtype(now_)) || s.kind == TENON_STEP_LOAD || s.kind == TENON_STEP_STORE ||
                (s.kind == TENON_STEP_APPLY && s.op == TENON_OP_COPY),
            "it has a 16-bit float");
    switch (s.kind) {
      case TENON_STEP_LOOP:
        return check_loop();
      case TENON_STEP_END:
        return;
      case TENON_STEP_CONSTANT: {
        const bool real = is_floating_point(dtype(now_));
        const Scalar value = real ? Scalar(s.value.as.f) : s.value.as.i;
        const Scalar held = rounded_to(value, dtype(now_));
        return require(
            s.value.kind == (real ? TENON_ATTR_FLOAT : TENON_ATTR_INT) &&
                (real ? loops::same_bits(held, value) : held.to<int64_t>() == s.value.as.i),
            "its dtype does not hold the constant");
      }
      case TENON_STEP_POSITION:
        require(kernel_.steps[now_].strides.size() == s.depth, "it lacks a stride for each loop");
        return require(s.dtype == TENON_INT32 || s.dtype == TENON_INT64,
                       "a position is not an int32 or an int64");
      case TENON_STEP_LOAD:
      case TENON_STEP_STORE:
        return check_access();
      case TENON_STEP_APPLY:
        return check_apply();
      case TENON_STEP_REDUCE:
        require(use(0) == dtype(now_), "it changes the dtype");
        require(s.op < TENON_COMBINE_REPLACE, "its combiner does not reduce");
        return require(std::ranges::count(open_, s.args[1]) > 0 && !is_parallel(s.args[1]),
                       "its loop does not hold it, or is PARALLEL");
      case TENON_STEP_RECALL:
        return check_recall();
      default:
        return require(false, "its kind does not exist");
    }
  }

  void check_loop() {
    require(step(now_).count >= 1, "the loop never runs");
    for (const int32_t outer : open_) {
      require(!is_parallel(now_) || (is_parallel(outer) && !is_vector(outer)),
              "a PARALLEL loop lies in a plain or a VECTOR loop");
      require(!is_vector(outer) || (is_parallel(outer) && !is_vector(now_)),
              "a VECTOR loop may not hold this loop");
    }
    require(!is_parallel(now_) || now_ == std::ssize(open_),
            "a PARALLEL loop is not among the first steps");
    open_.push_back(now_);
  }

  void check_access() const {
    const TenonStep& s = step(now_);
    const bool stores = s.kind == TENON_STEP_STORE;
    require(s.operand < operands_.size() && (!stores || s.operand >= kernel_.inputs.size()),
            "its operand does not exist, or is an input that it writes");
    require((stores ? use(0) : dtype(now_)) == operands_[s.operand].dtype,
            "its dtype is not its operand's");
    require(kernel_.steps[now_].strides.size() == s.depth, "it lacks a stride for each loop");
    const Reach range = reach(counts(now_), kernel_.steps[now_].strides);
    require(s.offset + range.low >= 0 && s.offset + range.high < operands_[s.operand].length,
            "a position lies outside its operand");
  }

  void check_apply() const {
    const TenonStep& s = step(now_);
    const Op* op = find_op(s.op);
    if (op == nullptr) {
      return require(false, "its op does not exist");
    }
    require(op->family == Family::elementwise && op->attrs.empty(),
            "its op is not elementwise, or has attributes");
    require(std::ranges::find(s.args, -1) - s.args == std::ssize(op->inputs),
            "it has the wrong number of arguments");
    const DType t = use(op->inputs.size() - 1);
    if (s.op == TENON_OP_COPY) {
      return require(
          (!is_half(t) || dtype(now_) == kFloat32) && (!is_half(dtype(now_)) || t == kFloat32),
          "the other side of a 16-bit copy is not float32");
    }
    require(!is_half(t), "it has a 16-bit float");
    require(contains(op->dtypes, t) && op->output_dtype(0, t) == dtype(now_),
            "its op does not have these dtypes");
    for (size_t i = 0; i < op->inputs.size(); ++i) {
      require(use(i) == op->inputs[i].dtype_in(t), "its op does not have these dtypes");
    }
    require(is_floating_point(t) || (s.op != TENON_OP_DIV && s.op != TENON_OP_FMOD),
            "integers are divided");
  }

  void check_recall() {
    const int32_t value = step(now_).args[0];
    const Loops home = home_of(value);
    for (const Loops* loops : {&home, &std::as_const(open_)}) {
      require(!loops->empty() && is_vector(loops->back()) && !is_parallel(loops->back()) &&
                  std::all_of(loops->begin(), loops->end() - 1,
                              [&](int32_t outer) { return is_parallel(outer); }),
              "a loop of a RECALL is not VECTOR, or lies in one that is not PARALLEL");
    }
    const int64_t count = step(home.back()).count;
    require(home != open_ && count == step(open_.back()).count && dtype(value) == dtype(now_),
            "it does not recall its dtype from an earlier loop of the same length");
    recalled_bytes_ += recalled_.insert(value).second ? count * element_size(dtype(value)) : 0;
    require(recalled_bytes_ <= target_.max_recalled_bytes, "too many bytes are recalled");
  }

  /// One run of a step: the n-th in the order of its loops.
  struct Instance {
    int32_t step = -1;
    int64_t number = 0;
  };

  /// The length and the iteration of each loop around it for which `wanted` holds.
  std::vector<int64_t> iterations_of(Instance instance, const auto& wanted) const {
    std::vector<int64_t> iterations;
    for (size_t d = around_[instance.step].size(); d-- > 0;) {
      const int32_t loop = around_[instance.step][d];
      if (wanted(loop)) {
        iterations.insert(iterations.begin(),
                          {step(loop).count, instance.number % step(loop).count});
      }
      instance.number /= step(loop).count;
    }
    return iterations;
  }

  bool is_safe(Instance load, Instance store) const {
    const auto marked = [&](int32_t loop) { return step(loop).flags != 0; };
    const auto shared = [&](int32_t loop) {
      return std::ranges::count(around_[load.step], loop) > 0 &&
             std::ranges::count(around_[store.step], loop) > 0;
    };
    return load.step < store.step && iterations_of(load, marked) == iterations_of(store, marked) &&
           iterations_of(load, shared) <= iterations_of(store, shared);
  }

  void check_output(size_t operand) {
    std::vector<Instance> writers(operands_[operand].length);
    for (const uint32_t kind : {TENON_STEP_STORE, TENON_STEP_LOAD}) {
      for (now_ = 0; now_ < std::ssize(kernel_.steps); ++now_) {
        if (step(now_).kind != kind || step(now_).operand != operand) {
          continue;
        }
        Instance instance{now_};
        for (const int64_t position :
             positions_in(counts(now_), kernel_.steps[now_].strides, step(now_).offset)) {
          Instance& writer = writers[position];
          if (kind == TENON_STEP_STORE) {
            require(std::exchange(writer, instance).step < 0, "an element is written twice");
          } else {
            require(writer.step < 0 || is_safe(instance, writer),
                    "it loads an element that may have been written");
          }
          ++instance.number;
        }
      }
    }
  }

  const FusedKernel& kernel_;
  const Target& target_;
  std::vector<Formula::Array> operands_;
  int32_t now_ = 0;
  Loops open_;
  std::vector<Loops> around_;
  std::set<int32_t> recalled_;
  int64_t recalled_bytes_ = 0;
};

}  // namespace

std::string broken_promise(const FusedKernel& kernel, std::span<const Formula::Array> arrays,
                           const Target& target) {
  try {
    PromiseChecker(kernel, arrays, target).check();
  } catch (const BrokenPromise& broken) {
    return broken.text;
  }
  return {};
}

}  // namespace tenon::detail
