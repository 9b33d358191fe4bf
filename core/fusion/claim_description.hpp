// Some of a graph's nodes, in the form of <tenon/extensions/graph.h>.
#pragma once

#include <tenon/extensions/graph.h>

#include <deque>
#include <span>

#include "dispatch/launch.hpp"
#include "fusion/claim_values.hpp"

namespace tenon::detail::claiming {

/// A graph after separate_writes, with what that gave.
struct Separated {
  Separated(Graph& whole, const std::vector<bool>& chosen)
      : graph(whole), origins(separate_writes(whole, chosen)), values(whole) {}

  const Graph& graph;
  const std::vector<int32_t> origins;
  const Values values;
};

class Description {
 public:
  /// `nodes` rise, and their outputs are values. It borrows from the graph.
  Description(const Separated& source, const Nodes& nodes, DeviceState& device);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  /// Fills in the constants' elements. It may wait for the device.
  void read_constants();

  const TenonGraph& abi() const { return abi_; }
  /// All of each input, and then of each output.
  std::vector<View> operands() const;

 private:
  static constexpr size_t kMaxOperands = kMaxInputs + kMaxOutputs;

  struct ValueParts {
    BufferId buffer = 0;
    Dims shape;
    Nodes readers;
    std::vector<int64_t> elements;
    TenonValue abi{};
  };
  struct NodeParts {
    std::vector<Attr> attrs;
    std::array<TenonTensor, kMaxOperands> tensors{};
    std::array<NumberDescriptor, kMaxInputs> numbers;
    std::array<const TenonTensor*, kMaxOperands> operands{};
    std::array<int32_t, kMaxOperands> values{};
    TenonCall call{};
    TenonNode abi{};
  };

  void add_value(const Separated& source, const Value& value, const Nodes& nodes);
  void add_node(const GraphCall& node, std::span<const int32_t> values, DeviceState& device);

  const Graph& graph_;
  std::deque<ValueParts> values_;
  std::deque<NodeParts> nodes_;
  std::vector<const TenonValue*> value_pointers_;
  std::vector<const TenonNode*> node_pointers_;
  TenonGraph abi_{};
};

}  // namespace tenon::detail::claiming
