#include "graph/recording.hpp"

#include <bit>

#include "dispatch/job.hpp"
#include "dispatch/transfer.hpp"
#include "runtime/stream_calls.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kMostCheckedElements = 1024;
constexpr int64_t kBytesBetweenSweeps = int64_t{16} << 20;

uint32_t next_recording_number() {
  static std::atomic<uint32_t> last = 0;
  const uint32_t number = ++last;
  return number != 0 ? number : ++last;
}

/// The guard on a tensor that the host has read.
class ValueCheck final : public Task {
 public:
  explicit ValueCheck(const Tensor& tensor) : expected_(bits_of(tensor)) {}

  std::string name() const override { return "check"; }

  void run(std::span<const Tensor> operands) const override {
    const Tensor& tensor = operands[0];
    const std::vector<int64_t> found = bits_of(tensor);
    const auto [now, then] = std::ranges::mismatch(found, expected_);
    if (now != found.end()) {
      const auto text = [&](int64_t bits) {
        return tensor.is_floating_point() ? fmt::to_string(std::bit_cast<double>(bits))
                                          : fmt::to_string(bits);
      };
      fail<ValueChanged>("a tensor whose value it reads ({} {}) holds {}, not {}", tensor.dtype(),
                         tensor.sizes(), text(*now), text(*then));
    }
  }

 private:
  static std::vector<int64_t> bits_of(const Tensor& tensor) {
    if (!tensor.is_floating_point()) {
      return tensor.to_vector<int64_t>();
    }
    std::vector<int64_t> bits;
    for (const double value : tensor.to_vector<double>()) {
      bits.push_back(std::bit_cast<int64_t>(value));
    }
    return bits;
  }

  std::vector<int64_t> expected_;
};

Attribute owned(const Attr& attr) {
  switch (attr.kind()) {
    case TENON_ATTR_NONE:
      return {};
    case TENON_ATTR_FLOAT:
      return attr.scalar().to<double>();
    case TENON_ATTR_INTS:
      return std::vector(attr.list().begin(), attr.list().end());
    default:
      return attr.integer();
  }
}

/// All of the tensor's storage.
Buffer whole_storage_of(const Tensor& tensor, Buffer::Role role) {
  const Storage& storage = *impl(tensor).storage;
  const DType dtype = carrier_of(tensor.dtype());
  return {.role = role,
          .device = storage.device,
          .dtype = dtype,
          .shape = {tensor.numel() == 0 && role != Buffer::Role::input
                        ? 0
                        : static_cast<int64_t>(storage.bytes) / element_size(dtype)}};
}

}  // namespace

Recording::Recording(Graph& graph)
    : graph_(graph),
      number_(thread_state.recording, next_recording_number()),
      installed_(thread_state.recorder, this),
      earlier_stream_calls_(stream_calls) {}

Recording::~Recording() = default;

void Recording::give_up(std::string_view reason) {
  if (failure.empty()) {
    failure = reason;
    storages_.clear();
    nodes.clear();
  }
  if (is_dry_) {
    throw Error(failure);
  }
}

bool Recording::is_outside(BufferId buffer) const {
  return graph_.buffers[buffer].role == Buffer::Role::input;
}

BufferId Recording::add_buffer(const Tensor& tensor, Buffer buffer) {
  const auto id = static_cast<BufferId>(graph_.buffers.size());
  graph_.buffers.push_back(std::move(buffer));
  storages_[impl(tensor).storage.get()] = {impl(tensor).storage, id};
  return id;
}

void Recording::forget_dead_storages() {
  std::erase_if(storages_, [](const auto& entry) { return entry.first->references == 1; });
  bytes_since_sweep_ = 0;
}

