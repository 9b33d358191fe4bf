#include <atomic>
#include <future>
#include <set>

#include "cases/numerics.hpp"
#include "cases/resize.hpp"
#include "cases/samples.hpp"
#include "cases/siblings.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/own_generator.hpp"
#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"
#include "runtime/stream_state.hpp"

namespace tenon::conformance {
namespace {

/// Small cases show as well whether two plans get mixed up.
constexpr int64_t kLargestNeighbour = 2048;

/// The outputs of a call that will fail have only the shapes that the op's rule gives.
std::vector<HostArray> results_without_planted_values(const Op& op, Case c) {
  for (OperandSpec& input : c.inputs) {
    input.planted.reset();
  }
  const std::vector<HostOperand> inputs = make_inputs(op, c);
  return Oracle(op, c, inputs).results();
}

/// A call's operands, and what it should give.
struct Problem {
  HostOperands operands;
  Status wanted;
  std::vector<Expectation> expected;
  bool may_overflow = false;
  Case posed;
};

class KernelCheck {
 public:
  KernelCheck(const Op& op, const Case& c, HostOperands& reported)
      : op_(op),
        case_(as_judged(c, inexact_in(op, c.dtype))),
        attrs_(op, case_),
        reported_(reported) {}

  void run() {
    Problem problem = pose(case_);
    Scene scene = stage(problem, 0);
    RawCall call(device_, kernel_, case_.dtype, attrs_.get());
    const std::vector<HostArray> first = solve(call, problem, scene);
    if (problem.wanted.code != TENON_OK) {
      return;
    }
    if (case_.mode == Mode::siblings) {
      check_siblings(call, problem, scene);
      return;
    }
    // Whatever the kernel remembers of this memory is now wrong.
    scene.spoil();
    if (kernel_.prepare != nullptr) {
      check_plan(call, problem);
    }
    const bool worn = kernel_.layout == TENON_LAYOUT_WHOLE && case_.level != Level::smoke;
    Scene elsewhere = worn ? Scene(device_, problem.operands, Buffers::worn, 1) : stage(problem, 1);
    citing(worn ? "KERNEL-5: when the same call ran again in buffers whose padding other kernels "
                  "had used"
                : "KERNEL-5: when the same call ran again in other buffers",
           [&] { check_repeat(call, problem, elsewhere, first); });
  }

 private:
  /// Puts the rule and the occasion in front of a failure's message.
  static void citing(std::string_view occasion, const std::function<void()>& check,
                     bool intermittent = false) {
    try {
      check();
    } catch (Verdict& verdict) {
      if (verdict.outcome == Outcome::failed) {
        verdict.message = fmt::format("{}: {}", occasion, verdict.message);
        verdict.intermittent = intermittent;
      }
      throw;
    }
  }

  /// `round` changes the values, and not the layouts.
  Problem pose(const Case& c, int round = 0) const {
    Problem problem{.posed = c};
    HostOperands& operands = problem.operands;
    operands.inputs = make_inputs(op_, c, kernel_.alignment, round);
    Oracle oracle(op_, c, operands.inputs);
    std::vector<HostArray> results;
    try {
      results = oracle.results();
    } catch (const Error& error) {
      problem.wanted.code = status_of(error);
      if (!has_planted_value(c) || problem.wanted.code == TENON_FAILED) {
        inapplicable(error.what());
      }
      results = results_without_planted_values(op_, c);
    }
    for (const HostArray& result : results) {
      if (result.size() == 0 || result.shape.empty() || result.shape.size() > kernel_.max_rank ||
          !detail::contains(device_.info.dtypes, result.dtype)) {
        inapplicable("the host would not pass the kernel such an output");
      }
    }
    operands.outputs = make_outputs(op_, c, operands.inputs, results, kernel_.alignment);
    if (has_unfit_scalar(op_, c)) {
      problem.wanted.code = TENON_DOES_NOT_FIT;
    } else if (problem.wanted.code == TENON_OK) {
      if (has_own_words(op_, c)) {
        results = {own_words(op_, c)};
      }
      problem.may_overflow = may_overflow(op_, c, results);
      problem.expected = expect_results(op_, c, operands, oracle, std::move(results));
    }
    return problem;
  }

