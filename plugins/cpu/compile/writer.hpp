// Writes one kernel's function. In its code, pN is an operand, iN the index of the loop at depth N,
// and vN the value of step N. Inside a VECTOR loop each step has a line for every vector of the
// group: vN_0, vN_1 and so on.
#pragma once

#include <string>

#include "compile/nest.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {

class FunctionWriter {
 public:
  FunctionWriter(const Nest& nest, std::string& text)
      : nest_(nest), steps_(nest.steps), text_(text) {}

  // Appends a KernelFunction to the text.
  void write(const std::string& name);

 private:
  using Step = Nest::Step;

  template <class... Pieces>
  void line(const Pieces&... pieces) {
    text_ += join(std::string(2 * indent_, ' '), pieces..., "\n");
  }

  template <class... Pieces>
  void open(const Pieces&... pieces) {
    line(pieces..., sizeof...(pieces) == 0 ? "{" : " {");
    ++indent_;
  }

  void close() {
    --indent_;
    line("}");
  }

  int copies_of(const Step& step) const { return step.vector_loop < 0 ? 1 : copies_; }

  int lanes_of(int copy) const { return copy + 1 == copies_ ? last_lanes_ : nest_.lanes; }

  // ---- write_steps.cpp ----
  std::string name(int index, int copy) const;
  std::string position(const Step& step, int copy) const;
  std::string address(const Step& step, int copy) const;
  std::string saved(const Step& step, int copy) const;
  std::string load(const Step& step, int copy) const;
  std::string value(const Step& step, int copy) const;
  void write_value(int index);
  void write_store(const Step& step);

  // ---- write_reductions.cpp ----
  // The VECTOR loop whose lanes a reduction combines, or null.
  const Step* folded_loop(const Step& reduce) const;
  int accumulators_of(const Step& reduce) const;
  void start_reduction(int index);
  void accumulate(int index);
  // Of the accumulators from `first` up to `last`, pairwise.
  std::string total(int index, int first, int last) const;
  void finish_reduction(int index);

  // ---- write_loops.cpp ----
  void write_steps(int first, int last);
  void write_invariants(int loop);
  void for_each_reduction(int loop, void (FunctionWriter::*act)(int));
  void write_loop(int index);
  void write_prefetches(const Step& loop, int elements);
  // The groups from `first` up to `last` of a VECTOR loop. Its last one may be short.
  void write_groups(int index, const std::string& first, const std::string& last);
  // `item` counts along the first `loops` PARALLEL loops, the last of them fastest.
  std::string index_in(const std::string& item, int depth, int loops) const;
  void write_rows();
  // Between the operands and the tiles of all LOADs, or of all STOREs.
  void move_tiles(uint32_t kind);
  void write_tiles();

  const Nest& nest_;
  const std::vector<Step>& steps_;
  std::string& text_;
  int indent_ = 0;
  // The group being written: its vectors, and the lanes that count in the last of them.
  int copies_ = 1;
  int last_lanes_ = 0;
};

}  // namespace tenon_cpu
