// A group's sends and receives. A sender offers its tensor's dtype and shape, the receiver accepts
// or refuses, and only then do the elements travel. One thread moves all of them along.
#pragma once

#include <condition_variable>
#include <list>

#include "distributed/collective.hpp"
#include "distributed/transfers.hpp"

namespace tenon::detail {

class PointToPoint {
 public:
  PointToPoint(Wire& wire, std::string channel, std::vector<int> ranks, Timeout timeout);
  ~PointToPoint();
  PointToPoint(const PointToPoint&) = delete;
  PointToPoint& operator=(const PointToPoint&) = delete;

  /// `peer` and `source` count within the group.
  void start(const Tensor& tensor, bool sends, std::optional<int> peer, int tag,
             const Future<std::vector<Tensor>>& future, const std::shared_ptr<int>& source);
  /// Waits for what was started.
  void close();

 private:
  enum class Says : uint8_t;
  struct Note;
  struct Message;
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace tenon::detail
