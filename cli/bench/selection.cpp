#include "bench/selection.hpp"

#include <algorithm>
#include <tenon/error.hpp>

#include "cases/case.hpp"
#include "kernel_dtypes.hpp"
#include "ops/op_names.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;
using detail::fail;

bool admits(const std::vector<std::string>& filter, std::string_view name) {
  return filter.empty() || std::ranges::find(filter, name) != filter.end();
}

/// The one that programs use most, as a set.
TenonDTypes usual_dtype(TenonDTypes among) {
  for (const DType dtype : {kFloat32, kBFloat16, kFloat16, kInt32, kFloat64, kInt64}) {
    if (detail::contains(among, dtype)) {
      return detail::set_of(dtype);
    }
  }
  return among & -among;
}

/// The dtypes in which the options ask for an op, apart from a baseline.
TenonDTypes dtypes_for(const Op& op, const BackendInfo& backend, const BenchOptions& options) {
  const TenonDTypes with_kernel = kernel_dtypes(backend, op);
  const TenonDTypes possible = op.dtypes & backend.device().dtypes;
  if (options.ops.empty() && with_kernel == 0) {
    return 0;
  }
  if (options.dtypes.empty()) {
    return usual_dtype(with_kernel != 0 ? with_kernel : possible);
  }
  TenonDTypes listed = 0;
  for (const std::string& name : options.dtypes) {
    listed |= detail::set_of(from_name<DType>(name).value());
  }
  return listed & possible;
}

void add_problems(const Op& op, DType dtype, const BenchOptions& options,
                  std::vector<Ladder>& ladders) {
  const size_t first = ladders.size();
  for (size_t size = 0; size < kSizeNames.size(); ++size) {
    const std::vector<Problem> variants = problems_of(op, dtype, size);
    for (size_t i = 0; i < variants.size() && admits(options.sizes, kSizeNames[size]); ++i) {
      if (size == 0 || !options.sizes.empty()) {
        ladders.push_back({variants[i]});
      } else {
        ladders[first + i].push_back(variants[i]);
      }
    }
  }
}

}  // namespace

std::vector<Ladder> select_problems(const BackendInfo& backend, const BenchOptions& options,
                                    const std::vector<Row>& baseline) {
  for (const std::string& name : options.ops) {
    if (!ops_named(name, "--op")[0]->op.has_kernels()) {
      fail<SetupError>(
          "--op {0}: no plugin has a kernel for it. `tenon ops --describe {0}` names those that it "
          "uses.",
          name);
    }
  }
  std::vector<Ladder> ladders;
  for (const LabelledOp& known : labelled_ops()) {
    if (!known.op.has_kernels() || !admits(options.ops, known.label)) {
      continue;
    }
    const TenonDTypes wanted = dtypes_for(known.op, backend, options);
    for (const DType dtype : detail::kAllDTypes) {
      const size_t before = ladders.size();
      for (const Row& row : baseline) {
        const Problem& problem = row.problem;
        if (problem.op == &known.op && problem.dtype == dtype &&
            admits(options.dtypes, to_string(dtype)) &&
            admits(options.sizes, kSizeNames[problem.size])) {
          ladders.push_back({problem});
        }
      }
      if (ladders.size() == before && detail::contains(wanted, dtype)) {
        add_problems(known.op, dtype, options, ladders);
      }
    }
  }
  if (ladders.empty()) {
    fail<SetupError>("{}: there is nothing to time: {}", backend.path,
                     options.ops.empty() && options.dtypes.empty()
                         ? "it has no kernels. --op times an op on whatever route it takes"
                         : "no op that was chosen has such a dtype on a device with " +
                               dtype_summary(backend.device().dtypes));
  }
  return ladders;
}

}  // namespace tenon::cli
