#include "tensor/tensor_impl.hpp"

#include <algorithm>
#include <new>
#include <vector>

namespace tenon::detail {

constinit thread_local ThreadState thread_state;

namespace {

/// The memory of this thread's dead tensors, kept so that a tiny op makes no heap call.
struct Spares {
  void* first = nullptr;
  /// 0 until the thread has arranged to free them, and again after it has.
  uint32_t room = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Spares spares;

#if defined(__SANITIZE_ADDRESS__)
constexpr uint32_t kMaxSpares = 0;  // they would hide a use after free
#else
constexpr uint32_t kMaxSpares = 512;
#endif

[[gnu::noinline]] void* new_memory() {
  struct Owner {
    Owner() { spares.room = kMaxSpares; }
    ~Owner() {
      while (spares.first != nullptr) {
        ::operator delete(std::exchange(spares.first, *static_cast<void**>(spares.first)));
      }
      spares.room = 0;
    }
  };
  const thread_local Owner owner;
  return ::operator new(sizeof(TensorImpl));
}

[[gnu::always_inline]] inline TensorImpl& new_impl(DType dtype) {
  void* memory = spares.first;
  if (memory != nullptr) [[likely]] {
    spares.first = *static_cast<void**>(memory);
    ++spares.room;
  } else {
    memory = new_memory();
  }
  auto& made = *new (memory) TensorImpl;
  made.references.store(1, std::memory_order_relaxed);
  made.dtype = dtype;
  made.inference = thread_state.inference;
  made.recording = thread_state.recording;
  return made;
}

[[gnu::always_inline]] inline void set_layout(TensorImpl& tensor, IntArrayRef sizes,
                                              IntArrayRef strides) {
  int64_t numel = 1;
  bool contiguous = true;
  tensor.sizes[0] = tensor.strides[0] = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    tensor.sizes[d] = sizes[d];
    tensor.strides[d] = strides[d];
    contiguous = contiguous && (sizes[d] == 1 || strides[d] == numel);
    numel *= sizes[d];
  }
  tensor.rank = static_cast<uint8_t>(sizes.size());
  tensor.numel = numel;
  tensor.contiguous = contiguous || numel == 0;
}

[[gnu::always_inline]] inline void set_contiguous_shape(TensorImpl& tensor, IntArrayRef sizes) {
  int64_t stride = 1;
  tensor.sizes[0] = tensor.strides[0] = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    tensor.sizes[d] = sizes[d];
    tensor.strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  tensor.rank = static_cast<uint8_t>(sizes.size());
}

[[gnu::always_inline]] inline void set_storage(TensorImpl& tensor, StorageRef storage,
                                               int64_t offset) {
  const Storage& memory = *storage;
  tensor.device = memory.device;
  tensor.offset = offset;
  tensor.descriptor = {
      .struct_size = sizeof(TenonTensor),
      .flags = static_cast<uint16_t>(tensor.contiguous ? TENON_TENSOR_CONTIGUOUS : 0),
      .dtype = static_cast<uint16_t>(tensor.dtype),
      .dl = {.data = memory.buffer,
             .device = memory.device->dl_device,
             .ndim = std::max<int32_t>(tensor.rank, 1),
             .dtype = to_dlpack(tensor.dtype),
             .shape = tensor.sizes,
             .strides = tensor.strides,
             .byte_offset = memory.offset + offset * element_size(tensor.dtype)},
      .buffer_bytes = memory.buffer_bytes};
  tensor.storage = std::move(storage);
}

[[gnu::noinline]] StorageRef new_shaped_storage(DeviceState& device, DType dtype,
                                                IntArrayRef shape) {
  BufferForm form{dtype, {shape.begin(), shape.end()}};
  if (shape.empty()) {
    form.shape = {1};
  }
  return device.allocator.allocate(form, device.current_stream());
}

[[gnu::noinline]] StorageRef new_carrying_storage(DeviceState& device, DType dtype,
                                                  int64_t elements, IntArrayRef shape) {
  const DType carrier = carrier_of(dtype);
  if (!contains(device.info.dtypes, carrier)) {
    fail<TypeError>("{} has no {}; its dtypes are {}", device.label, dtype,
                    dtype_names(device.info.dtypes));
  }
  if (!device.has_shaped_buffers() || elements == 0) {
    return device.allocator.allocate(elements * element_size(dtype), device.current_stream());
  }
  Dims carried = shape;
  if (is_complex(dtype)) {
    carried.push_back(2);
  }
  return new_shaped_storage(device, carrier, carried);
}

/// For `elements` that fill `shape` in row-major order.
[[gnu::always_inline]] inline StorageRef new_storage(DeviceState& device, DType dtype,
                                                     int64_t elements, IntArrayRef shape) {
  if (!contains(device.info.dtypes, dtype)) [[unlikely]] {
    return new_carrying_storage(device, dtype, elements, shape);
  }
  if (device.has_shaped_buffers() && elements != 0) [[unlikely]] {
    return new_shaped_storage(device, dtype, shape);
  }
  return device.allocator.allocate(elements * element_size(dtype), device.current_stream());
}

/// The array that a layout's memory is: its dimensions in memory order, or a line if it has gaps.
Dims shape_in_memory(IntArrayRef sizes, IntArrayRef strides, int64_t extent) {
  if (same_strides(sizes, strides, contiguous_strides(sizes))) {
    return sizes;
  }
  if (!is_dense(sizes, strides)) {
    return {extent};
  }
  Dims shape = memory_order(sizes, strides);
  for (int64_t& dim : shape) {
    dim = sizes[dim];
  }
  return shape;
}

Tensor shown_as_new(Tensor made) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->allocated(made);
  }
  return made;
}

