#include "rpc/references.hpp"

namespace tenon::detail {

uint64_t unique_number(int rank) {
  static std::atomic<uint64_t> count = 0;
  return static_cast<uint64_t>(rank) << 44 | count++;
}

Reference::~Reference() {
  const std::shared_ptr<References> references = table.lock();
  if (!references) {
    return;
  }
  if (!value) {
    references->give_back_(lender, token);
    return;
  }
  const std::scoped_lock lock(references->mutex_);
  if (const auto entry = references->owned_.find(id);
      entry != references->owned_.end() && entry->second.expired()) {
    references->owned_.erase(entry);
  }
}

std::shared_ptr<Reference> References::owned(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Reference> reference = owned_[id].lock();
  if (!reference) {
    reference.reset(new Reference{weak_from_this(), rank_, id, {}, Future<rpc::Value>()});
    owned_[id] = reference;
  }
  return reference;
}

std::shared_ptr<Reference> References::borrow(int owner, uint64_t id, int lender, uint64_t token) {
  if (owner != rank_) {
    return std::shared_ptr<Reference>(
        new Reference{weak_from_this(), owner, id, {}, {}, lender, token});
  }
  std::shared_ptr<Reference> reference = owned(id);
  give_back_(lender, token);
  return reference;
}

void References::lend(uint64_t token, const std::shared_ptr<Reference>& reference) {
  const std::scoped_lock lock(mutex_);
  lent_.try_emplace(token, reference);
}

std::shared_ptr<Reference> References::take_back(uint64_t token) {
  const std::scoped_lock lock(mutex_);
  auto entry = lent_.extract(token);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void References::forget_loans() {
  std::map<uint64_t, std::shared_ptr<Reference>> dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(lent_);
}

int64_t References::owned_count() {
  const std::scoped_lock lock(mutex_);
  return std::ssize(owned_);
}

}  // namespace tenon::detail
