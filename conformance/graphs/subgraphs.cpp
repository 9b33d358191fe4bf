#include "graphs/subgraphs.hpp"

#include <tenon/extensions/graph.h>

#include <cmath>
#include <future>
#include <tenon/tenon.hpp>

#include "checks/device_access.hpp"
#include "checks/verdict.hpp"
#include "graphs/claimed_program.hpp"
#include "models/models.hpp"

namespace tenon::conformance {
namespace {

using HostArrays = std::vector<HostArray>;

HostArrays download_all(const std::vector<Tensor>& tensors) {
  HostArrays all;
  for (const Tensor& tensor : tensors) {
    all.push_back(download(tensor));
  }
  return all;
}

/// How far a tensor may be from eager's, as a 2-norm: `relative` times the norm of that, in which
/// each element counts as at least `floor`.
struct Closeness {
  double relative = 0;
  double floor = 0;
};

void expect_close(const HostArray& got, const HostArray& expected, Closeness closeness,
                  const std::string& what, const ClaimedProgram& program) {
  double errors = 0;
  double squares = 0;
  int64_t worst = 0;
  const auto distance = [&](int64_t i) {
    return std::isnan(got.real(i)) ? HUGE_VAL : std::abs(got.real(i) - expected.real(i));
  };
  for (int64_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(distance(i), 2);
    squares += std::pow(std::max(std::abs(expected.real(i)), closeness.floor), 2);
    worst = distance(i) > distance(worst) ? i : worst;
  }
  const double bound = closeness.relative * std::sqrt(squares);
  if (!(std::sqrt(errors) <= bound)) {
    reject(
        "{} differs from eager's by a norm of {:.3g}, where {:.3g} is allowed. It is {} {}, and at "
        "{} it is {}, expected {}. The plugin ran {}",
        what, std::sqrt(errors), bound, got.dtype, to_string(got.shape),
        to_string(index_of(worst, got.shape)), got.show(worst), expected.show(worst),
        program.subgraphs());
  }
}

/// `results` and `inputs` are from a run of that round. `when` starts with a rule.
void expect_as_eager(ClaimedProgram& program, int round, const HostArrays& results,
                     const Feed& inputs, Closeness closeness, std::string_view when) {
  Feed same = program.feed(round);
  const HostArrays expected = download_all(program.run_eagerly(same));
  for (size_t i = 0; i < expected.size(); ++i) {
    expect_close(results[i], expected[i], closeness,
                 fmt::format("{}, {}", when, program.name_of_result(i)), program);
  }
  for (size_t i = 0; i < inputs.memories().size(); ++i) {
    expect_close(download(inputs.memories()[i]), download(same.memories()[i]), {},
                 fmt::format("GRAPH-3: afterwards, the memory of input {}", i), program);
  }
}

/// The executables run first, so that no memory that they get holds the right answer already.
void check_rounds(const Case& c, Program function, Closeness closeness) {
  ClaimedProgram program(c, function);
  const Feed first = program.feed(1);
  const std::vector<Tensor> kept = program.run_watched(first);
  expect_as_eager(program, 1, download_all(kept), first, closeness, "GRAPH-1: in the first run");
  const Feed second = program.feed(2);
  expect_as_eager(program, 2, download_all(program.run(second)), second, closeness,
                  "GRAPH-4: with new values in new buffers");
}

/// Either side may have the error that the model tier allows.
Closeness of_models(const Case& c) { return {2 * allowed_error(c)}; }

void check_streams(const Case& c) {
  constexpr int kRuns = 6;
  ClaimedProgram program(c, mlp_program);
  const std::array<Stream, 2> streams;
  std::vector<Feed> inputs;
  for (int round = 0; round < kRuns; ++round) {
    inputs.push_back(program.feed(round + 1));
  }
  std::vector<std::vector<Tensor>> results;
  for (int round = 0; round < kRuns; ++round) {
    const StreamGuard guard(streams[round % 2]);
    results.push_back(program.run(inputs[round]));
  }
  for (int round = kRuns; round-- > 0;) {
    const StreamGuard guard(streams[round % 2]);
    expect_as_eager(program, round + 1, download_all(results[round]), inputs[round], of_models(c),
                    "GRAPH-4: with several runs queued on two streams");
  }
}

void check_threads(const Case& c) {
  constexpr int kThreads = 4;
  constexpr int kRuns = 6;
  ClaimedProgram program(c, mlp_program);
  std::vector<Feed> inputs;
  for (int thread = 0; thread < kThreads; ++thread) {
    inputs.push_back(program.feed(thread + 1));
  }
  std::vector<std::future<std::vector<HostArrays>>> threads;
  for (const Feed& own : inputs) {
    threads.push_back(std::async(std::launch::async, [&program, &own, stream = Stream()] {
      const StreamGuard guard(stream);
      std::vector<HostArrays> runs;
      for (int run = 0; run < kRuns; ++run) {
        runs.push_back(download_all(program.run(own)));
      }
      return runs;
    }));
  }
  try {
    for (int thread = 0; thread < kThreads; ++thread) {
      for (const HostArrays& results : threads[thread].get()) {
        expect_as_eager(program, thread + 1, results, inputs[thread], of_models(c),
                        "GRAPH-4: on several threads at once");
      }
    }
  } catch (Verdict& verdict) {
    verdict.intermittent = true;
    throw;
  }
}

void check_same_bits(const Case& c) {
  struct Deterministic {
    Deterministic() { use_deterministic_algorithms(true); }
    ~Deterministic() { use_deterministic_algorithms(false); }
  } const mode;
  ClaimedProgram program(c, transformer_program);
  const HostArrays first = download_all(program.run(program.feed(1)));
  for (int run = 2; run <= 4; ++run) {
    const HostArrays again = download_all(program.run(program.feed(1)));
    for (size_t i = 0; i < first.size(); ++i) {
      if (again[i].bytes != first[i].bytes) {
        reject("GRAPH-4: run {} gave other bits than the first in {}. The plugin ran {}", run,
               program.name_of_result(i), program.subgraphs());
      }
    }
  }
}

void check_bad_index(const Case& c) {
  ClaimedProgram program(c, [](const Case& of, Feed& feed) -> std::vector<Tensor> {
    const Tensor x = feed.next({of.dtype, {5, 8}, -3, 3, 1});
    return {(x * 2).gather(1, feed.next({kInt64, {5, 3}, 0, 7, 1})) + 1};
  });
  if (program.leaves_to_host(TENON_OP_GATHER)) {
    throw Verdict{Outcome::skipped, "the plugin did not claim gather"};
  }
  const Feed bad = program.feed(1);
  bad.tensors()[1][2].fill_(8);
  try {
    program.run(bad);
    default_device().synchronize();
    reject("GRAPH-1: {} reported no failure for an index of 8 into 8 elements",
           program.subgraphs());
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (dynamic_cast<const IndexError*>(&error) == nullptr ||
        message.find("gather") == std::string_view::npos) {
      reject("GRAPH-1: expected TENON_BAD_INDEX and the name gather, and got: {}", message);
    }
  }
  const Feed good = program.feed(2);
  expect_as_eager(program, 2, download_all(program.run(good)), good, {},
                  "GRAPH-4: after a run that failed");
}

void check_exact(const Case& c) { check_rounds(c, exact_program, {}); }

void check_smooth(const Case& c) {
  // A random program may cancel its values away.
  check_rounds(c, smooth_program, {.relative = of_models(c).relative, .floor = 0.125});
}

template <Program kProgram>
void check_network(const Case& c) {
  check_rounds(c, kProgram, of_models(c));
}

struct Variation {
  std::string_view name;
  void (*check)(const Case& c);
  Mode mode = Mode::inference;
  TenonDTypes dtypes = TENON_DTYPES_FLOAT;
  /// Of a random program: how many the standard level has. The full level has 8 times as many.
  int draws = 0;
};

constexpr TenonDTypes kWholeNumbers =
    TENON_DTYPES_FLOAT | TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64);
/// In the first float dtype of the device only.
constexpr TenonDTypes kOneDType = 0;

constexpr Variation kSubgraphVariations[] = {
    {"exact", check_exact, Mode::inference, kWholeNumbers, 8},
    {"forward", check_smooth, Mode::inference, TENON_DTYPES_FLOAT, 6},
    {"backward", check_smooth, Mode::backward, TENON_DTYPES_FLOAT, 6},
    {"mlp_infer", check_network<mlp_program>},
    {"mlp_train", check_network<mlp_program>, Mode::backward},
    {"cnn_infer", check_network<cnn_program>},
    {"cnn_train", check_network<cnn_program>, Mode::backward},
    {"transformer_infer", check_network<transformer_program>},
    {"transformer_train", check_network<transformer_program>, Mode::backward},
    {"streams", check_streams, Mode::backward, kOneDType},
    {"threads", check_threads, Mode::backward, kOneDType},
    {"same_bits", check_same_bits, Mode::backward, kOneDType},
    {"bad_index", check_bad_index, Mode::inference, kOneDType},
};

}  // namespace

