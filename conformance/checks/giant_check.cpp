// Calls past 2^31 elements. Their large operands share one long first dimension, and the oracle
// gets only some of its rows: at both ends, and wherever a count of 32 bits wraps around.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "cases/numerics.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/raw_call.hpp"
#include "checks/verdict.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kChunkBytes = 1 << 24;

const Shape& first_shape(const Case& c) {
  return (c.inputs.empty() ? c.outputs : c.inputs)[0].shape;
}

Shape chosen_rows(const Shape& shape) {
  const int64_t count = shape[0];
  const int64_t row = element_count(shape) / count;
  const int64_t half = row == 1 ? 32 : 2;
  std::set<int64_t> rows;
  for (const int64_t middle :
       {half, (int64_t{1} << 31) / row, (int64_t{1} << 32) / row, count - half}) {
    for (int64_t i = middle - half; i < std::min(middle + half, count); ++i) {
      rows.insert(i);
    }
  }
  return {rows.begin(), rows.end()};
}

class GiantCheck {
 public:
  GiantCheck(const Op& op, const Case& c)
      : op_(op),
        case_(c),
        count_(first_shape(c)[0]),
        rows_(chosen_rows(first_shape(c))),
        along_(op.family == detail::Family::along_dim && line_dim(c) == 0),
        indexed_(std::ranges::count(c.inputs, count_, &OperandSpec::limit) != 0) {}

  void run() {
    const bool gives_rows = op_.id == TENON_OP_ARGMAX && along_;
    if ((indexed_ || gives_rows) && case_.declares(TENON_NUMERICS_NARROW_INT64)) {
      inapplicable("a position does not fit the device's int64");
    }
    const Case small = as_judged(shortened(), inexact_in(op_, case_.dtype));
    HostOperands operands{make_inputs(op_, small)};
    if (along_ && !indexed_ && combiner_of(op_, small) != "sum") {
      operands.inputs[0].values.set(std::ssize(rows_) - 2, 100);
    }
    Oracle oracle(op_, small, operands.inputs);
    const std::vector<HostArray> results = oracle.results();
    std::vector<Expectation> expected = expect_results(op_, small, operands, oracle, results);
    if (gives_rows) {
      expected[0].values = as_rows(expected[0].values);
    }

    require_room(device_, bytes_needed(operands, results));
    const std::vector<Tensor> inputs = place_inputs(operands);
    const std::vector<Tensor> outputs = place_outputs(inputs, results);
    launch(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      HostArray got(results[i].dtype, results[i].shape);
      for_each_run(outputs[i], got, [&](uint64_t offset, std::byte* host, int64_t bytes) {
        std::ranges::copy(read_storage(outputs[i], offset, bytes), host);
      });
      try {
        compare(op_, operands, expected[i], got, {});
      } catch (Verdict& verdict) {
        verdict.message += is_long(got.shape) ? describe_rows() : "";
        throw;
      }
    }
  }

 private:
  /// Of an operand on the host.
  bool is_long(const Shape& shape) const { return !shape.empty() && shape[0] == std::ssize(rows_); }

  Shape lengthened(Shape shape) const {
    if (is_long(shape)) {
      shape[0] = count_;
    }
    return shape;
  }

  /// The case with only the chosen rows.
  Case shortened() const {
    Case c = case_;
    for (auto* operands : {&c.inputs, &c.outputs}) {
      for (OperandSpec& operand : *operands) {
        std::ranges::replace(operand.shape, count_, std::ssize(rows_));
        operand.limit = operand.limit == count_ ? std::ssize(rows_) : operand.limit;
      }
    }
    return c;
  }

  /// From positions among the chosen rows to positions among all.
  HostArray as_rows(HostArray positions) const {
    for (int64_t i = 0; i < positions.size(); ++i) {
      positions.set(i, rows_[positions.load<int64_t>(i)]);
    }
    return positions;
  }

  std::string describe_rows() const {
    std::vector<std::string> runs;
    for (size_t first = 0, last = 0; first < rows_.size(); first = ++last) {
      while (last + 1 < rows_.size() && rows_[last + 1] == rows_[last] + 1) {
        ++last;
      }
      runs.push_back(fmt::format("{} to {}", rows_[first], rows_[last]));
    }
    return fmt::format(". Its first index counts only those that are checked: {}",
                       fmt::join(runs, ", "));
  }

