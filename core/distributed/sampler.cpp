#include <tenon/data_parallel.hpp>
#include <tenon/functions.hpp>
#include <tenon/generator.hpp>

#include "runtime/fail.hpp"

namespace tenon::distributed {

int64_t DistributedSampler::size() const {
  if (dataset_size < 0 || rank < 0 || rank >= num_replicas) {
    detail::fail<ValueError>("DistributedSampler: there is no rank {} of {}, with {} examples",
                             rank, num_replicas, dataset_size);
  }
  return dataset_size / num_replicas + (!drop_last && dataset_size % num_replicas != 0 ? 1 : 0);
}

std::vector<int64_t> DistributedSampler::indices(uint64_t epoch) const {
  std::vector<int64_t> share(size());
  const std::vector<int64_t> order =
      (shuffle ? randperm(dataset_size, Generator(seed + epoch), host_device())
               : arange(dataset_size, host_device()))
          .to_vector<int64_t>();
  for (size_t i = 0; i < share.size(); ++i) {
    share[i] = order[(i * num_replicas + rank) % order.size()];
  }
  return share;
}

}  // namespace tenon::distributed
