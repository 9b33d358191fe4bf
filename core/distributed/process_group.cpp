// The public collectives: each checks its arguments, and gives them the form of a Collective.
#include <numeric>

#include "distributed/group.hpp"
#include "distributed/reduction.hpp"
#include "tensor/overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon {
namespace detail {
namespace {

using distributed::ReduceOp;

void check_member(std::string_view name, std::string_view role, int rank, const Group& group) {
  if (rank < 0 || rank >= std::ssize(group.ranks)) {
    fail<ValueError>("{}: {} is {}, but the group has {} ranks", name, role, rank,
                     group.ranks.size());
  }
}

void check_peer(std::string_view name, std::string_view role, int rank, const Group& group) {
  check_member(name, role, rank, group);
  if (rank == group.rank) {
    fail<ValueError>("{}: {} is {}, which is this rank itself", name, role, rank);
  }
}

void check_one_each(std::string_view name, TensorList tensors, const Group& group) {
  if (tensors.size() != group.ranks.size()) {
    fail<ValueError>("{}: the list has {} tensors, but the group has {} ranks", name,
                     tensors.size(), group.ranks.size());
  }
}

void check_alike(std::string_view name, TensorList parts, const Tensor& one) {
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].sizes() != one.sizes()) {
      fail<ValueError>("{}: tensor {} of the list has the shape {}, and not {}", name, i,
                       parts[i].sizes(), one.sizes());
    }
  }
}

void check_joined(std::string_view name, const Tensor& whole, const Tensor& part, int64_t parts) {
  Dims stacked = part.sizes();
  stacked.insert(0, parts);
  const bool is_joined =
      part.dim() > 0 && whole.sizes() == Dims(part.sizes()).with(0, part.size(0) * parts);
  if (!is_joined && whole.sizes() != stacked) {
    fail<ValueError>("{}: {} is not {} tensors of {}, joined or stacked along dimension 0", name,
                     whole.sizes(), parts, part.sizes());
  }
}

/// `part` is what each rank's shape has to match.
Collective collective_of(std::string_view name, uint32_t kind, TensorList outputs,
                         TensorList inputs, const Tensor& part, std::optional<ReduceOp> op = {}) {
  Collective made{
      .name = name, .kind = kind, .op = op, .results = {outputs.begin(), outputs.end()}};
  const auto add = [&](std::vector<Tensor>& operands, const Tensor& tensor, bool is_written) {
    operands.push_back(as_operand(name, tensor, is_written));
    if (tensor.dtype() != outputs[0].dtype()) {
      fail<TypeError>("{}: its tensors are {} and {}", name, outputs[0].dtype(), tensor.dtype());
    }
    if (tensor.device() != outputs[0].device()) {
      fail("{}: its tensors are on {} and {}", name, outputs[0].device().str(),
           tensor.device().str());
    }
  };
  for (const Tensor& output : outputs) {
    add(made.outputs, output, true);
  }
  for (const Tensor& input : inputs) {
    add(made.inputs, input, false);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (overlap(outputs[i], outputs[j]) != Overlap::none) {
        fail("{}: the outputs {} and {} overlap", name, j, i);
      }
    }
  }
  made.claim = fmt::format(
      "{} of {}", name,
      part.defined() ? describe_operand(part) : std::string(to_string(outputs[0].dtype())));
  if (op) {
    check_reduction(name, *op, outputs[0].dtype());
    made.claim += fmt::format(" by {}", name_of(*op));
  }
  return made;
}

/// The shapes of its parts along the first dimension.
std::vector<Dims> split_shapes(std::string_view role, const Tensor& tensor, IntArrayRef sizes,
                               int64_t parts) {
  if (tensor.dim() == 0) {
    fail<ValueError>("all_to_all_single: the {} has no dimension to split", role);
  }
  const int64_t rows = tensor.size(0);
  const bool fits =
      sizes.empty()
          ? rows % parts == 0
          : std::ssize(sizes) == parts &&
                std::ranges::all_of(sizes, [&](int64_t n) { return n >= 0 && n <= rows; }) &&
                std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == rows;
  if (!fits) {
    fail<ValueError>("all_to_all_single: the {}'s {} rows cannot be split {} among {} ranks", role,
                     rows, sizes.empty() ? "equally" : fmt::format("as {}", sizes), parts);
  }
  std::vector<Dims> shapes;
  for (int64_t i = 0; i < parts; ++i) {
    shapes.push_back(Dims(tensor.sizes()).with(0, sizes.empty() ? rows / parts : sizes[i]));
  }
  return shapes;
}