  Scene stage(const Problem& problem, int round) const {
    return {device_, problem.operands,
            kernel_.layout == TENON_LAYOUT_WHOLE ? Buffers::whole : Buffers::own, round};
  }

  /// Launches and waits. Rejects stray writes and a wrong status, and skips the case if the kernel
  /// declines.
  void execute(RawCall& call, const Problem& problem, Scene& scene) const {
    reported_ = scene.located_operands();
    const Status status = call.run(problem.operands, scene);
    scene.check_untouched(status.code == TENON_DECLINED);
    expect_status(problem, status);
  }

  static void expect_status(const Problem& problem, const Status& status) {
    if (status.code == TENON_DECLINED) {
      throw Verdict{Outcome::skipped, "the kernel declined: " + status.message};
    }
    if (status.code == TENON_DOES_NOT_FIT && problem.may_overflow) {
      inapplicable("a computed value does not fit the device's int64");
    }
    if (status.code != problem.wanted.code) {
      const bool of_values =
          problem.wanted.code != TENON_OK && problem.wanted.code != TENON_DOES_NOT_FIT;
      reject("{}: the call ended with {}, expected {}", of_values ? "KERNEL-7" : "KERNEL-1",
             describe(status), describe(problem.wanted));
    }
  }

  std::vector<HostArray> check_outputs(const Problem& problem, const Scene& scene) const {
    std::vector<HostArray> outputs;
    for (size_t i = 0; i < problem.expected.size(); ++i) {
      compare(op_, problem.operands, problem.expected[i],
              outputs.emplace_back(download(scene.output(i))),
              [&](const std::byte* element) { return scene.is_unwritten(i, element); });
    }
    if (is_factorisation(op_) && !outputs.empty()) {
      compare_factors(op_, problem.posed, problem.operands, problem.expected, outputs);
    }
    return outputs;
  }

  std::vector<HostArray> solve(RawCall& call, const Problem& problem, Scene& scene) const {
    execute(call, problem, scene);
    return check_outputs(problem, scene);
  }

  void check_repeat(RawCall& call, const Problem& problem, Scene& scene,
                    const std::vector<HostArray>& first) const {
    execute(call, problem, scene);
    for (size_t i = 0; i < first.size(); ++i) {
      if (!problem.expected[i].unused && download(scene.output(i)).bytes != first[i].bytes) {
        check_outputs(problem, scene);
        if ((kernel_.flags & TENON_KERNEL_NONDETERMINISTIC) == 0) {
          reject("it gave other bits in {}", problem.expected[i].name);
        }
      }
    }
  }

  /// Says in a failure's message what came before. A call that cannot be made tells nothing.
  static bool following(std::string_view difference, const std::function<void()>& check) {
    try {
      check();
      return true;
    } catch (Verdict& verdict) {
      if (verdict.outcome != Outcome::failed) {
        return false;
      }
      verdict.message += fmt::format(
          ", right after a call that differed only in {}: is something kept under half a key?",
          difference);
      throw;
    }
  }

  /// Each runs between two calls of the case itself, so both orders are met.
  void check_siblings(RawCall& call, Problem& problem, Scene& scene) const {
    for (const Variant& sibling : siblings_of(op_, case_, kernel_.layout)) {
      const bool ran = following(sibling.name, [&] {
        const Problem other = pose(sibling.c);
        const AttrValues attrs(op_, sibling.c);
        Scene elsewhere = stage(other, 1);
        RawCall other_call(device_, kernel_, case_.dtype, attrs.get());
        solve(other_call, other, elsewhere);
      });
      if (ran) {
        scene.reload();
        following(sibling.name, [&] { solve(call, problem, scene); });
      }
    }
    following("the values in the same buffers", [&] {
      problem = pose(case_, 1);
      scene.reload();
      solve(call, problem, scene);
    });
  }