void Recording::allocated(const Tensor& tensor) {
  if (tensor.is_quantized()) {
    give_up("it makes a quantized tensor");
  }
  if (!failure.empty()) {
    return;
  }
  Buffer buffer = whole_storage_of(tensor, Buffer::Role::temporary);
  if (tensor.numel() != 0 && is_dense(tensor) && tensor.sizes().size() < kMaxRank) {
    buffer.shape = shape_in_memory_order(tensor.sizes(), tensor.strides());
    if (tensor.is_complex()) {
      buffer.shape.push_back(2);
    }
  }
  bytes_since_sweep_ += buffer.bytes();
  add_buffer(tensor, std::move(buffer));
  if (bytes_since_sweep_ > kBytesBetweenSweeps) {
    forget_dead_storages();
  }
}

void Recording::meet(const Tensor& tensor) {
  if (!tensor.defined() || impl(tensor).recording == thread_state.recording || is_number(tensor) ||
      !failure.empty() || met_.contains(&impl(tensor))) {
    return;
  }
  if (!is_strided(tensor) || tensor.is_quantized() || is_batched(tensor)) {
    give_up("it uses a sparse, quantized or batched tensor from outside");
    return;
  }
  const auto known = storages_.find(impl(tensor).storage.get());
  if (known == storages_.end()) {
    varying_.insert(add_buffer(tensor, whole_storage_of(tensor, Buffer::Role::input)));
  } else if (!is_outside(known->second.buffer)) {
    give_up("another thread has worked on its tensors");
    return;
  }
  met_.insert(&impl(tensor));
  reached.push_back({tensor, {}});
}

void Recording::read_grad(const Tensor& owner, const Tensor& gradient) {
  meet(owner);
  if (!failure.empty() || !met_.contains(&impl(owner)) || !owners_.insert(&impl(owner)).second) {
    return;
  }
  const size_t count = reached.size();
  meet(gradient);
  reached.resize(count);
  reached.push_back({gradient, owner});
}

View Recording::view_of(const Tensor& tensor) {
  meet(tensor);
  const auto known = storages_.find(impl(tensor).storage.get());
  if (known == storages_.end()) {
    give_up("it uses memory that no op has made");
    return {};
  }
  return {known->second.buffer, tensor.dtype(), tensor.sizes(), tensor.strides(),
          impl(tensor).offset};
}

Tensor Recording::stand_in(const View& view) {
  const auto stands_for_it = [&](const auto& entry) { return entry.second.buffer == view.buffer; };
  auto known = std::ranges::find_if(storages_, stands_for_it);
  if (known == storages_.end()) {
    const Unrecorded no_new_buffer;
    const Buffer& buffer = graph_.buffers[view.buffer];
    const StorageRef storage = impl(allocate(*buffer.device, buffer.dtype, buffer.shape)).storage;
    known = storages_.emplace(storage.get(), Known{storage, view.buffer}).first;
  }
  return make_tensor(known->second.storage, view.dtype, view.sizes, view.strides, view.offset);
}

void Recording::add_node(const Call& call, DType dtype) {
  if (!failure.empty()) {
    return;
  }
  GraphCall node{.op = &call.op, .dtype = dtype, .blamed = thread_state.blamed};
  for (const Tensor& input : call.inputs) {
    if (!input.defined()) {
      node.inputs.emplace_back();
    } else if (is_number(input)) {
      node.inputs.emplace_back(number_value(input));
    } else {
      node.inputs.emplace_back(view_of(input));
    }
  }
  std::ranges::transform(call.attrs, std::back_inserter(node.attrs), owned);
  for (const Tensor* output : call.outputs) {
    node.outputs.push_back(view_of(*output));
  }
  if (call.op.id == TENON_OP_RANDOM_BITS) {
    const auto draw = draws_.find({call.integer(0), call.integer(1)});
    node.draw = draw != draws_.end() ? draw->second : -1;
    if (node.draw < 0) {
      give_up("it repeats random numbers that were drawn before it");
    }
  }
  if (!failure.empty()) {
    return;
  }
  bool varies = node.draw >= 0;
  for_each_read(node, [&](const View& view) { varies = varies || varying_.contains(view.buffer); });
  for (const View& view : node.outputs) {
    if (varies) {
      varying_.insert(view.buffer);
    }
    if (is_outside(view.buffer)) {
      changed_.insert(view.buffer);
    }
  }
  nodes.push_back(std::move(node));
}

