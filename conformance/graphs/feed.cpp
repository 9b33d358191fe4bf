#include "graphs/feed.hpp"

#include <cmath>
#include <tenon/device.hpp>

#include "checks/device_access.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {

Feed::Feed(std::vector<InputSpec>& specs, uint64_t seed, int round)
    : specs_(specs), seed_(seed), round_(round) {
  for (const InputSpec& spec : specs) {
    add(spec);
  }
}

Tensor Feed::next(const InputSpec& spec) {
  if (given_ == tensors_.size()) {
    add(specs_.emplace_back(spec));
  }
  return tensors_[given_++];
}

void Feed::add(const InputSpec& spec) {
  constexpr std::array kLayouts = {Layout::contiguous, Layout::contiguous, Layout::contiguous,
                                   Layout::contiguous, Layout::offset,     Layout::transposed,
                                   Layout::stepped,    Layout::reversed};
  Random choices(seed_, "layout", tensors_.size());
  const Layout layout = choices.pick(kLayouts);
  const Placement placement = place(spec.dtype, spec.shape, layout, choices);

  Random random(Random(seed_, "round", round_).bits(), "values", tensors_.size());
  HostArray memory(spec.dtype, layout == Layout::contiguous ? spec.shape : Shape{placement.end()});
  for (int64_t i = 0; i < memory.size(); ++i) {
    memory.set(i, spec.step == 0 ? random.uniform(spec.low, spec.high)
                                 : spec.step * static_cast<double>(random.between(
                                                   std::llround(spec.low / spec.step),
                                                   std::llround(spec.high / spec.step))));
  }
  memories_.push_back(upload(default_device().state(), memory));
  tensors_.push_back(detail::make_tensor(detail::impl(memories_.back()).storage, spec.dtype,
                                         spec.shape, placement.strides, placement.offset)
                         .requires_grad_(spec.requires_grad));
}

}  // namespace tenon::conformance