void check_rank(size_t rank) {
  if (rank > kMaxRank) [[unlikely]] {
    throw_too_many_dims(rank);
  }
}

}  // namespace

void destroy(TensorHeader* tensor) noexcept {
  auto* dead = static_cast<TensorImpl*>(tensor);
  if (dead->node != nullptr) {
    release(dead->node);
  }
  dead->~TensorImpl();
  if (spares.room > 0) [[likely]] {
    --spares.room;
    spares.first = new (dead) void*(spares.first);
  } else {
    ::operator delete(dead);
  }
}

void release(GraphNode* node) noexcept {
  if (!drop_reference(node->references)) {
    return;
  }
  // Deleting a node releases its inputs' nodes, which wait in this list for the outermost call.
  [[gnu::tls_model("initial-exec")]] static thread_local GraphNode** waiting = nullptr;
  if (waiting != nullptr) {
    node->next_to_delete = std::exchange(*waiting, node);
    return;
  }
  GraphNode* list = node;
  const ScopedValue<GraphNode**> outermost(waiting, &list);
  while (list != nullptr) {
    delete std::exchange(list, list->next_to_delete);
  }
}

[[gnu::flatten]] Tensor allocate(DeviceState& device, DType dtype, IntArrayRef sizes) {
  check_rank(sizes.size());
  const int64_t numel = checked_numel(sizes);
  StorageRef storage = new_storage(device, dtype, numel, sizes);
  TensorImpl& made = new_impl(dtype);
  set_contiguous_shape(made, sizes);
  made.numel = numel;
  made.contiguous = true;
  set_storage(made, std::move(storage), 0);
  return shown_as_new(Tensor(&made));
}

Tensor allocate(DeviceState& device, DType dtype, IntArrayRef sizes, IntArrayRef strides) {
  const bool empty = checked_numel(sizes) == 0;
  const Reach span = empty ? Reach() : reach(sizes, strides);
  const int64_t extent = empty ? 0 : span.extent();
  check_rank(sizes.size());
  const Dims shape =
      device.has_shaped_buffers() && !empty ? shape_in_memory(sizes, strides, extent) : Dims();
  return shown_as_new(
      make_tensor(new_storage(device, dtype, extent, shape), dtype, sizes, strides, -span.low));
}

Tensor allocate_in_order_of(const Tensor& like, DeviceState& device, DType dtype,
                            IntArrayRef sizes) {
  refuse_sparse("empty_like", like);
  Tensor made = like.is_contiguous()
                    ? allocate(device, dtype, sizes)
                    : allocate(device, dtype, sizes,
                               dense_strides(sizes, memory_order(like.sizes(), like.strides())));
  if (is_batched(like)) [[unlikely]] {
    return allocate_for_each(made, batch_of(like));
  }
  return made;
}

Tensor make_tensor(StorageRef storage, DType dtype, IntArrayRef sizes, IntArrayRef strides,
                   int64_t offset) {
  check_rank(sizes.size());
  TensorImpl& made = new_impl(dtype);
  set_layout(made, sizes, strides);
  set_storage(made, std::move(storage), offset);
  return Tensor(&made);
}

Tensor make_alias(const Tensor& of, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  refuse_sparse("a view", of);
  show_to_recorder(of);
  const TensorImpl& source = impl(of);
  Tensor alias = make_tensor(source.storage, source.dtype, sizes, strides, offset);
  impl(alias).inference = source.inference;
  impl(alias).batch = source.batch;
  return alias;
}

Tensor make_alias(const Tensor& of) {
  if (!is_strided(of)) [[unlikely]] {
    return with_values(of, make_alias(history_holder(of)));
  }
  return make_alias(of, of.sizes(), of.strides(), impl(of).offset);
}

