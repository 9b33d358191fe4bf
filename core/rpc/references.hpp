// Keeping remote values alive. Whoever passes a reference on keeps its own until the receiver gives
// back a token. The holders so form a tree whose root is the owner, and no order of messages can
// free a value early.
#pragma once

#include "rpc/functions.hpp"

namespace tenon::detail {

class References;

/// A number that no other rank or call has.
uint64_t unique_number(int rank);

struct Reference {
  ~Reference();

  std::weak_ptr<References> table;
  int owner;
  uint64_t id;
  std::optional<Timeout> timeout;
  /// On the owner alone.
  std::optional<Future<rpc::Value>> value;
  /// Anywhere else.
  int lender = -1;
  uint64_t token = 0;
};

class References : public std::enable_shared_from_this<References> {
 public:
  using GiveBack = std::function<void(int lender, uint64_t token)>;

  References(int rank, GiveBack give_back) : rank_(rank), give_back_(std::move(give_back)) {}

  /// Makes it if it is new: a third worker may ask for a value before its creator's call arrives.
  std::shared_ptr<Reference> owned(uint64_t id);
  std::shared_ptr<Reference> borrow(int owner, uint64_t id, int lender, uint64_t token);

  void lend(uint64_t token, const std::shared_ptr<Reference>& reference);
  /// The caller drops it, which may run the value's destructor.
  std::shared_ptr<Reference> take_back(uint64_t token);
  void forget_loans();
  int64_t owned_count();

 private:
  friend struct Reference;

  const int rank_;
  const GiveBack give_back_;
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Reference>> owned_;
  std::map<uint64_t, std::shared_ptr<Reference>> lent_;
};

}  // namespace tenon::detail
