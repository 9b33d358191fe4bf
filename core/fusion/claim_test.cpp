// The host's side of the graph extension. npu_test and conformance run what comes of it.
#include "fusion/claim.hpp"

#include <fmt/ranges.h>

#include <random>

#include "../testing.hpp"
#include "compile/capture.hpp"
#include "fusion/claim_partition.hpp"
#include "graph/passes.hpp"
#include "runtime/host_services.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {
namespace {

using claiming::Nodes;
using claiming::partition;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Partition, SplitsAGroupOnlyAroundWhatLiesBetweenItsNodes) {
  // Node 2 is the host's, and reads node 0. Node 3 reads it, and node 4 reads only node 1.
  EXPECT_THAT(partition(std::vector{1, 1, 0, 1, 1}, std::vector<Nodes>{{}, {}, {0}, {2}, {1}}),
              ElementsAre(Nodes{0, 1, 4}, Nodes{2}, Nodes{3}));
}

TEST(Partition, KeepsAMatchWholeThatWaitsForALaterOne) {
  EXPECT_THAT(partition(std::vector{1, 2, 2, 1}, std::vector<Nodes>{{}, {}, {1}, {0, 2}}),
              ElementsAre(Nodes{1, 2}, Nodes{0, 3}));
}

TEST(Partition, DoesNotRunTheHostsNodesEarlierThanTheProgramDid) {
  EXPECT_THAT(partition(std::vector{1, 1, 0, 0}, std::vector<Nodes>{{}, {0}, {}, {1, 2}}),
              ElementsAre(Nodes{0, 1}, Nodes{2}, Nodes{3}));
}

/// Whether the groups, each taken as one node, form a cycle: by the transitive closure.
bool groups_form_a_cycle(const std::vector<int32_t>& groups, const std::vector<Nodes>& earlier) {
  const size_t count = groups.size() + 4;
  const auto unit = [&](size_t node) { return groups[node] == 0 ? 4 + node : groups[node]; };
  std::vector reaches(count, std::vector<bool>(count));
  for (size_t node = 0; node < groups.size(); ++node) {
    for (const uint32_t before : earlier[node]) {
      reaches[unit(before)][unit(node)] = unit(before) != unit(node);
    }
  }
  for (size_t via = 0; via < count; ++via) {
    for (size_t from = 0; from < count; ++from) {
      for (size_t to = 0; to < count; ++to) {
        reaches[from][to] = reaches[from][to] || (reaches[from][via] && reaches[via][to]);
      }
    }
  }
  return reaches[1][1] || reaches[2][2] || reaches[3][3];
}

TEST(Partition, RespectsRandomDependences) {
  std::mt19937 random(1);
  int without_cycle = 0;
  for (int round = 0; round < 500; ++round) {
    std::vector<int32_t> groups;
    std::vector<Nodes> earlier;
    for (uint32_t node = 0, count = 1 + random() % 12; node < count; ++node) {
      groups.push_back(static_cast<int32_t>(random() % 4));
      earlier.emplace_back();
      for (uint32_t edges = node == 0 ? 0 : random() % 3; edges > 0; --edges) {
        earlier.back().push_back(random() % node);
      }
    }
    std::vector<bool> has_run(groups.size());
    std::array<int, 4> parts_of_group{};
    for (const Nodes& part : partition(groups, earlier)) {
      ++parts_of_group[groups[part.at(0)]];
      ASSERT_TRUE(groups[part[0]] != 0 || part.size() == 1);
      for (const uint32_t node : part) {
        ASSERT_EQ(groups[node], groups[part[0]]);
        ASSERT_FALSE(has_run[node]);
        ASSERT_TRUE(std::ranges::all_of(earlier[node], [&](uint32_t i) { return has_run[i]; }));
        has_run[node] = true;
      }
    }
    ASSERT_EQ(std::ranges::count(has_run, false), 0);
    if (!groups_form_a_cycle(groups, earlier)) {
      ++without_cycle;
      ASSERT_LE(*std::max_element(parts_of_group.begin() + 1, parts_of_group.end()), 1);
    }
  }
  EXPECT_THAT(without_cycle, testing::AllOf(testing::Gt(100), testing::Lt(400)));
}