void add_parts(Collective& collective, IntArrayRef sent, IntArrayRef received) {
  const int64_t numbers = collective.results[0].is_complex() ? 2 : 1;
  collective.input_counts.push_back(product(sent) * numbers);
  collective.output_counts.push_back(product(received) * numbers);
  collective.input_shapes.push_back(to_string(sent));
  collective.output_shapes.push_back(to_string(received));
}

}  // namespace
}  // namespace detail

namespace distributed {

using namespace detail;

void Work::wait() const {
  if (group_) {
    group_->work_until(future_.state());
  }
  future_.wait();
}

int ProcessGroup::rank() const { return group_->rank; }
int ProcessGroup::size() const { return static_cast<int>(group_->ranks.size()); }
const std::vector<int>& ProcessGroup::ranks() const { return group_->ranks; }
const Options& ProcessGroup::options() const { return group_->options; }
RouteCounts ProcessGroup::route_counts() const {
  return {group_->plugin_count, group_->host_count};
}

Work ProcessGroup::all_reduce(const Tensor& tensor, ReduceOp op, bool async_op) const {
  return group_->start(
      collective_of("all_reduce", TENON_COLLECTIVE_ALL_REDUCE, {tensor}, {tensor}, tensor, op),
      async_op);
}

Work ProcessGroup::broadcast(const Tensor& tensor, int src, bool async_op) const {
  check_member("broadcast", "src", src, *group_);
  Collective made =
      collective_of("broadcast", TENON_COLLECTIVE_BROADCAST, {tensor}, {tensor}, tensor);
  made.root = src;
  made.claim += fmt::format(" from rank {}", ranks()[src]);
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::all_gather(TensorList outputs, const Tensor& input, bool async_op) const {
  check_one_each("all_gather", outputs, *group_);
  Collective made =
      collective_of("all_gather", TENON_COLLECTIVE_ALL_GATHER, outputs, {input}, input);
  check_alike("all_gather", outputs, input);
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::all_gather_into_tensor(const Tensor& output, const Tensor& input,
                                          bool async_op) const {
  Collective made =
      collective_of("all_gather", TENON_COLLECTIVE_ALL_GATHER, {output}, {input}, input);
  check_joined("all_gather_into_tensor", output, input, size());
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op,
                                  bool async_op) const {
  check_one_each("reduce_scatter", inputs, *group_);
  Collective made = collective_of("reduce_scatter", TENON_COLLECTIVE_REDUCE_SCATTER, {output},
                                  inputs, output, op);
  check_alike("reduce_scatter", inputs, output);
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::reduce_scatter_tensor(const Tensor& output, const Tensor& input, ReduceOp op,
                                         bool async_op) const {
  Collective made = collective_of("reduce_scatter", TENON_COLLECTIVE_REDUCE_SCATTER, {output},
                                  {input}, output, op);
  check_joined("reduce_scatter_tensor", input, output, size());
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::all_to_all(TensorList outputs, TensorList inputs, bool async_op) const {
  check_one_each("all_to_all", outputs, *group_);
  check_one_each("all_to_all", inputs, *group_);
  Collective made = collective_of("all_to_all", TENON_COLLECTIVE_ALL_TO_ALL, outputs, inputs, {});
  for (int i = 0; i < size(); ++i) {
    add_parts(made, inputs[i].sizes(), outputs[i].sizes());
  }
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::all_to_all_single(const Tensor& output, const Tensor& input,
                                     IntArrayRef output_split_sizes, IntArrayRef input_split_sizes,
                                     bool async_op) const {
  Collective made = collective_of("all_to_all", TENON_COLLECTIVE_ALL_TO_ALL, {output}, {input}, {});
  const std::vector<Dims> sent = split_shapes("input", input, input_split_sizes, size());
  const std::vector<Dims> received = split_shapes("output", output, output_split_sizes, size());
  for (int i = 0; i < size(); ++i) {
    add_parts(made, sent[i], received[i]);
  }
  return group_->start(std::move(made), async_op);
}

Work ProcessGroup::barrier(bool async_op) const {
  return group_->start({.name = "barrier", .claim = "barrier"}, async_op);
}

Work ProcessGroup::isend(const Tensor& tensor, int dst, int tag) const {
  check_peer("send", "dst", dst, *group_);
  return group_->start_message(tensor, true, dst, tag);
}

Work ProcessGroup::irecv(const Tensor& tensor, std::optional<int> src, int tag) const {
  if (src) {
    check_peer("recv", "src", *src, *group_);
  } else if (size() == 1) {
    fail<ValueError>("recv: the group has no other rank");
  }
  return group_->start_message(tensor, false, src, tag);
}

int ProcessGroup::recv(const Tensor& tensor, std::optional<int> src, int tag) const {
  const Work work = irecv(tensor, src, tag);
  work.wait();
  return work.source_rank();
}

}  // namespace distributed
}  // namespace tenon