std::vector<Case> subgraph_cases(const BackendInfo& backend, uint64_t seed) {
  std::vector<Case> cases;
  if (!backend.has_extension(TENON_GRAPH_NAME)) {
    return cases;
  }
  bool is_first = true;
  for (const DType dtype : {kFloat32, kBFloat16, kFloat16, kFloat64, kInt32, kInt64}) {
    if (!detail::contains(backend.device().dtypes, dtype)) {
      continue;
    }
    for (const Variation& variation : kSubgraphVariations) {
      const bool applies = variation.dtypes == kOneDType
                               ? is_first && is_floating_point(dtype)
                               : detail::contains(variation.dtypes, dtype);
      for (int draw = 0; applies && draw < std::max(8 * variation.draws, 1); ++draw) {
        const std::string name = fmt::format("model.{}.{}.{}{}", kSubgraphs, dtype, variation.name,
                                             variation.draws > 0 ? std::to_string(draw) : "");
        cases.push_back(
            {.name = name,
             .seed = Random(seed, name).bits(),
             .tier = Tier::model,
             .subject = std::string(kSubgraphs),
             .dtype = dtype,
             .mode = variation.mode,
             .numerics = backend.device().numerics,
             .level = draw < std::max(variation.draws, 1) ? Level::standard : Level::full,
             .priority = 1});
      }
    }
    is_first = false;
  }
  return cases;
}

void check_subgraphs(const Case& c) {
  const std::string_view last = std::string_view(c.name).substr(c.name.rfind('.') + 1);
  const auto* const variation = std::ranges::find(
      kSubgraphVariations, last.substr(0, last.find_first_of("0123456789")), &Variation::name);
  if (variation == std::end(kSubgraphVariations)) {
    reject("there is no such case");
  }
  try {
    variation->check(c);
  } catch (...) {
    discard_failure(default_device().state());
    throw;
  }
}

}  // namespace tenon::conformance
