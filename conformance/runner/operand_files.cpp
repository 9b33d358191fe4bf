#include "runner/operand_files.hpp"

#include <algorithm>
#include <tenon/determinism.hpp>

#include "cases/numerics.hpp"
#include "cases/wire.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/own_generator.hpp"
#include "checks/verdict.hpp"
#include "io/header.hpp"
#include "observe/snapshot.hpp"
#include "reports/files.hpp"
#include "runner/recorded_case.hpp"
#include "runner/text.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

constexpr const char* kCaseKey = "tenon.case";

class OperandFile {
 public:
  OperandFile(const Op& op, const Case& c)
      : metadata_{{io::detail::kVersionKey, std::to_string(io::detail::kFormatVersion)},
                  {detail::kOperandsVersionKey, detail::kOperandsVersion},
                  {kCaseKey, serialise(c)},
                  {"name", c.name},
                  {"op", std::string(op.name)},
                  {"dtype", std::string(name_of(c.dtype))},
                  {"mode", std::string(name_of(c.mode))}} {
    expect_status(TENON_OK);
    for (size_t i = 0; i < c.attrs.size(); ++i) {
      metadata_[fmt::format("attr.{}", op.attrs[i].name)] = c.attrs[i];
    }
  }

  void expect_status(TenonStatus status) { metadata_["expected_status"] = std::to_string(status); }

  void add(std::string name, HostArray values) {
    arrays_.emplace_back(std::move(name), std::move(values));
  }

  /// The bounds, for a result that need not be exact.
  void add_bounds(const std::string& name, const Expectation& expected) {
    if (!expected.bounds.empty()) {
      HostArray bounds(kFloat64, expected.values.shape);
      std::memcpy(bounds.bytes.data(), expected.bounds.data(), bounds.bytes.size());
      add("exact." + name, expected.values);
      add("bound." + name, std::move(bounds));
    }
  }

  void place(const std::string& name, const HostOperand& operand, const HostOperands& operands) {
    metadata_[name + ".layout"] = name_of(operand.layout);
    if (operand.layout < Layout::number || operand.layout > Layout::fresh) {
      metadata_[name + ".strides"] = to_string(operand.placement.strides);
      metadata_[name + ".offset"] = std::to_string(operand.placement.offset);
    }
    if (operand.shares) {
      metadata_[name + ".shares"] = "input." + operands.inputs[*operand.shares].name;
    }
  }

  void write(const std::string& path) {
    // With the widest elements first, every tensor is aligned.
    std::ranges::stable_sort(arrays_, {},
                             [](const auto& array) { return -element_size(array.second.dtype); });
    std::vector<io::detail::Entry> entries;
    std::string data;
    for (const auto& [name, values] : arrays_) {
      entries.push_back(
          {name, values.dtype, values.shape, data.size(), data.size() + values.bytes.size()});
      data.append(reinterpret_cast<const char*>(values.bytes.data()), values.bytes.size());
    }
    write_whole_file(path, io::detail::encode_header(entries, metadata_) + data);
  }

 private:
  io::Metadata metadata_;
  std::vector<std::pair<std::string, HostArray>> arrays_;
};

void add_derivatives(const Op& op, const Case& c, const Oracle& oracle, const HostArray& result,
                     HostOperands& operands, OperandFile& file) {
  if (!is_floating_point(result.dtype)) {
    inapplicable("the op is not differentiable");
  }
  const auto add = [&](const std::string& name, DType dtype, const HostArray& wide) {
    HostArray rounded(dtype, wide.shape);
    for (int64_t i = 0; i < wide.size(); ++i) {
      rounded.set(i, wide.real(i));
    }
    file.add("expected." + name, std::move(rounded));
    file.add_bounds(name, expect_derivative(op, c, operands, name, dtype, wide));
  };
  if (c.mode == Mode::tangent) {
    const std::vector<HostOperand> tangents = make_tangents(c, operands.inputs);
    operands.inputs.insert(operands.inputs.end(), tangents.begin(), tangents.end());
    add("(tangent)", result.dtype, oracle.wide_tangent(tangents));
    return;
  }
  operands.inputs.push_back(make_gradient(c, result));
  const auto gradients = oracle.wide_gradients(operands.inputs.back().values);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (const HostOperand& input = operands.inputs[i]; gradients[i]) {
      add(fmt::format("(gradient of {})", input.name), input.values.dtype, *gradients[i]);
    }
  }
}

void add_results(const Op& op, const Case& c, int64_t alignment, HostOperands& operands,
                 OperandFile& file) {
  Oracle oracle(op, c, operands.inputs);
  std::vector<HostArray> results;
  try {
    results = oracle.results();
  } catch (const Error& refusal) {
    if (!has_planted_value(c) || status_of(refusal) == TENON_FAILED) {
      inapplicable(refusal.what());
    }
    file.expect_status(status_of(refusal));
    return;
  }
  if (c.tier == Tier::kernel && (results[0].size() == 0 || results[0].shape.empty())) {
    inapplicable("the host would not pass the kernel such an output");
  }
  operands.outputs = make_outputs(op, c, operands.inputs, results, alignment);
  if (has_unfit_scalar(op, c)) {
    file.expect_status(TENON_DOES_NOT_FIT);
  } else if (c.is_derivative()) {
    add_derivatives(op, c, oracle, results[0], operands, file);
  } else if (!has_own_words(op, c)) {
    const std::vector<Expectation> expected = expect_results(op, c, operands, oracle, results);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string name(op.outputs[i].name);
      file.add("expected." + name, std::move(results[i]));
      file.add_bounds(name, expected[i]);
    }
  }
}