/// "add 4 2[0, 1] -> 5": each operand's value, with its strides unless it is whole.
std::string line_of(const TenonGraph& graph, const TenonNode& node) {
  const TenonCall& call = *node.call;
  std::string line(find_op(call.op)->name);
  for (uint32_t i = 0; i < call.input_count + call.output_count; ++i) {
    const TenonTensor* tensor =
        i < call.input_count ? call.inputs[i] : call.outputs[i - call.input_count];
    line += i == call.input_count ? " -> " : " ";
    if (node.values[i] < 0) {
      line +=
          tensor == nullptr ? "-" : fmt::format("={}", *static_cast<float*>(tenon_data(tensor)));
      continue;
    }
    line += std::to_string(node.values[i]);
    const TenonValue& value = *graph.values[node.values[i]];
    if ((tensor->flags & TENON_TENSOR_CONTIGUOUS) == 0 ||
        !std::ranges::equal(std::span(value.shape, value.rank),
                            std::span(tensor->dl.shape, tensor->dl.ndim))) {
      line += to_string(IntArrayRef(tensor->dl.strides, tensor->dl.ndim));
      line += tensor->dl.byte_offset != 0 ? fmt::format("+{}", tensor->dl.byte_offset) : "";
    }
  }
  return line;
}

/// A plugin that takes notes, and whose executables are never run.
class Claims : public testing::Test {
 protected:
  using Lines = std::vector<std::string>;

  Claims() { current = this; }

  static Lines lines_of(const TenonGraph& graph) {
    Lines lines = {fmt::format("{} in, {} out", graph.input_count, graph.output_count)};
    for (const TenonNode* node : std::span(graph.nodes, graph.node_count)) {
      lines.push_back(line_of(graph, *node));
    }
    return lines;
  }

  /// Gives what then runs, in order.
  Lines claim(const std::vector<Tensor>& inputs, const std::function<Tensor()>& function) {
    Capture capture;
    const std::vector results = {function()};
    graph = capture.finish(inputs, results).graph;
    clean_up(graph);
    claim_subgraphs(graph, default_device().state(), table, notes);
    Lines steps;
    for (const GraphCall& node : graph.nodes) {
      steps.push_back(node.task ? node.task->name() : std::string(node.op->name));
    }
    return steps;
  }

  static inline Claims* current = nullptr;
  std::function<int32_t(uint32_t op)> answer = [](uint32_t) { return 1; };
  std::function<void(const TenonGraph&)> inspect = [](const TenonGraph&) {};
  std::vector<Lines> shown;
  std::vector<Lines> compiled;
  int released = 0;
  TenonGraphTable table = {
      TENON_GRAPH_TABLE_HEADER,
      .claim = [](TenonDevice*, const TenonGraph* whole, int32_t* answers) -> TenonStatus {
        current->shown.push_back(lines_of(*whole));
        for (uint32_t i = 0; i < whole->node_count; ++i) {
          answers[i] = current->answer(whole->nodes[i]->call->op);
        }
        return TENON_OK;
      },
      .compile = [](TenonDevice*, const TenonGraph* subgraph, void** executable) -> TenonStatus {
        current->compiled.push_back(lines_of(*subgraph));
        current->inspect(*subgraph);
        *executable = current;
        return TENON_OK;
      },
      .release = [](TenonDevice*, void*) { ++current->released; }};
  Graph graph;
  Lines notes;
  const Tensor x = ones({4, 8});
  const Tensor w = ones({6, 8});
  const Tensor b = ones({6});
};

