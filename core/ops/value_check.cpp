#include "ops/value_check.hpp"

#include <mutex>
#include <set>
#include <string>

#include "runtime/forking.hpp"

namespace tenon::detail {
namespace {

/// Messages name ops and arguments, never values, so there are few.
const char* kept_for_good(std::string_view message) {
  static ProcessMutex mutex;
  static auto* const kept = new std::set<std::string, std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto found = kept->find(message);
  return (found != kept->end() ? found : kept->emplace(message).first)->c_str();
}

}  // namespace

void check_later(const Tensor& holds, std::string_view message) {
  // A bad index is the one failure that every device can report from a queue.
  const ScopedValue blame(thread_state.blamed, kept_for_good(message));
  holds.gather(0, holds.to(kInt64) - 1);
}

}  // namespace tenon::detail