  uint64_t bytes_needed(const HostOperands& operands, const std::vector<HostArray>& results) const {
    const auto bytes_of = [&](const HostArray& values) {
      return element_count(lengthened(values.shape)) * element_size(values.dtype);
    };
    uint64_t bytes = 0;
    for (const HostOperand& input : operands.inputs) {
      bytes += input.shares ? 0 : bytes_of(input.values);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      bytes += case_.outputs[i].layout == Layout::in_place ? 0 : bytes_of(results[i]);
    }
    return bytes;
  }

  /// Visits the stretches of the device's memory that stand for `values`.
  void for_each_run(const Tensor& tensor, HostArray& values, const auto& visit) const {
    const int64_t size = tensor.element_size();
    if (!is_long(values.shape)) {
      visit(0, values.address(0), values.size() * size);
      return;
    }
    const int64_t row = values.size() / values.shape[0];
    const int64_t run = tensor.is_contiguous() ? row : 1;
    for (int64_t i = 0; i < values.size(); i += run) {
      const int64_t element = rows_[i / row] * tensor.stride(0) + i % row * tensor.stride(-1);
      visit(element * size, values.address(i), run * size);
    }
  }

  Tensor allocate(const HostArray& values, Layout layout) const {
    const Shape shape = lengthened(values.shape);
    const Tensor tensor = allocate_own(device_, values.dtype, shape);
    if (!tensor.defined()) {
      throw Verdict{Outcome::skipped, "the device has too little memory"};
    }
    return layout == Layout::transposed
               ? detail::make_tensor(detail::impl(tensor).storage, values.dtype, shape,
                                     Shape{1, count_}, 0)
               : tensor;
  }

  void write(const Tensor& tensor, HostArray values) const {
    for_each_run(tensor, values, [&](uint64_t offset, const std::byte* host, int64_t bytes) {
      write_storage(tensor, offset, {host, host + bytes});
    });
  }

  static void clear(const Tensor& tensor) {
    const int64_t bytes = tensor.numel() * tensor.element_size();
    const Bytes zeros(std::min(bytes, kChunkBytes));
    for (int64_t start = 0; start < bytes; start += kChunkBytes) {
      write_storage(tensor, std::min(start, bytes - std::ssize(zeros)), zeros);
    }
  }

  std::vector<Tensor> place_inputs(const HostOperands& operands) const {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      const HostOperand& input = operands.inputs[i];
      if (!is_tensor(input.layout) || input.shares) {
        tensors.push_back(input.shares ? tensors[*input.shares] : Tensor());
        continue;
      }
      const Tensor& tensor = tensors.emplace_back(allocate(input.values, input.layout));
      // Elsewhere the other rows may hold anything, which spares a host most of the memory.
      if ((along_ && !indexed_) || case_.inputs[i].domain == Domain::index) {
        clear(tensor);
      }
      write(tensor, case_.inputs[i].limit == count_ ? as_rows(input.values) : input.values);
    }
    return tensors;
  }

  std::vector<Tensor> place_outputs(const std::vector<Tensor>& inputs,
                                    std::vector<HostArray> results) const {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < results.size(); ++i) {
      if (const OperandSpec& spec = case_.outputs[i]; spec.layout == Layout::in_place) {
        tensors.push_back(inputs[spec.shares]);
        continue;
      }
      for (int64_t j = 0; j < results[i].size(); ++j) {
        results[i].set(j, results[i].real(j) == 0 ? 1 : 0);
      }
      write(tensors.emplace_back(allocate(results[i], Layout::contiguous)), results[i]);
    }
    return tensors;
  }

  void launch(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
    const AttrValues attrs(op_, case_);
    RawCall call(device_, entry_of(case_), case_.dtype, attrs.get());
    Status status = call.launch(inputs, outputs);
    status = status.code == TENON_OK ? call.synchronize() : status;
    if (status.code == TENON_DECLINED) {
      throw Verdict{Outcome::skipped, "the kernel declined: " + status.message};
    }
    if (status.code == TENON_OUT_OF_MEMORY) {
      throw Verdict{Outcome::skipped, "the kernel returned " + describe(status)};
    }
    if (status.code != TENON_OK) {
      reject("KERNEL-1: the call ended with {}", describe(status));
    }
  }

  const Op& op_;
  const Case& case_;
  DeviceState& device_ = default_device().state();
  /// The length of the long dimension, and those of its indices that are checked.
  const int64_t count_;
  const Shape rows_;
  /// Whether the op works along that dimension, and whether an index points into it.
  const bool along_;
  const bool indexed_;
};

}  // namespace

void check_giant(const Op& op, const Case& c) { GiantCheck(op, c).run(); }

}  // namespace tenon::conformance
