#include <mutex>

#include "runtime/forking.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

constinit std::atomic<int64_t> Batch::alive = 0;

namespace {

constinit std::atomic<Level> last_level = 0;
constinit thread_local const RunningVmap* innermost_vmap = nullptr;

struct RunningLevels {
  ProcessMutex mutex;
  std::vector<Level> all;
};

RunningLevels& running_levels() {
  static auto* const instance = new RunningLevels;
  return *instance;
}

Tensor with_batch(Tensor alias, std::vector<BatchDim> dims) {
  impl(alias).batch = dims.empty() ? nullptr : std::make_shared<const Batch>(std::move(dims));
  return alias;
}

}  // namespace

const BatchDim* find_level(BatchDims dims, Level level) {
  const auto found = std::ranges::find(dims, level, &BatchDim::level);
  return found != dims.end() ? &*found : nullptr;
}

void merge_levels(std::vector<BatchDim>& dims, BatchDims more) {
  for (const BatchDim& dim : more) {
    if (find_level(dims, dim.level) == nullptr) {
      dims.insert(std::ranges::upper_bound(dims, dim.level, {}, &BatchDim::level), dim);
    }
  }
}

RunningVmap::RunningVmap(int64_t examples, func::Randomness draws)
    : level(++last_level), size(examples), randomness(draws), outer(innermost_vmap) {
  const std::scoped_lock lock(running_levels().mutex);
  running_levels().all.push_back(level);
  innermost_vmap = this;
}

RunningVmap::~RunningVmap() {
  const std::scoped_lock lock(running_levels().mutex);
  std::erase(running_levels().all, level);
  innermost_vmap = outer;
}

OutsideVmaps::OutsideVmaps() : innermost_(std::exchange(innermost_vmap, nullptr)) {}

OutsideVmaps::~OutsideVmaps() { innermost_vmap = innermost_; }

const RunningVmap* RunningVmap::innermost() { return innermost_vmap; }

bool RunningVmap::includes(Level level) {
  for (const RunningVmap* own = innermost_vmap; own != nullptr; own = own->outer) {
    if (own->level == level) {
      return true;
    }
  }
  const std::scoped_lock lock(running_levels().mutex);
  return std::ranges::count(running_levels().all, level) != 0;
}

Tensor exposed(const Tensor& tensor, const BatchDim& dim) {
  const BatchDim* own = find_level(batch_of(tensor), dim.level);
  Dims sizes = tensor.sizes();
  Dims strides = tensor.strides();
  sizes.insert(0, dim.size);
  strides.insert(0, own != nullptr ? own->stride : 0);
  std::vector<BatchDim> rest;
  std::ranges::copy_if(batch_of(tensor), std::back_inserter(rest),
                       [&](const BatchDim& other) { return &other != own; });
  return with_batch(make_alias(tensor, sizes, strides, impl(tensor).offset), std::move(rest));
}

Tensor hidden(const Tensor& tensor, Level level) {
  if (find_level(batch_of(tensor), level) != nullptr) {
    fail("vmap: a gradient cannot leave a vmap that is still running. Use func.grad inside it.");
  }
  std::vector<BatchDim> dims = {{level, tensor.sizes()[0], tensor.strides()[0]}};
  merge_levels(dims, batch_of(tensor));
  return with_batch(
      make_alias(tensor, tensor.sizes().slice(1), tensor.strides().slice(1), impl(tensor).offset),
      std::move(dims));
}

Tensor all_exposed(const Tensor& tensor) {
  return is_batched(tensor) ? all_exposed(exposed(tensor, batch_of(tensor).back())) : tensor;
}

Tensor allocate_for_each(const Tensor& example, BatchDims dims) {
  Dims sizes = example.sizes();
  Dims strides = example.strides();
  int64_t extent = reach(sizes, strides).extent();
  for (size_t i = dims.size(); i-- > 0;) {
    sizes.insert(0, dims[i].size);
    strides.insert(0, extent);
    extent = checked_numel({extent, std::max<int64_t>(dims[i].size, 1)});
  }
  Tensor all = allocate(*impl(example).device, example.dtype(), sizes, strides);
  for (const BatchDim& dim : dims) {
    all = hidden(all, dim.level);
  }
  return all;
}

void refuse_batched(std::string_view op, const Tensor& tensor) {
  refuse_sparse(op, tensor);
  if (is_batched(tensor)) {
    fail(
        "{}: vmap cannot hand a batched tensor's values to the host, as each example has its own. "
        "Use where() in place of control flow, and no op whose result's shape depends on values.",
        op);
  }
}

}  // namespace tenon::detail