TEST_F(Claims, ShowsTheHeadersExampleAndReleasesItOnce) {
  inspect = [](const TenonGraph& subgraph) {
    const TenonValue& product = *subgraph.values[4];
    EXPECT_EQ(product.writer, 0);
    EXPECT_THAT(std::span(product.readers, product.reader_count), ElementsAre(1));
    EXPECT_THAT(std::span(product.shape, product.rank), ElementsAre(4, 6));
    EXPECT_EQ(subgraph.values[0]->writer, -1);
    EXPECT_EQ(subgraph.allowed, TENON_KERNEL_NONDETERMINISTIC);
  };
  EXPECT_THAT(claim({x, w, b}, [&] { return relu(matmul(x, w.t()) + b); }),
              ElementsAre("subgraph[matmul add relu]"));
  EXPECT_THAT(shown, ElementsAre(Lines{"3 in, 1 out", "matmul 0 1[1, 8] -> 4", "add 4 2[0, 1] -> 5",
                                       "relu 5 -> 3"}));
  EXPECT_EQ(compiled, shown);
  EXPECT_EQ(graph.buffers.size(), 4) << "the host plans no memory for the plugin's own values";
  EXPECT_EQ(released, 0);
  graph = {};
  EXPECT_EQ(released, 1);
}

TEST_F(Claims, AValueThatTheHostReadsIsAnOutput) {
  answer = [](uint32_t op) { return op == TENON_OP_SIN ? TENON_CLAIM_NONE : 1; };
  EXPECT_THAT(claim({x},
                    [&] {
                      const Tensor y = exp(x * 2);
                      return sin(y)[1] - y[2];
                    }),
              ElementsAre("subgraph[mul exp]", "sin", "subgraph[sub]"));
  EXPECT_THAT(compiled, ElementsAre(Lines{"1 in, 1 out", "mul 0 =2 -> 2", "exp 2 -> 1"},
                                    Lines{"2 in, 1 out", "sub 1[1]+32 0[1]+64 -> 2"}));
}

TEST_F(Claims, TheHostWritesAnInputAndLaterReadersSeeANewValue) {
  uint32_t copied = 0;
  inspect = [&](const TenonGraph& subgraph) {
    for (const TenonValue* value : std::span(subgraph.values, subgraph.value_count)) {
      copied += value->flags == TENON_VALUE_COPIED ? 1 : 0;
    }
  };
  EXPECT_THAT(claim({x}, [&] { return exp(x.mul_(3)); }),
              ElementsAre("subgraph[mul]", "copy", "subgraph[exp]"));
  EXPECT_THAT(shown, ElementsAre(Lines{"2 in, 2 out", "mul 0 =3 -> 2", "exp 1 -> 3"}));
  EXPECT_EQ(copied, 1);
}

TEST_F(Claims, AWriteInPlaceThatIsNotClaimedCostsNoCopy) {
  answer = [](uint32_t op) { return op == TENON_OP_EXP ? 1 : TENON_CLAIM_NONE; };
  EXPECT_THAT(claim({x}, [&] { return exp(x.mul_(3)); }), ElementsAre("mul", "subgraph[exp]"));
}

TEST_F(Claims, NoSubgraphReadsItsOwnOutputAsAnInput) {
  EXPECT_THAT(claim({x},
                    [&] {
                      const Tensor y = exp(x);
                      y[0].copy_(x[1]);
                      return sin(y[3]);
                    }),
              ElementsAre("subgraph[exp]", "copy", "subgraph[sin]"));
}

TEST_F(Claims, RandomBitsStayWithTheHost) {
  EXPECT_THAT(claim({x}, [&] { return x + randint(5, {8}); }), testing::Contains("random_bits"));
}