Case read_case(const std::string& path) try {
  const io::detail::InputFile file(path);
  const io::detail::Header header = io::detail::read_header(file);
  const auto version = header.metadata.find(detail::kOperandsVersionKey);
  if (version == header.metadata.end()) {
    fail("`tenon conform` did not write it, nor did TENON_COMPARE");
  }
  if (version->second != detail::kOperandsVersion) {
    fail("it has version {:.50}, and this release reads up to version {}", version->second,
         detail::kOperandsVersion);
  }
  if (!header.metadata.contains(kCaseKey)) {
    choose_entries_as_recorded(file, header);
    return recorded_case(file, header);
  }
  try {
    return deserialise<Case>(header.metadata.at(kCaseKey));
  } catch (const Error& error) {
    fail("its case is damaged: {}", error.what());
  }
} catch (const std::filesystem::filesystem_error& error) {
  fail<SetupError>("cannot read {}: {}", path, error.code().message());
} catch (const io::FormatError&) {
  throw;
} catch (const Error& error) {
  fail<SetupError>("cannot replay {}: {}", path, error.what());
}

int64_t alignment_of(const Case& c) { return c.tier == Tier::kernel ? entry_of(c).alignment : 1; }

/// The plugin's table may have changed since the file was written.
void settle_entry(const Op& op, const detail::Plugin& plugin, const std::string& path, Case& c) {
  const auto fits = [&](const TenonKernel& kernel) {
    return kernel.op == op.id && detail::contains(kernel.dtypes, c.dtype);
  };
  if (c.entry < 0 || c.entry >= std::ssize(plugin.kernels) || !fits(plugin.kernels[c.entry])) {
    const auto first = std::ranges::find_if(plugin.kernels, fits);
    if (first == plugin.kernels.end()) {
      fail<SetupError>("cannot replay {}: {} has no kernel for {} in {}", path,
                       plugin.path.string(), op.name, c.dtype);
    }
    c.entry = static_cast<int>(first - plugin.kernels.begin());
  }
  c.reduced_entry = (plugin.kernels[c.entry].flags & TENON_KERNEL_REDUCED_PRECISION) != 0;
}

/// A replay draws its inputs from the case again, so it would pass over a change of the tensors.
void warn_of_other_inputs(const Op& op, const Case& c, const std::string& path) try {
  const io::detail::InputFile file(path);
  const io::detail::Header header = io::detail::read_header(file);
  for (const HostOperand& input : make_inputs(op, c, alignment_of(c))) {
    const std::string name = "input." + input.name;
    const auto entry = std::ranges::find(header.entries, name, &io::detail::Entry::name);
    decltype(input.values.bytes) stored;
    if (entry != header.entries.end()) {
      stored.resize(entry->end - entry->begin);
      file.read(header.data_offset + entry->begin, stored.data(), stored.size());
    }
    if (input.layout != Layout::absent && stored != input.values.bytes) {
      fmt::print(stderr,
                 "tenon: warning: the replay draws {} from the file's case, and the file's tensor "
                 "has other values\n",
                 name);
    }
  }
  // NOLINTNEXTLINE(bugprone-empty-catch): the replay itself says why the case cannot be posed
} catch (const Verdict&) {
}

}  // namespace

bool has_operands(const Case& c) {
  return c.is_of_op() && c.mode != Mode::statistics && !c.is_mapped() && !c.is_giant();
}

std::string operand_file(const std::string& folder, const Case& c) {
  return std::filesystem::path(folder) / (c.name + ".safetensors");
}

Result save_operands(const Case& c, const std::string& folder) {
  try {
    const Op& op = op_labelled(c.subject);
    const Case judged = as_judged(c, inexact_in(op, c.dtype));
    const int64_t alignment = alignment_of(c);
    HostOperands operands{.inputs = make_inputs(op, c, alignment)};
    OperandFile file(op, c);
    add_results(op, judged, alignment, operands, file);
    for (const HostOperand& input : operands.inputs) {
      file.place("input." + input.name, input, operands);
      if (input.layout != Layout::absent) {
        file.add("input." + input.name, input.values);
      }
    }
    for (const HostOperand& output : operands.outputs) {
      file.place("output." + output.name, output, operands);
    }
    file.write(operand_file(folder, c));
    return {};
  } catch (const Verdict& verdict) {
    return {.outcome = Outcome::inapplicable, .message = verdict.message};
  } catch (const std::exception& error) {
    return {.outcome = Outcome::failed, .message = error.what()};
  }
}

int replay(const std::string& path) {
  Case c = read_case(path);
  const Op& op = op_labelled(c.subject);
  const detail::Plugin& plugin = detail::selected_backend().plugin;
  if (c.tier == Tier::kernel) {
    settle_entry(op, plugin, path, c);
  }
  if (!c.recorded) {
    warn_of_other_inputs(op, c, path);
  }
  // The call may crash, so what it is comes first.
  fmt::print("Replaying {} on {}\n{}", printable(c.name), plugin.name,
             indented(printable_lines(describe(op, c))));
  std::fflush(stdout);
  const Result result = run_case(c);
  fmt::print("{}{}{}\n{}", name_of(result.outcome),
             result.message.empty() ? " on " + plugin.name : ": ", printable(result.message),
             indented(printable_lines(result.operands)));
  return result.outcome == Outcome::passed ? 0 : 1;
}

}  // namespace tenon::conformance
