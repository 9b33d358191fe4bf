#include "runtime/plan_cache.hpp"

#include <span>
#include <tenon/error.hpp>

#include "runtime/device_state.hpp"
#include "runtime/forking.hpp"
#include "runtime/idle.hpp"

namespace tenon::detail {
namespace {

template <class T>
void append(std::string& key, const T* values, size_t count = 1) {
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

void append_operands(std::string& key, std::span<const TenonTensor* const> operands) {
  for (const TenonTensor* operand : operands) {
    key.push_back(operand != nullptr ? '+' : '-');
    if (operand != nullptr) {
      append(key, &operand->flags);
      append(key, &operand->dtype);
      append(key, &operand->dl.ndim);
      append(key, operand->dl.shape, operand->dl.ndim);
      for (int32_t d = 0; d < operand->dl.ndim; ++d) {
        append(key, &operand->dl.strides[d], operand->dl.shape[d] > 1 ? 1 : 0);
      }
    }
  }
}

/// Everything that KERNEL-8 lets a plan depend on.
std::string key_of(const TenonKernel& kernel, const TenonCall& call) {
  std::string key;
  key.reserve(512);
  const std::array<uint64_t, 3> head = {reinterpret_cast<uintptr_t>(&kernel), call.dtype,
                                        static_cast<uint64_t>(get_num_threads())};
  append(key, head.data(), head.size());
  append_operands(key, {call.inputs, call.input_count});
  append_operands(key, {call.outputs, call.output_count});
  for (const TenonAttr& attr : std::span(call.attrs, call.attr_count)) {
    append(key, &attr.kind);
    append(key, &attr.count);
    if (attr.kind == TENON_ATTR_INTS) {
      append(key, attr.as.ints, attr.count);
    } else if (attr.kind != TENON_ATTR_NONE) {
      append(key, &attr.as);
    }
  }
  return key;
}

}  // namespace

TenonStatus PlanCache::find(const TenonKernel& kernel, const TenonCall& call,
                            std::shared_ptr<void>& plan) {
  std::string key = key_of(kernel, call);
  {
    const std::scoped_lock lock(mutex_);
    if (entries_.empty()) {
      hold_across_fork(mutex_);
    }
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      plan = found->second->plan;
      return TENON_OK;
    }
  }
  // Preparing can take long, so it holds no lock. If two threads race, the loser's plan serves its
  // one call.
  void* prepared = nullptr;
  if (const TenonStatus status = kernel.prepare(&call, &prepared); status != TENON_OK) {
    return status;
  }
  plan.reset(prepared, [this, &kernel](void* made) {
    release_when_idle(device_, made, kernel.release_plan);
  });

  std::shared_ptr<void> evicted;  // released after the lock is
  const std::scoped_lock lock(mutex_);
  if (!by_key_.contains(key)) {
    entries_.push_front({std::move(key), plan});
    by_key_.emplace(entries_.front().key, entries_.begin());
  }
  if (entries_.size() > kCapacity) {
    evicted = std::move(entries_.back().plan);
    by_key_.erase(entries_.back().key);
    entries_.pop_back();
  }
  return TENON_OK;
}

void PlanCache::clear() {
  std::list<Entry> released;
  const std::scoped_lock lock(mutex_);
  by_key_.clear();
  released.swap(entries_);
}

}  // namespace tenon::detail