TEST_F(Claims, AConstantComesWithItsElements) {
  std::vector<float> seen;
  inspect = [&](const TenonGraph& subgraph) {
    for (const TenonValue* value : std::span(subgraph.values, subgraph.value_count)) {
      EXPECT_EQ(value->flags == TENON_VALUE_CONSTANT, value->elements != nullptr);
      if (const auto* elements = static_cast<const float*>(value->elements)) {
        seen.assign(elements, elements + value->shape[0]);
      }
    }
  };
  claim({x}, [&] { return x.t() * tensor({1.0, 2.0, 3.0, 5.0}); });
  EXPECT_THAT(seen, ElementsAre(1, 2, 3, 5));
}

TEST_F(Claims, PiecesAreShownInAnotherRoundAndAPrimitiveHasNone) {
  answer = [](uint32_t op) {
    return op == TENON_OP_RELU || op == TENON_OP_SIN ? TENON_CLAIM_PIECES : 1;
  };
  EXPECT_THAT(claim({x}, [&] { return sin(relu(exp(x))); }),
              ElementsAre("subgraph[exp maximum]", "sin"));
  EXPECT_EQ(shown.size(), 2);
}

TEST_F(Claims, WhatIsDeclinedStaysAsItWasAndIsNoted) {
  const std::string label = default_device().str();
  table.compile = [](auto...) { return host_services.fail(TENON_DECLINED, "too long"); };
  EXPECT_THAT(claim({x}, [&] { return sin(exp(x)); }), ElementsAre("exp", "sin"));
  table.claim = [](auto...) { return host_services.fail(TENON_DECLINED, "no compiler"); };
  EXPECT_THAT(claim({x}, [&] { return sin(exp(x)); }), ElementsAre("exp", "sin"));
  EXPECT_THAT(notes, ElementsAre(label + " declined subgraph[exp sin]: too long",
                                 label + " declined the graph: no compiler"));
}

TEST_F(Claims, NpuDeclinesWhatItsLocalMemoryCannotHold) {
  const auto huge = [&] {
    return graph.add_temporary(Device("npu").state(), kFloat32, {1 << 28}, {1});
  };
  graph.inputs = {huge()};
  graph.buffers[0].role = Buffer::Role::input;
  graph.outputs = {huge()};
  graph.nodes = {
      {.op = find_op(TENON_OP_EXP), .inputs = {graph.inputs[0]}, .outputs = graph.outputs}};
  claim_subgraphs(graph, notes);
  EXPECT_EQ(graph.nodes.at(0).task, nullptr);
  EXPECT_THAT(notes, ElementsAre("npu:0 declined subgraph[exp]: it needs 2048 MiB of local memory, "
                                 "and there are 1024"));
}

TEST_F(Claims, FailuresAndBadAnswersAreErrors) {
  const auto attempt = [&] { claim({x}, [&] { return exp(x); }); };
  table.compile = [](auto...) { return host_services.fail(TENON_OUT_OF_MEMORY, "full"); };
  EXPECT_THAT(attempt, throws<OutOfMemoryError>("`compile` failed for subgraph[exp]: full"));
  table.compile = [](auto...) -> TenonStatus { return TENON_OK; };
  EXPECT_THAT(attempt, throws("gave no executable (GRAPH-2)"));
  answer = [](uint32_t) { return -2; };
  EXPECT_THAT(attempt, throws("`claim` answered -2 for node 0, exp"));
  EXPECT_THAT(notes, IsEmpty());
}

TEST_F(Claims, ATableThatLacksAFunctionIsRefused) {
  const Plugin plugin{.path = "libtenon_acme.so", .extensions = {&table.header}};
  EXPECT_THAT([&] { graph_table(plugin); },
              throws<SetupError>("libtenon_acme.so: its tenon.graph table lacks `run`"));
  table.header.struct_size = sizeof(TenonExtension);
  EXPECT_THAT([&] { graph_table(plugin); }, throws<SetupError>("is too short"));
  EXPECT_FALSE(graph_table(Plugin()));
}

}  // namespace
}  // namespace tenon::detail
