#include "ops/op_names.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <tenon/error.hpp>

#include "runtime/fail.hpp"

namespace tenon::cli {
namespace {

using conformance::labelled_ops;
using conformance::LabelledOp;

/// Insertions, deletions, replacements, and swaps of neighbours.
size_t edits(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

/// "relu" for TENON_OP_RELU, aten::relu and torch.relu.
std::string bare(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const size_t macro = name.find("_op_");
  return name.substr(macro != std::string::npos ? macro + 4 : name.find_last_of(".:") + 1);
}

/// Up to three: those that the fewest edits reach, or else those that hold the name.
std::vector<std::string_view> nearest(const std::string& name) {
  const size_t most_edits = name.size() < 5 ? 1 : 2;
  std::set<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const LabelledOp& known : labelled_ops()) {
    const std::string_view other = known.op.name;
    const size_t distance = edits(name, other);
    if (distance <= most_edits || (name.size() > 2 && other.find(name) != std::string_view::npos)) {
      ranked.emplace(std::min(distance, most_edits + 1), distance, other);
    }
  }
  std::vector<std::string_view> names;
  for (const auto& [rank, distance, other] : ranked) {
    if (names.size() < 3 && rank == std::get<0>(*ranked.begin())) {
      names.push_back(other);
    }
  }
  return names;
}

}  // namespace

std::vector<const LabelledOp*> ops_named(const std::string& name, const std::string& flag) {
  std::vector<const LabelledOp*> found;
  for (const LabelledOp& known : labelled_ops()) {
    if (known.op.name == name || known.label == name) {
      if (known.op.has_kernels()) {
        return {&known};
      }
      found.push_back(&known);
    }
  }
  if (found.empty()) {
    const std::vector<std::string_view> near = nearest(bare(name.substr(0, 100)));
    detail::fail<SetupError>(
        "{} {}: there is no such op. {}`tenon ops` lists them.", flag, name,
        near.empty() ? "" : fmt::format("Did you mean {}? ", fmt::join(near, " or ")));
  }
  return found;
}

}  // namespace tenon::cli