void Recording::check_streams() {
  if (stream_calls != earlier_stream_calls_) {
    give_up("it uses streams or events, or waits for a device");
  }
}

void Recording::route(const Job& job) {
  add_node(job.call, job.dtype);
  if (is_dry_) {
    return;
  }
  try {
    const Unrecorded pieces;
    detail::route(job);
  } catch (...) {
    give_up(fmt::format("it goes on after {} has failed", job.call.op.name));
    throw;
  }
}

void Recording::transfer(const Call& call) {
  if (call.out().numel() != 0) {
    add_node(call, call.out().dtype());
  }
  if (!is_dry_) {
    const Unrecorded pieces;
    detail::transfer(call.out(), call.in(0), call.integer(0) != 0);
  }
}

void Recording::uploaded(const Tensor& target, const void* values) {
  const View view = view_of(target);
  if (failure.empty() && (is_outside(view.buffer) || !covers_buffer(graph_, view))) {
    give_up("it uploads into a part of a tensor, or into one from outside");
  }
  if (!failure.empty()) {
    return;
  }
  const Unrecorded own;
  Buffer constant = graph_.buffers[view.buffer];
  constant.role = Buffer::Role::constant;
  constant.value = allocate(*constant.device, constant.dtype, constant.shape);
  upload(constant.value, values);
  const View copy{view.buffer, constant.dtype, constant.shape, contiguous_strides(constant.shape)};
  View original = copy;
  original.buffer = static_cast<BufferId>(graph_.buffers.size());
  graph_.buffers.push_back(std::move(constant));
  nodes.push_back(
      {.op = find_op(TENON_OP_COPY), .dtype = copy.dtype, .inputs = {original}, .outputs = {copy}});
}

void Recording::read(const Tensor& tensor) {
  if (is_dry_) {
    give_up("it reads a tensor's value");
  }
  const View view = view_of(tensor);
  if (!failure.empty() || !varying_.contains(view.buffer)) {
    return;
  }
  const bool is_as_given = is_outside(view.buffer) && !changed_.contains(view.buffer);
  if (tensor.numel() > kMostCheckedElements || is_carried(tensor.dtype())) {
    give_up(fmt::format("it reads the values of a tensor ({} {})", tensor.dtype(), tensor.sizes()));
  } else if (!is_as_given && tensor.is_floating_point()) {
    give_up("it reads a floating-point value that it has computed");
  } else if (!is_as_given && (!changed_.empty() || !graph_.draws.empty())) {
    give_up("it reads a tensor's value after it has changed an input or drawn random numbers");
  } else {
    const Unrecorded by_the_host;
    nodes.insert(is_as_given ? nodes.begin() : nodes.end(),
                 {.inputs = {view}, .task = std::make_shared<ValueCheck>(tensor)});
  }
}

void Recording::pin_offset(const Tensor& tensor) {
  if (const View view = view_of(tensor); failure.empty()) {
    pinned.insert(view.buffer);
  }
}

void Recording::drew(const Generator& generator, uint64_t count, uint64_t seed, uint64_t offset) {
  if (is_dry_) {
    give_up("it draws random numbers");
  }
  draws_[{static_cast<int64_t>(seed), static_cast<int64_t>(offset)}] =
      static_cast<int32_t>(graph_.draws.size());
  graph_.draws.push_back({generator, count});
}

void Recording::met_complex(std::string_view op) {
  graph_.complex_op = graph_.complex_op.empty() ? op : graph_.complex_op;
}

}  // namespace tenon::detail
