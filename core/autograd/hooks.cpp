// No hook is called or destroyed under the lock: it may add or remove hooks, or wait for an
// interpreter's lock.
#include "autograd/hooks.hpp"

#include "autograd/history.hpp"

namespace tenon {
namespace detail {

uint64_t Hooks::add(Hook hook) {
  auto shared = std::make_shared<Hook>(std::move(hook));
  const std::scoped_lock lock(mutex_);
  hooks_.emplace(next_key_, std::move(shared));
  return next_key_++;
}

void Hooks::remove(uint64_t key) {
  std::unique_lock lock(mutex_);
  const auto removed = hooks_.extract(key);
  lock.unlock();
}

void Hooks::run(Tensor& gradient) {
  if (!gradient.defined()) {
    return;
  }
  std::unique_lock lock(mutex_);
  const auto current = hooks_;
  lock.unlock();
  for (const auto& [key, hook] : current) {
    Tensor changed = (*hook)(gradient);
    if (!changed.defined()) {
      continue;
    }
    if (changed.sizes() != gradient.sizes() || changed.dtype() != gradient.dtype() ||
        changed.device() != gradient.device()) {
      fail("backward: a hook was given {} {} on {}, and returned {} {} on {}", gradient.dtype(),
           gradient.sizes(), gradient.device().str(), changed.dtype(), changed.sizes(),
           changed.device().str());
    }
    gradient = std::move(changed);
  }
}

}  // namespace detail

HookHandle Tensor::add_hook(std::function<Tensor(const Tensor&)> hook) const {
  detail::spoil_recording("it registers a hook on a tensor");
  const detail::Edge edge = detail::gradient_edge(*this);
  if (!edge.node) {
    detail::fail("register_hook: this tensor does not require grad");
  }
  std::shared_ptr<detail::Hooks>& hooks = edge.node->outputs[edge.output].hooks;
  if (!hooks) {
    hooks = std::make_shared<detail::Hooks>();
  }
  return {[weak = std::weak_ptr(hooks), key = hooks->add(std::move(hook))] {
    if (const auto alive = weak.lock()) {
      alive->remove(key);
    }
  }};
}

}  // namespace tenon
