// A group's use of the extension "tenon.collectives".
#pragma once

#include <functional>

#include "distributed/collective.hpp"
#include "distributed/patience.hpp"

namespace tenon::detail {

/// Throws ValueError for one that no plugin has.
void check_backend_options(const distributed::Options& options);

/// At most one communicator, for the first device that needs one. One thread at a time uses it.
class PluginRoute {
 public:
  /// Gives all members what each of them said, by rank.
  using Share = std::function<std::vector<std::string>(const std::string&)>;

  PluginRoute(const distributed::Options& options, int rank, int size)
      : options_(options), rank_(rank), size_(size) {}

  /// The name of the plugin that can run this rank's part, or nothing.
  std::string_view offer(const Collective& collective) const;
  /// All members call it, if they have offered the same. False, for good, if one declines.
  bool connect(Device device, const Share& share);
  /// Queues it on the current stream.
  void run(const Collective& collective, const PackedBuffer& input, const PackedBuffer& output);
  void abort();
  /// Its work has ended.
  void disconnect();
  /// Its work has not, so the communicator has to stay.
  void abandon() { device_ = nullptr; }

 private:
  const distributed::Options& options_;
  const int rank_;
  const int size_;
  bool declined_ = false;
  DeviceState* device_ = nullptr;
  const TenonCollectivesTable* table_ = nullptr;
  TenonCommunicator* communicator_ = nullptr;
};

}  // namespace tenon::detail