  /// The case with one of its sizes changed, so that a plan which ignores that size is wrong.
  std::optional<Problem> pose_neighbour() const {
    std::set<int64_t> distinct;
    for (const auto* operands : {&case_.inputs, &case_.outputs}) {
      for (const OperandSpec& operand : *operands) {
        distinct.insert(operand.shape.begin(), operand.shape.end());
      }
    }
    // A size of 1 may be one that broadcasts.
    const std::vector<int64_t> sizes(distinct.upper_bound(1), distinct.end());
    const uint64_t start = Random(case_.seed, "neighbour").bits() >> 1;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t size = sizes[(start + i) % sizes.size()];
      try {
        return pose(with_size_replaced(case_, size, size + 1));
      } catch (const Verdict&) {
        continue;
      }
    }
    return std::nullopt;
  }

  void run_neighbour(RawCall& call) const {
    const std::optional<Problem> neighbour = pose_neighbour();
    if (!neighbour) {
      return;
    }
    Scene scene = stage(*neighbour, 0);
    try {
      citing("KERNEL-8: when another shape was prepared and run while the case's plan was alive",
             [&] { solve(call, *neighbour, scene); });
    } catch (const Verdict& verdict) {
      if (verdict.outcome == Outcome::failed) {
        throw;
      }
    }
  }

  void check_plan(RawCall& call, const Problem& problem) const {
    RawCall other(device_, kernel_, case_.dtype, attrs_.get());
    if (case_.largest_operand() <= kLargestNeighbour) {
      run_neighbour(other);
    }
    const Case changed = with_other_values(op_, case_);
    const AttrValues changed_attrs(op_, changed);
    const Problem fresh = pose(changed, 1);
    Scene scene = stage(fresh, 1);
    call.use_attrs(changed_attrs.get());
    citing("KERNEL-8: when the plan ran again after another, on new values in other buffers",
           [&] { solve(call, fresh, scene); });
    call.use_attrs(attrs_.get());
    // It takes any number of launches.
    if (case_.level != Level::smoke) {
      citing(
          "KERNEL-8: when one plan ran on two threads at once",
          [&] { check_two_threads(call, problem, fresh, changed_attrs.get()); },
          /*intermittent=*/true);
    }
  }

  /// This thread repeats its call until the other's is done, so they meet even on one processor.
  void check_two_threads(RawCall& call, const Problem& here, const Problem& there,
                         detail::Attrs other_attrs) const {
    Scene my_scene = stage(here, 0);
    Scene other_scene = stage(there, 1);
    reported_ = my_scene.located_operands();
    const std::shared_ptr<detail::StreamState> stream =
        device_.asynchronous ? device_.lend_stream() : nullptr;
    RawCall borrower(call, stream ? stream->handle : nullptr);
    borrower.use_attrs(other_attrs);
    const bool repeatable = std::ranges::none_of(
        here.operands.outputs, [](const HostOperand& output) { return output.shares.has_value(); });

    std::atomic<bool> started = false;
    std::future<Status> other = std::async(std::launch::async, [&] {
      started.wait(false);
      return borrower.run(there.operands, other_scene);
    });
    started = true;
    started.notify_one();
    do {
      expect_status(here, call.run(here.operands, my_scene));
    } while (repeatable && other.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
    expect_status(there, other.get());

    my_scene.check_untouched();
    check_outputs(here, my_scene);
    reported_ = other_scene.located_operands();
    other_scene.check_untouched();
    check_outputs(there, other_scene);
  }

  const Op& op_;
  const Case case_;
  const AttrValues attrs_;
  HostOperands& reported_;
  DeviceState& device_ = default_device().state();
  const TenonKernel& kernel_ = entry_of(case_);
};

}  // namespace

void check_kernel(const Op& op, const Case& c, HostOperands& operands) {
  KernelCheck(op, c, operands).run();
}

}  // namespace tenon::conformance
