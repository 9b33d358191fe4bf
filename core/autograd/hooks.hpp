#pragma once

#include <map>
#include <mutex>

#include "autograd/node.hpp"

namespace tenon::detail {

/// The hooks on one output of a node.
class Hooks {
 public:
  using Hook = std::function<Tensor(const Tensor&)>;

  uint64_t add(Hook hook);
  void remove(uint64_t key);
  /// Passes a gradient through them, in the order of their registration.
  void run(Tensor& gradient);

 private:
  std::mutex mutex_;
  uint64_t next_key_ = 0;
  std::map<uint64_t, std::shared_ptr<Hook>> hooks_;
};

}  // namespace tenon::detail
