// Runs of a function on inputs that are made from its examples, at any sizes of the dims.
#pragma once

#include "program/trace.hpp"

namespace tenon::detail {

class Probes {
 public:
  /// Throws ValueError if the options' dynamic sizes do not fit the examples.
  Probes(const ExportedFunction& function, TensorList examples, const ExportOptions& options);

  const std::vector<Dim>& dims() const { return dims_; }
  const DimSizes& example_sizes() const { return example_sizes_; }
  /// For each input, each of its sizes.
  const std::vector<std::vector<InputSize>>& input_sizes() const { return input_sizes_; }

  /// It runs the function once for each set of sizes. The trace has no blueprint.
  const Trace& at(const DimSizes& sizes);
  bool has_run(const DimSizes& sizes) const { return traces_.contains(sizes); }
  std::vector<DimSizes> all_run() const;
  /// The blueprint of a trace, with the terms of some trace of that structure.
  const Blueprint& blueprint_of(const Trace& trace) const { return outlines_.at(trace.structure); }

  /// New inputs, as those of `at` were.
  std::vector<Tensor> inputs_at(const DimSizes& sizes) const;
  std::vector<Tensor> eager_at(const DimSizes& sizes) const { return function_(inputs_at(sizes)); }

 private:
  Trace run(const DimSizes& sizes);
  /// Lets the trace use another's copies of the constants that it has too.
  void share_constants(Trace& trace) const;

  const ExportedFunction& function_;
  TensorList examples_;
  const ExportOptions& options_;
  std::vector<Dim> dims_;
  DimSizes example_sizes_;
  std::vector<std::vector<InputSize>> input_sizes_;
  std::map<DimSizes, Trace> traces_;
  std::map<std::vector<std::string>, Blueprint> outlines_;
  /// Where an example's integers were too large for indices, so that zeros stood for them.
  std::vector<DimSizes> with_zeros_;
};

}  // namespace tenon::detail