[[gnu::flatten]] Tensor make_view(const Tensor& of, IntArrayRef sizes, IntArrayRef strides,
                                  int64_t offset) {
  Tensor view = make_alias(of, sizes, strides, offset);
  const TensorImpl& source = impl(of);
  // No write to an inference tensor is ever recorded, so its views need no base.
  if (!source.inference) {
    TensorImpl& made = impl(view);
    const bool of_view = source.base.defined();
    made.base = of_view ? source.base : of;
    made.tracks_base = is_on(kAutogradLayer) && (!of_view || source.tracks_base);
    made.history.store(impl(made.base).history.load(std::memory_order_relaxed),
                       std::memory_order_relaxed);
  }
  return view;
}

void rebind(const Tensor& tensor, const Tensor& source) {
  refuse_sparse("a change of shape in place", is_strided(tensor) ? source : tensor);
  TensorImpl& target = impl(tensor);
  if (target.recording != thread_state.recording) {
    spoil_recording("it changes the shape or the storage of a tensor from outside");
  }
  show_to_recorder(source);
  set_layout(target, source.sizes(), source.strides());
  set_storage(target, impl(source).storage, impl(source).offset);
  target.batch = impl(source).batch;
  target.base = {};
  target.tracks_base = false;
}

void trade_places(const Tensor& a, const Tensor& b) {
  TensorImpl& first = impl(a);
  TensorImpl& second = impl(b);
  const std::array memories = {make_alias(a), make_alias(b)};
  const std::array bases = {first.base, second.base};
  const std::array tracks = {first.tracks_base, second.tracks_base};
  std::swap(first.dtype, second.dtype);
  for (size_t i = 0; i < 2; ++i) {
    const Tensor& target = i == 0 ? b : a;
    rebind(target, memories[i]);
    impl(target).base = bases[i];
    impl(target).tracks_base = tracks[i];
  }
  std::swap(first.inference, second.inference);
  std::swap(first.layers, second.layers);
  std::swap(first.node, second.node);
  std::swap(first.node_output, second.node_output);
  first.history = second.history.exchange(first.history);
}

void relabel(const Tensor& tensor, IntArrayRef sizes) {
  check_rank(sizes.size());
  TensorImpl& target = impl(tensor);
  set_contiguous_shape(target, sizes);
  target.descriptor.dl.ndim = std::max<int32_t>(target.rank, 1);
}

bool is_whole(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  const BufferForm* form = self.storage->form;
  return form != nullptr && self.contiguous &&
         std::ranges::equal(form->shape, std::span(self.sizes, self.descriptor.dl.ndim));
}

bool take_sole_ownership(const Tensor& tensor) {
  TensorImpl& owner = impl(tensor);
  const auto count = [](const auto& counted) {
    return counted.references.load(std::memory_order_acquire);
  };
  const bool is_view = owner.base.defined();
  if (count(owner) != 1 || owner.batch || owner.storage->is_borrowed() ||
      count(*owner.storage) != (is_view ? 2 : 1) || (is_view && count(impl(owner.base)) != 1)) {
    return false;
  }
  owner.base = {};
  owner.tracks_base = false;
  return true;
}

// A number keeps its value where the sizes of a second and third dimension would be.

Tensor make_number(Scalar value) {
  TensorImpl& made = new_impl(value.type());
  set_layout(made, {}, {});
  made.device = nullptr;
  made.offset = 0;
  made.inference = false;
  made.sizes[1] =
      is_continuous(value.type()) ? std::bit_cast<int64_t>(value.real()) : value.to<int64_t>();
  made.sizes[2] = std::bit_cast<int64_t>(value.imag());
  return Tensor(&made);
}

Scalar number_value(const Tensor& number) {
  const TensorImpl& held = impl(number);
  if (held.dtype == kFloat64) {
    return std::bit_cast<double>(held.sizes[1]);
  }
  if (held.dtype == kComplexDouble) {
    return Scalar(std::bit_cast<double>(held.sizes[1]), std::bit_cast<double>(held.sizes[2]));
  }
  return held.dtype == kBool ? Scalar(held.sizes[1] != 0) : Scalar(held.sizes[1]);
}

Dims format_order(MemoryFormat format, size_t rank) {
  Dims order = first_dims(rank);
  if (format == MemoryFormat::ChannelsLast || format == MemoryFormat::ChannelsLast3d) {
    const size_t expected = format == MemoryFormat::ChannelsLast ? 4 : 5;
    if (rank != expected) {
      fail("this channels-last format is for tensors of {} dimensions, not {}", expected, rank);
    }
    order.erase(1);
    order.push_back(1);
  }
  return order;
}

}  // namespace tenon::detail
